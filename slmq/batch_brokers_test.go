package slmq_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// patient has one slot, and leases that no stall outlasts.
var patient = queuemanager.QueueConfig{Concurrency: 1, Lease: time.Hour}

func onSQLite(t *testing.T) *rig.Rig {
	return rig.New(t, queuemanager.Config{URL: rig.SQLite(t), Defaults: patient}, queuemanager.Options{})
}

func onRealBrokers(t *testing.T, test func(*testing.T, *rig.Rig)) {
	for name, urls := range map[string]func(*testing.T) (url, store string){
		"sqlite": func(t *testing.T) (string, string) { return rig.SQLite(t), "" },
		"redis":  func(t *testing.T) (string, string) { return "redis://" + testserver.Redis(t).Addr, "" },
		"beanstalkd": func(t *testing.T) (string, string) {
			return "beanstalk://" + testserver.Beanstalkd(t).Addr, rig.SQLite(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := queuemanager.Config{Defaults: patient}
			config.URL, config.Store = urls(t)
			test(t, rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{redis.Adapter{}, beanstalk.Adapter{}}}))
		})
	}
}

func awaitOutcomes(t *testing.T, r *rig.Rig, n int) []rig.Outcome {
	t.Helper()
	expect.Eventually(t, strconv.Itoa(n)+" runs have ended", func() bool { return len(r.Outcomes()) >= n })
	return r.Outcomes()
}

// awaitStatus returns the task once it has that status.
func awaitStatus(t *testing.T, r *rig.Rig, id string, status adapters.Status) (task adapters.Task) {
	t.Helper()
	expect.Eventually(t, "the task is "+string(status), func() bool {
		var err error
		task, err = adapters.Inspect(r.Driver("q")).Find(t.Context(), id)
		return err == nil && task.Status == status
	})
	return task
}

func act(t *testing.T, r *rig.Rig, action adapters.Action, ids ...string) {
	t.Helper()
	expect.NoError(t, batch.First(adapters.Inspect(r.Driver("q")).Change(t.Context(), adapters.Change{Action: action}, ids)))
}

func TestEachTaskOfABatchKeepsItsOwnRecord(t *testing.T) {
	onRealBrokers(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(func(_ context.Context, batch entries) error {
			for _, entry := range batch {
				entry.Fail(entry.SetResult(entry.Payload * 2))
				if entry.Payload == 7 {
					entry.Fail(slmq.Bury(errNo))
				}
			}
			return nil
		}, slmq.BatchSize(20), slmq.BatchWait(time.Hour))
		ids := r.Push("q", 40)
		r.Start(job, "q")
		expect.Equal(t, "the error", awaitStatus(t, r, ids[7], adapters.Failed).Error, "no")
		for i, id := range ids {
			if i != 7 {
				expect.Equal(t, "a result", string(awaitStatus(t, r, id, adapters.Finished).Result), strconv.Itoa(2*i))
			}
		}
		expect.Equal(t, "sizes", log.sizes(), []int{20, 20})
	})
}

func TestBrokersKeepTheTimeOfRetries(t *testing.T) {
	onRealBrokers(t, func(t *testing.T, r *rig.Rig) {
		id := r.Push("q", 1, slmq.RetryFor(72*time.Hour), slmq.Backoff(time.Hour))[0]
		short := r.Push("q", 1, slmq.RetryFor(time.Second), slmq.Backoff(time.Hour))[0]
		r.Start(failing(slmq.Attempts(1)), "q")
		task := awaitStatus(t, r, id, adapters.Pending)
		if task.RetryFor != 72*time.Hour || task.Tally.Retrying < time.Hour {
			t.Errorf("it retries for %v, and has used %v", task.RetryFor, task.Tally.Retrying)
		}
		awaitStatus(t, r, short, adapters.Failed)
	})
}

