package slmqtest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/worker"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

// Outcome is how one run of a job ended.
type Outcome struct {
	events.Task
	Status events.JobStatus
	Err    error
	Result []byte        // of a success: JSON, or the bytes that the job saved
	Delay  time.Duration // until the next run, after a recoverable failure
}

// Run runs a job once, in a harness of its own.
func Run[P any](t testing.TB, definition slmq.Definition[P], job slmq.Job[P], payload P, options ...slmq.Option) Outcome {
	t.Helper()
	h := New(t, slmq.Handle(definition, job))
	_, err := h.pusher.Queue("test").PushTask(t.Context(), definition.Task(payload, options...).With(slmq.InQueue("test"), slmq.Delay(0)))
	h.check(err)
	return h.RunNext("test")
}

// RunNext runs the task that is first in the queue, once. A batch job gets it alone.
// It fails the test if none is due.
func (h *Harness) RunNext(queue string) Outcome {
	h.t.Helper()
	outcomes := h.work([]string{queue}, strategies.MaxRuns(1), worker.Drain(true))
	if len(outcomes) == 0 {
		h.t.Fatalf("slmqtest: queue %q has no task that is due, has room under its limits and has a known job", queue)
	}
	return outcomes[0]
}

// Drain runs the tasks that are due, and those that they bring about, until none
// is left, and returns the outcomes in order. Each queue runs one task at a time.
// With no queue named, it drains all.
//
// It leaves the tasks that a rate or a paused key holds back. A batch runs when it is
// full, or once nothing else can.
func (h *Harness) Drain(queues ...string) (outcomes []Outcome) {
	h.t.Helper()
	if len(queues) > 0 {
		return h.work(queues, worker.Drain(false))
	}
	for {
		known, _ := h.recorder.snapshot()
		if len(known) == len(queues) {
			return outcomes
		}
		queues = known // a job may push to one more
		outcomes = append(outcomes, h.work(queues, worker.Drain(false))...)
	}
}

func (h *Harness) work(queues []string, more ...events.Strategy) (outcomes []Outcome) {
	h.t.Helper()
	var mu sync.Mutex
	collect := events.NewStrategy("slmqtest", func(bus *events.Bus) {
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			mu.Lock()
			defer mu.Unlock()
			outcomes = append(outcomes, Outcome{Task: e.Task, Status: e.Status, Err: e.Err, Result: e.Result, Delay: e.Delay})
		})
	})
	w, err := slmq.NewWorker(slmq.WorkerConfig{
		Pusher:     h.pusher,
		Queues:     queues,
		Jobs:       h.jobs,
		Strategies: slices.Concat(h.options.Strategies, more, []events.Strategy{collect}),
		Logger:     h.options.Logger,
	})
	h.check(err)
	h.check(w.Run(h.t.Context()))
	return outcomes
}
