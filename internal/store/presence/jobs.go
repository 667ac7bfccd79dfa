package presence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/txn"
)

const (
	// maxJobs is the most jobs that a record names, and maxUnreportedJobs the most that a worker
	// tells apart between two reports. A record keeps the busiest, and a worker the first.
	maxJobs           = 100
	maxUnreportedJobs = 10 * maxJobs

	// maxJobName is in bytes. Only another framework's message can have a longer name.
	maxJobName = 255

	// OtherJobs is the name under which the jobs beyond those limits are counted together.
	OtherJobs = ""
)

// Job is what the runs of one job add up to.
type Job struct {
	Runs
	RunTime  Histogram
	WaitTime Histogram // of the runs for which the broker told it
}

// Jobs has jobs by their names.
type Jobs map[string]*Job

// at returns a job, and adds it if it is new.
func (jobs Jobs) at(name string) *Job {
	job := jobs[name]
	if job == nil {
		job = &Job{}
		jobs[name] = job
	}
	return job
}

func (j *Job) merge(other *Job) {
	j.Runs = j.Plus(other.Runs)
	j.RunTime.merge(other.RunTime)
	j.WaitTime.merge(other.WaitTime)
}

func (jobs Jobs) merge(other Jobs) {
	for name, job := range other {
		jobs.at(name).merge(job)
	}
}

func (jobs Jobs) runs() (total Runs) {
	for _, job := range jobs {
		total = total.Plus(job.Runs)
	}
	return total
}

// BusiestFirst returns the names by their numbers of runs. It leaves out [OtherJobs].
func (jobs Jobs) BusiestFirst() []string {
	names := slices.SortedFunc(maps.Keys(jobs), func(a, b string) int {
		return cmp.Or(cmp.Compare(jobs[b].total(), jobs[a].total()), cmp.Compare(a, b))
	})
	return slices.DeleteFunc(names, func(name string) bool { return name == OtherJobs })
}

// trim moves all but the busiest jobs to [OtherJobs].
func (jobs Jobs) trim() {
	names := jobs.BusiestFirst()
	for _, name := range names[min(len(names), maxJobs):] {
		jobs.at(OtherJobs).merge(jobs[name])
		delete(jobs, name)
	}
}

// series is a sequence of records, each with the runs that were reported during one step.
type series struct{ step, history time.Duration }

// allSeries has the finest first. Each has every run, so a period is read from one, in at most 25 records.
var allSeries = []series{{5 * time.Minute, time.Hour}, {time.Hour, History}}

func (s series) name(t time.Time) string {
	return fmt.Sprintf("jobs:%.0f:%d", s.step.Seconds(), t.Truncate(s.step).Unix())
}

// jobsNames returns the records that a report at a time adds to.
func jobsNames(t time.Time) (names []string) {
	for _, s := range allSeries {
		names = append(names, s.name(t))
	}
	return names
}

// addJobs adds runs to the current record of each series. It leaves a record that
// it cannot read as it is, so that the worker still reports that it is alive.
func addJobs(tx *txn.Tx, added Jobs) {
	for i, name := range jobsNames(tx.Now) {
		jobs, err := decodeJobs(tx.Get(name))
		if err != nil {
			continue
		}
		jobs.merge(added)
		jobs.trim()
		tx.Put(adapters.Write{Name: name, Value: encodeJobs(jobs), TTL: allSeries[i].history + allSeries[i].step})
	}
}

// Period holds the runs that were reported between two times on the store's clock.
type Period struct {
	From, To time.Time
	Jobs     Jobs

	// Unmeasured are the runs that are in no job, because a worker of the first release reported them.
	Unmeasured Runs
}

// ReadJobs returns the last period of at least a length, which is at most [History].
func ReadJobs(ctx context.Context, store adapters.Store, queue string, length time.Duration) (Period, error) {
	now, err := readClock(ctx, store, queue)
	if err != nil {
		return Period{}, err
	}
	s := allSeries[slices.IndexFunc(allSeries, func(s series) bool { return s.history >= length })]
	period := Period{From: now.Add(-length).Truncate(s.step), To: now, Jobs: Jobs{}}

	// One read has both kinds of record, so that they count the same reports.
	keys := hourKeys(queue, period.From, now)
	hours := len(keys)
	for t := period.From; !t.After(now); t = t.Add(s.step) {
		keys = append(keys, adapters.Key{Part: part(queue), Name: s.name(t)})
	}
	records, _, err := store.Get(ctx, keys)
	if err != nil {
		return Period{}, err
	}
	for _, record := range records[hours:] {
		jobs, err := decodeJobs(record.Value)
		if err != nil {
			return Period{}, err
		}
		period.Jobs.merge(jobs)
	}
	period.Jobs.trim()

	end := now.Truncate(s.step).Add(s.step)
	minutes, err := decodeMinutes(records[:hours], period.From, int(end.Sub(period.From)/time.Minute))
	var all Runs
	for _, minute := range minutes {
		all = all.Plus(minute.Runs)
	}
	period.Unmeasured = all.minus(period.Jobs.runs())
	return period, err
}
