package slmq_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

var errNo = errors.New("no")

func failing(options ...slmq.Option) slmq.Handler {
	return rig.Job(func(context.Context, int) error { return errNo }, options...)
}

// startsOf returns when each run began, counted from the first.
func startsOf(r *rig.Rig) (starts []time.Duration) {
	runs := r.Outcomes()
	for _, run := range runs {
		starts = append(starts, run.At.Add(-run.Duration).Sub(runs[0].At.Add(-runs[0].Duration)))
	}
	return starts
}

func TestTheLastAttemptIsAtTheRetryDeadline(t *testing.T) {
	for name, job := range map[string]slmq.JobFunc[int]{
		"backoff":   func(context.Context, int) error { return errNo },
		"slow runs": func(context.Context, int) error { time.Sleep(time.Minute); return errNo },
		"long wait": func(context.Context, int) error { return slmq.RetryAfter(1000*time.Hour, errNo) },
	} {
		t.Run(name, func(t *testing.T) {
			plain(t, func(t *testing.T, r *rig.Rig) {
				r.Push("q", 1, slmq.RetryFor(3*time.Hour), slmq.Delay(time.Hour))
				r.Start(rig.Job(job, slmq.Attempts(1)), "q")
				time.Sleep(5 * time.Hour)
				starts, runs := startsOf(r), r.Outcomes()
				last := runs[len(runs)-1]
				expect.Equal(t, "the last start", starts[len(starts)-1], 3*time.Hour)
				expect.Equal(t, "its status", last.Status, events.JobStatusFailure)
				expect.Equal(t, "its times", []time.Duration{last.RetryFor, last.Retrying - last.Duration}, []time.Duration{3 * time.Hour, 3 * time.Hour})
			})
		})
	}
}

func TestReleasesAndIdleTimeCountTowardsTheRetryDeadline(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		job := rig.Job(func(context.Context, int) error {
			if n := len(r.Outcomes()); n == 0 || n == 2 {
				return slmq.Release(10 * time.Minute)
			}
			return slmq.RetryAfter(10*time.Minute, errNo)
		}, slmq.RetryFor(time.Hour))
		r.Push("q", 1)
		worker := r.Start(job, "q")
		time.Sleep(25 * time.Minute)
		expect.NoError(t, worker.Shutdown(t.Context()))
		time.Sleep(30 * time.Minute)
		r.Start(job, "q")
		time.Sleep(time.Hour)
		// The first release is no attempt, so the hour starts at the tenth minute.
		const m = time.Minute
		expect.Equal(t, "starts", startsOf(r), []time.Duration{0, 10 * m, 20 * m, 55 * m, 65 * m, 70 * m})
		expect.Equal(t, "runs", history(r), "1:3 1:3 2:3 2:3 3:3 4:2")
	})
}

func TestTheStrongerOfAttemptsAndRetryForCounts(t *testing.T) {
	count, period := []slmq.Option{slmq.Attempts(2)}, []slmq.Option{slmq.RetryFor(time.Hour)}
	byCount, byTime := queuemanager.QueueConfig{Attempts: 2}, queuemanager.QueueConfig{RetryFor: time.Hour}
	for name, c := range map[string]struct {
		top, queue       queuemanager.QueueConfig
		job              queuemanager.JobConfig
		definition, task []slmq.Option
		timed            bool
	}{
		"queue's time":         {top: byCount, queue: byTime, timed: true},
		"queue's count":        {top: byTime, queue: byCount},
		"definition's time":    {queue: byCount, definition: period, timed: true},
		"definition's count":   {queue: byTime, definition: count},
		"configuration's time": {definition: count, job: queuemanager.JobConfig{RetryFor: time.Hour}, timed: true},
		"task's time":          {job: queuemanager.JobConfig{Attempts: 2}, task: period, timed: true},
		"task's count":         {definition: period, task: count},
	} {
		config := queuemanager.Config{
			Defaults: c.top, Queues: map[string]queuemanager.QueueConfig{"q": c.queue}, Jobs: map[string]queuemanager.JobConfig{"job": c.job},
		}
		inBubble(t, config, queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
			var got slmq.RunOptions
			r.Push("q", 1, c.task...)
			r.Start(rig.Job(func(ctx context.Context, _ int) error { got = slmq.Current(ctx).Options(); return nil }, c.definition...), "q")
			synctest.Wait()
			want := slmq.RunOptions{Attempts: 2, Profile: "default"}
			if c.timed {
				want.Attempts, want.RetryFor = 0, time.Hour
			}
			expect.Equal(t, name, got, want)
		})
	}
}

func TestAttemptsAndRetryForInOnePlaceAreRefused(t *testing.T) {
	config := queuemanager.Config{Jobs: map[string]queuemanager.JobConfig{"job": {Attempts: 2, RetryFor: time.Hour}}}
	_, err := queuemanager.New(config, queuemanager.Options{})
	expect.ErrorContains(t, err, "not both")
}

// orderedQueue resolves every name to a driver that calls itself ordered.
type orderedQueue struct{ adapters.Driver }

func (orderedQueue) Capabilities() adapters.Capabilities { return adapters.Capabilities{Ordered: true} }

func (q orderedQueue) Resolve(string) (*slmq.Backend, error) { return &slmq.Backend{Driver: q}, nil }

func TestAnOrderedQueueReachesTheRetryDeadlineInFiftyAttempts(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		var last events.JobProcessed
		note := events.NewStrategy("note", func(bus *events.Bus) {
			bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) { last = *e })
		})
		job := failing(slmq.RetryFor(time.Hour), slmq.BackoffFunc(func(int) time.Duration { return time.Second }))
		pusher := slmq.NewPusher(slmq.PusherConfig{Queues: orderedQueue{r.Driver("q")}})
		worker, err := slmq.NewWorker(slmq.WorkerConfig{Pusher: pusher, Queues: []string{"q"}, Jobs: []slmq.Handler{job}, Strategies: []events.Strategy{note}})
		expect.NoError(t, err)
		r.Push("q", 1)
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
		defer cancel()
		expect.NoError(t, worker.Run(ctx))
		if last.Attempt != 50 || last.Retrying != time.Hour || last.Status != events.JobStatusFailure {
			t.Errorf("the last run was %+v", last)
		}
	})
}
