package inspect_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

const (
	slowRun   = 30 * time.Millisecond
	firstWait = 50 * time.Millisecond
)

// measure runs 20 tasks, of which two are slow and five fail, and returns the jobs once the workers have gone.
func measure(t *testing.T, r *rig.Rig, q *inspect.Queue) inspect.Jobs {
	r.Push("q", 20, slmq.Attempts(1))
	time.Sleep(firstWait)
	job := rig.Job(func(_ context.Context, n int) error {
		if n < 2 {
			time.Sleep(slowRun)
		}
		if n%4 == 0 {
			return errors.New("no")
		}
		return nil
	})
	workers := []*slmq.Worker{r.Start(job, "q"), r.Start(job, "q")}
	var jobs inspect.Jobs
	read := func() int64 {
		var err error
		jobs, err = q.Jobs(t.Context(), time.Hour)
		expect.NoError(t, err)
		if len(jobs.Busiest) == 0 {
			return 0
		}
		return jobs.Busiest[0].Total()
	}
	expect.Eventually(t, "the runs are reported", func() bool { return read() == 20 })
	expect.NoError(t, workers[0].Shutdown(t.Context()), workers[1].Shutdown(t.Context()))
	expect.Equal(t, "the runs after the workers' exit", read(), 20)
	return jobs
}

func TestJobsHaveTheRunsAndTimesOfAllWorkers(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		start := time.Now()
		jobs := measure(t, r, q)
		job, longest := jobs.Busiest[0], time.Since(start)*21/20
		expect.Equal(t, "the failure rate", job.FailureRate(), 0.25)
		if run := job.RunTime; run.P95 < slowRun*19/20 || run.Median > run.P95 || run.P95 > longest {
			t.Errorf("the run time is %+v", run)
		}
		if wait := job.WaitTime; wait.Median < firstWait*19/20 || wait.P95 > longest {
			t.Errorf("the waiting time is %+v", wait)
		}
		if length := jobs.To.Sub(jobs.From); length < time.Hour || length > 65*time.Minute || jobs.Others != nil {
			t.Errorf("the period is %v, and the other jobs are %v", length, jobs.Others)
		}
		_, err := q.Jobs(t.Context(), 25*time.Hour)
		expect.ErrorIs(t, err, inspect.ErrInvalid)
	})
}

func TestJobsOnBeanstalkdNeedAStoreAndHaveNoWaitingTime(t *testing.T) {
	t.Parallel()
	url := "beanstalk://" + testserver.Beanstalkd(t).Addr
	_, q := open(t, url)
	_, err := q.Jobs(t.Context(), time.Hour)
	expect.ErrorIs(t, err, errors.ErrUnsupported)

	options := queuemanager.Options{Adapters: []adapters.Adapter{beanstalk.Adapter{}}}
	r := rig.New(t, queuemanager.Config{URL: url, Store: rig.SQLite(t)}, options)
	q, err = inspect.New(r.Manager).Queue("q")
	expect.NoError(t, err)
	job := measure(t, r, q).Busiest[0]
	// The server tells whole seconds, and so tells nothing here unless the machine is slow.
	if job.RunTime == nil || job.WaitTime != nil && job.WaitTime.Median < time.Second*19/20 {
		t.Errorf("the run time is %+v, and the waiting time %+v", job.RunTime, job.WaitTime)
	}
}

func TestAWorkerReportsTheTasksThatRunAndNotThoseThatItHasPrefetched(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Concurrency: 2, Prefetch: new(3)}}
	r := rig.New(t, config, queuemanager.Options{})
	q, err := inspect.New(r.Manager).Queue("q")
	expect.NoError(t, err)
	r.Push("q", 6)
	release := make(chan struct{})
	defer close(release)
	r.Start(rig.Job(func(_ context.Context, n int) error {
		if n > 0 {
			<-release
		}
		return nil
	}), "q")
	expect.Eventually(t, "two of the five in hand are reported", func() bool {
		stats, err := q.Stats(t.Context())
		expect.NoError(t, err)
		return stats.Counts[adapters.Running] == 5 && len(stats.Workers) == 1 && stats.Workers[0].Running == 2
	})
}