func TestABatchDoesNotWaitForTasksThatItHoldsUp(t *testing.T) {
	for name, c := range map[string]struct {
		job, task slmq.Option
		sizes     []int
	}{
		"limit":        {slmq.Limit{Running: 2}, slmq.Key("a"), []int{2, 2}},
		"limit by key": {slmq.Limit{Running: 2, PerKey: true}, slmq.Key("a"), []int{2, 2}},
		"group":        {slmq.Attempts(1), slmq.Group("a"), []int{1, 1, 1, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			r := onSQLite(t)
			job, log := newBatchJob(nil, slmq.BatchWait(time.Hour), c.job)
			r.Push("q", 4, c.task)
			r.Start(job, "q")
			awaitOutcomes(t, r, 4)
			expect.Equal(t, "sizes", log.sizes(), c.sizes)
			expect.Equal(t, "order", slices.Concat(log.calls()...), []int{0, 1, 2, 3})
		})
	}
}

func TestABatchUnderARateDoesNotWait(t *testing.T) {
	r := onSQLite(t)
	job, log := newBatchJob(nil, slmq.BatchWait(time.Hour), slmq.Limit{Starts: 3, Period: 24 * time.Hour})
	r.Push("q", 2)
	r.Start(job, "q")
	awaitOutcomes(t, r, 2)
	expect.Equal(t, "payloads", slices.Concat(log.calls()...), []int{0, 1})
	expect.Equal(t, "warnings", r.Logs.FilterMessageSnippet("do not wait to fill").Len(), 1)
}

func TestCancellingATaskLeavesTheRestOfItsBatch(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	running := make(chan entries)
	job, log := newBatchJob(func(ctx context.Context, batch entries) error {
		running <- batch
		select {
		case <-running:
			return ctx.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}, slmq.BatchSize(2), slmq.BatchWait(time.Hour))
	filling := pushJob(t, r, "job", -1)
	r.Start(job, "q")
	awaitStatus(t, r, filling, adapters.Running)
	act(t, r, adapters.Cancel, filling)
	expect.Eventually(t, "the worker has heard", func() bool { return r.Logs.FilterMessage("task cancelled").Len() == 1 })

	ids := r.Push("q", 4)
	first := <-running
	act(t, r, adapters.Cancel, ids[0])
	<-first[0].Context().Done()
	running <- nil
	awaitStatus(t, r, ids[1], adapters.Finished)

	<-running
	act(t, r, adapters.Cancel, ids[2:]...) // which ends the job's own context
	expect.ErrorIs(t, awaitOutcomes(t, r, 4)[3].Err, adapters.ErrCancelled)
	expect.Equal(t, "calls", log.calls(), [][]int{{0, 1}, {2, 3}})
	expect.Equal(t, "stuck jobs", r.Logs.FilterMessage("going on without the job").Len(), 0)
}

func TestOffloadedPayloadsAreLoadedForEachEntry(t *testing.T) {
	dir := t.TempDir()
	config := queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Defaults: patient}
	config.Defaults.Offload = dir
	r := rig.New(t, config, withBroker(beanstalk.Adapter{}))
	pushJob(t, r, "job", make([]byte, 1<<20))
	blobs, err := filepath.Glob(filepath.Join(dir, "*"))
	expect.NoError(t, err)
	for _, blob := range blobs {
		expect.NoError(t, os.RemoveAll(blob))
	}
	for range 3 {
		pushJob(t, r, "job", make([]byte, 11<<20))
	}

	sizes := make(chan int, 4)
	definition := slmq.Define[[]byte]("job", slmq.BatchSize(4), slmq.BatchWait(time.Hour))
	r.Start(slmq.HandleBatch(definition, slmq.BatchJobFunc[[]byte](func(_ context.Context, batch []*slmq.Entry[[]byte]) error {
		var bytes int
		for _, entry := range batch {
			bytes += len(entry.Payload)
		}
		sizes <- bytes >> 20
		return nil
	})), "q")
	expect.Equal(t, "the lost payload's task", awaitOutcomes(t, r, 4)[0].Status, events.JobStatusFailure)
	expect.Equal(t, "MiB in each call", []int{<-sizes, <-sizes}, []int{22, 11})
}
