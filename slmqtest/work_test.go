package slmqtest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/slmqtest"
)

// echo saves its payload as its result.
var echo slmq.JobFunc[int] = func(ctx context.Context, n int) error { return slmq.Current(ctx).SetResult(n) }

func push(t *testing.T, h *slmqtest.Harness, queue string, tasks ...slmq.Task) []string {
	t.Helper()
	ids, err := h.Pusher().Queue(queue).PushTasks(t.Context(), tasks...)
	expect.NoError(t, err)
	return ids
}

func results(outcomes []slmqtest.Outcome) (all string) {
	for _, o := range outcomes {
		all += string(o.Result)
	}
	return all
}

func TestDrainFillsBatches(t *testing.T) {
	index, fanOut := slmq.Define[int]("index", slmq.BatchSize(4), slmq.BatchWait(time.Nanosecond)), slmq.Define[int]("fan-out")
	var calls [][]int
	h := slmqtest.App(t, slmqfx.Module, slmqfx.Config(queuemanager.Config{}),
		slmqfx.BatchJob(index, func() slmq.BatchJobFunc[int] {
			return func(_ context.Context, entries []*slmq.Entry[int]) error {
				var payloads []int
				for _, entry := range entries {
					payloads = append(payloads, entry.Payload)
				}
				calls = append(calls, payloads)
				return nil
			}
		}),
		slmqfx.Job(fanOut, func(push *slmq.Pusher) slmq.JobFunc[int] {
			return func(ctx context.Context, n int) error {
				_, err := push.Queue("search").PushTask(ctx, index.Task(n))
				return err
			}
		}))
	push(t, h, "search", index.Task(0), index.Task(1), index.Task(2))
	push(t, h, "edits", fanOut.Task(3), fanOut.Task(4), fanOut.Task(5), fanOut.Task(6))
	h.RunNext("search")
	expect.Equal(t, "runs", len(h.Drain()), 10)
	expect.Equal(t, "calls", calls, [][]int{{0}, {1, 2, 3, 4}, {5, 6}})
}

func TestDrainRunsABatchThatAJobWaitsFor(t *testing.T) {
	index, edit := slmq.Define[int]("index"), slmq.Define[string]("edit")
	var h *slmqtest.Harness
	h = slmqtest.New(t,
		slmq.HandleBatch(index, slmq.BatchJobFunc[int](func(context.Context, []*slmq.Entry[int]) error { return nil })),
		slmq.Handle(edit, slmq.JobFunc[string](func(ctx context.Context, id string) error {
			_, err := h.Pusher().Queue("search").Wait(ctx, id)
			return err
		})))
	id := push(t, h, "search", index.Task(1))[0]
	push(t, h, "edits", edit.Task(id))
	if ran := h.Drain(); len(ran) != 2 || ran[1].Job != "edit" || ran[1].Err != nil {
		t.Errorf("got %+v", ran)
	}
}

func TestAdvancePassesARate(t *testing.T) {
	export := slmq.Define[int]("export", slmq.Limit{Running: 1, Starts: 2, Period: time.Hour})
	h := slmqtest.New(t, slmq.Handle(export, echo))
	push(t, h, "q", export.Task(1), export.Task(2), export.Task(3))
	expect.Equal(t, "at first", results(h.Drain()), "12")
	h.Advance(30 * time.Minute)
	expect.Equal(t, "too soon", results(h.Drain()), "")
	h.Advance(30 * time.Minute)
	expect.Equal(t, "an hour on", results(h.Drain()), "3")
}

func TestDrainRunsWhatAnotherQueueHeldBack(t *testing.T) {
	export := slmq.Define[int]("export", slmq.Limit{Running: 1})
	h := slmqtest.New(t, slmq.Handle(export, echo))
	for _, queue := range []string{"a", "b"} {
		push(t, h, queue, export.Task(1), export.Task(1), export.Task(1))
	}
	expect.Equal(t, "results", results(h.Drain()), "111111")
}

func TestAdvancePassesADebounce(t *testing.T) {
	reindex := slmq.Define[int]("reindex", slmq.Debounce("page", time.Hour))
	h := slmqtest.New(t, slmq.Handle(reindex, echo))
	id := push(t, h, "q", reindex.Task(1))[0]
	h.Advance(40 * time.Minute)
	tx := h.Begin()
	_, err := h.Pusher().InTx(tx).Queue("q").PushTask(t.Context(), reindex.Task(2))
	expect.NoError(t, err)
	tx.Commit()
	push(t, h, "q", reindex.Task(3))
	if pushes := slmqtest.Pushed(h, reindex); len(pushes) != 3 || pushes[2].ID != id {
		t.Errorf("got %+v, want three pushes of task %s", pushes, id)
	}
	h.Advance(40 * time.Minute)
	expect.Equal(t, "too soon", results(h.Drain()), "")
	h.Advance(20 * time.Minute)
	expect.Equal(t, "after the quiet time", results(h.Drain()), "3")
}

func TestAdvancePassesAPausedKey(t *testing.T) {
	hook := slmq.Define[int]("hook")
	h := slmqtest.App(t, slmqfx.Module, slmqfx.Config(queuemanager.Config{Defaults: queuemanager.QueueConfig{Fair: new(true)}}),
		slmqfx.Job(hook, func() slmq.JobFunc[int] {
			return func(ctx context.Context, n int) error {
				if n == 1 {
					return errors.Join(slmq.Current(ctx).PauseKey(ctx, time.Hour), echo(ctx, n))
				}
				return echo(ctx, n)
			}
		}))
	push(t, h, "q", hook.Task(1, slmq.Key("a")), hook.Task(2, slmq.Key("a")), hook.Task(3, slmq.Key("b")))
	expect.Equal(t, "at first", results(h.Drain()), "13")
	h.Advance(time.Hour)
	expect.Equal(t, "after the pause", results(h.Drain()), "2")
}

func TestAdvancePassesARetryDeadline(t *testing.T) {
	hook := slmq.Define[int]("hook", slmq.RetryFor(72*time.Hour), slmq.Backoff(time.Hour))
	var queues *queuemanager.Manager
	h := slmqtest.App(t, slmqfx.Module, slmqfx.Config(queuemanager.Config{}), fx.Populate(&queues),
		slmqfx.Job(hook, func() slmq.JobFunc[int] { return func(context.Context, int) error { return errors.New("no") } }))
	ids := push(t, h, "q", hook.Task(1))
	backend, err := queues.Resolve("q")
	expect.NoError(t, err)
	retry := func() {
		expect.NoError(t, batch.First(adapters.Inspect(backend.Driver).Change(t.Context(), adapters.Change{Action: adapters.Retry}, ids)))
	}
	after := func(d time.Duration) events.JobStatus {
		h.Advance(d)
		return h.RunNext("q").Status
	}
	const retried, buried = events.JobStatusFailureRecoverable, events.JobStatusFailure

	expect.Equal(t, "the first attempt", after(100*time.Hour), retried)
	expect.Equal(t, "71 hours on", after(71*time.Hour), retried)
	expect.Equal(t, "at the deadline", after(time.Hour), buried)
	retry()
	expect.Equal(t, "after a person's retry", after(0), retried)
	expect.Equal(t, "71 hours on", after(71*time.Hour), retried)
	retry()
	expect.Equal(t, "after a person has cut a wait short", after(0), retried)
	expect.Equal(t, "71 hours on", after(71*time.Hour), retried)
	expect.Equal(t, "at the new deadline", after(time.Hour), buried)
}
