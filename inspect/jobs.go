package inspect

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/internal/store/presence"
)

// Jobs describes the runs that workers of a queue reported between two times on the store's clock.
type Jobs struct {
	From, To time.Time

	// Busiest has up to 100 jobs, the one with the most runs first.
	Busiest []Job

	// Others has the runs of the rest together, and is nil if there are none. It may
	// also have some runs of the busiest, from a time when they were not.
	Others *Job

	// Unmeasured counts the runs on workers of the first release, which do not tell their jobs or times.
	Unmeasured Runs
}

// Job describes the runs of one job.
type Job struct {
	Name string
	Runs

	// RunTime is nil if no task got as far as running, as when its payload cannot be had.
	RunTime *Percentiles

	// WaitTime is from when a task fell due until a worker took it. It is nil unless the
	// broker told that for nine in ten of the runs, which beanstalkd seldom does.
	WaitTime *Percentiles
}

// Percentiles are each within 5% of the true one.
type Percentiles struct {
	Median, P95 time.Duration
}

// Total returns the number of runs.
func (j Job) Total() int64 { return j.Succeeded + j.Failed }

// FailureRate returns the share of the runs that failed, from 0 to 1.
func (j Job) FailureRate() float64 { return float64(j.Failed) / float64(max(j.Total(), 1)) }

// Jobs returns each job's runs in the last period, of at most a day. Its start is rounded
// down to five minutes, or to the hour if the period is longer than one.
func (q *Queue) Jobs(ctx context.Context, period time.Duration) (Jobs, error) {
	if err := q.checkPeriod(period); err != nil {
		return Jobs{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	stored, err := presence.ReadJobs(ctx, q.store, q.name, period)
	if err != nil {
		return Jobs{}, q.named(err)
	}
	jobs := Jobs{From: stored.From, To: stored.To, Unmeasured: stored.Unmeasured}
	for _, name := range stored.Jobs.BusiestFirst() {
		jobs.Busiest = append(jobs.Busiest, newJob(name, stored.Jobs[name]))
	}
	if others := stored.Jobs[presence.OtherJobs]; others != nil {
		jobs.Others = new(newJob("", others))
	}
	return jobs, nil
}

func newJob(name string, stored *presence.Job) Job {
	job := Job{Name: name, Runs: stored.Runs, RunTime: percentiles(stored.RunTime)}
	// A broker that tells only some waits tells the longer ones.
	if 10*stored.WaitTime.Count() >= 9*stored.RunTime.Count() {
		job.WaitTime = percentiles(stored.WaitTime)
	}
	return job
}

func percentiles(h presence.Histogram) *Percentiles {
	if h.Count() == 0 {
		return nil
	}
	return &Percentiles{Median: h.Percentile(50), P95: h.Percentile(95)}
}
