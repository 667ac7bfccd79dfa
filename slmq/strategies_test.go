package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// wrapping puts a function around every job.
func wrapping(around func(ctx context.Context, execute func(context.Context) error) error) func(*events.Bus) {
	return func(bus *events.Bus) {
		bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
			execute := e.Execute
			e.Execute = func(ctx context.Context) error { return around(ctx, execute) }
		})
	}
}

func TestAListenerRefusesAPush(t *testing.T) {
	errSuspended, j := errors.New("the tenant is suspended"), &journal{}
	r := rig.New(t, queuemanager.Config{URL: rig.SQLite(t)}, listening(func(bus *events.Bus) {
		bus.Push.On(func(_ context.Context, e *events.Push) {
			e.Refuse(nil)
			if e.Key == "suspended" {
				e.Refuse(errSuspended)
			}
		})
		bus.Push.On(func(_ context.Context, e *events.Push) { j.add("push:" + e.Key) })
		bus.Pushed.On(func(_ context.Context, e *events.Pushed) { j.add("pushed:" + e.Key) })
	}))
	refused := slmq.NewTask("job", 1, slmq.Key("suspended"))
	ids, err := r.Pusher().Queue("q").PushTasks(t.Context(),
		refused, slmq.NewTask("job", 2, slmq.Key("root"), slmq.Children(refused)), slmq.NewTask("job", 3, slmq.Key("good")))

	failed, _ := errors.AsType[*slmq.BatchError](err)
	for _, err := range failed.Errors[:2] {
		expect.ErrorIs(t, err, errSuspended)
		expect.ErrorIs(t, err, events.ErrRefused)
	}
	expect.NoError(t, failed.Errors[2])
	expect.Equal(t, "the events", j.String(), "push:root push:good pushed:good")
	r.Start(rig.Job(func(context.Context, int) error { return nil }), "q")
	expect.Equal(t, "the first task to run", awaitOutcomes(t, r, 1)[0].ID, ids[2])
}

func TestEventsCarryTheKeyTheAttemptsAndThePayload(t *testing.T) {
	for name, job := range map[string]slmq.Handler{
		"plain": slmq.Handle(slmq.Define[string]("job"), slmq.JobFunc[string](func(context.Context, string) error { return nil })),
		"batch": slmq.HandleBatch(slmq.Define[string]("job", slmq.BatchWait(0)),
			slmq.BatchJobFunc[string](func(context.Context, []*slmq.Entry[string]) error { return nil })),
	} {
		t.Run(name, func(t *testing.T) {
			payload, j := strings.Repeat("x", 70_000), &journal{} // too large for the broker
			see := func(task events.Task) {
				j.add(fmt.Sprint(task.Key, task.MaxAttempts, string(task.Payload) == `"`+payload+`"`))
			}
			config := queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Defaults: queuemanager.QueueConfig{
				Offload: t.TempDir(), Encrypt: &queuemanager.EncryptConfig{Keys: []string{strings.Repeat("A", 43)}},
			}}
			options := listening(func(bus *events.Bus) {
				bus.Push.On(func(_ context.Context, e *events.Push) { see(e.Task) })
				bus.Pushed.On(func(_ context.Context, e *events.Pushed) { see(e.Task) })
				bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) { see(e.Task) })
				bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) { see(e.Task) })
			})
			options.Adapters = []adapters.Adapter{beanstalk.Adapter{}}
			r := rig.New(t, config, options)
			_, err := r.Pusher().Queue("q").Push(t.Context(), "job", payload, slmq.Key("acme"))
			expect.NoError(t, err)
			r.Start(job, "q")
			awaitOutcomes(t, r, 1)
			expect.Equal(t, "the events", j.String(), "acme0 true acme0 true acme10 true acme10 true")
		})
	}
}

func explode(value any) error { panic(value) }

func TestAWrapperSeesTheRunAndTellsOutcomesApart(t *testing.T) {
	errCause, j := errors.New("cause"), &journal{}
	options := listening(wrapping(func(ctx context.Context, execute func(context.Context) error) error {
		err := execute(ctx)
		j.add(slmq.Current(ctx).Options().Key)
		if release, ok := errors.AsType[*events.ReleaseError](err); ok {
			j.add(release.Delay.String())
		}
		if retry, ok := errors.AsType[*events.RetryError](err); ok {
			j.add(retry.Delay.String())
		}
		if bury, ok := errors.AsType[*events.BuryError](err); ok {
			j.add(bury.Err.Error())
		}
		if panicked, ok := errors.AsType[*events.PanicError](err); ok {
			j.add(fmt.Sprint(panicked.Value, strings.Contains(string(panicked.Stack), "slmq_test.explode")))
		}
		return err
	}))
	inBubble(t, slots(1, 0), options, func(t *testing.T, r *rig.Rig) {
		for i, key := range []string{"release", "retry", "bury", "panic"} {
			_, err := r.Pusher().Queue("q").Push(t.Context(), "job", i, slmq.Key(key))
			expect.NoError(t, err)
		}
		r.Start(rig.Job(func(_ context.Context, n int) error {
			if n == 3 {
				return explode(42)
			}
			return []error{slmq.Release(time.Hour), slmq.RetryAfter(2*time.Hour, errCause), slmq.Bury(errCause)}[n]
		}), "q")
		time.Sleep(time.Second)
		expect.Equal(t, "what the wrapper saw", j.String(), "release 1h0m0s retry 2h0m0s bury cause panic 42 true")
		expect.ErrorContains(t, r.Outcomes()[3].Err, "panic: 42")
	})
}

func TestAWrapperOfABatchSeesItsOwnRunAndThePanic(t *testing.T) {
	j := &journal{}
	options := listening(wrapping(func(ctx context.Context, execute func(context.Context) error) error {
		err := execute(ctx)
		panicked, _ := errors.AsType[*events.PanicError](err)
		j.add(fmt.Sprint(slmq.Current(ctx).ID(), panicked.Value))
		return err
	}))
	inBubble(t, slots(1, 0), options, func(t *testing.T, r *rig.Rig) {
		ids := r.Push("q", 2)
		r.Start(slmq.HandleBatch(slmq.Define[int]("job", slmq.BatchSize(2)),
			slmq.BatchJobFunc[int](func(context.Context, []*slmq.Entry[int]) error { return explode(42) })), "q")
		time.Sleep(time.Second)
		expect.Equal(t, "what the wrappers saw", j.String(), ids[1]+"42 "+ids[0]+"42")
	})
}

func TestAWrapperCannotTakeTheRunFromItsJob(t *testing.T) {
	options := listening(wrapping(func(_ context.Context, execute func(context.Context) error) error {
		return execute(context.Background())
	}))
	inBubble(t, slots(1, 0), options, func(t *testing.T, r *rig.Rig) {
		ids := r.Push("q", 1)
		r.Start(rig.Job(func(ctx context.Context, _ int) error { return slmq.Bury(errors.New(slmq.Current(ctx).ID())) }), "q")
		time.Sleep(time.Second)
		expect.ErrorContains(t, r.Outcomes()[0].Err, ids[0])
	})
}

func TestWrappersNestAsDocumented(t *testing.T) {
	j := &journal{}
	named := func(name string, priority int) events.Strategy {
		return events.NewStrategy(name, func(bus *events.Bus) {
			bus.ProcessJob.OnPriority(priority, func(_ context.Context, e *events.ProcessJob) {
				execute := e.Execute
				e.Execute = func(ctx context.Context) error {
					j.add(name)
					return execute(ctx)
				}
			})
		})
	}
	config := queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{
		"q": {Strategies: map[string]queuemanager.Setting{"queue's": "true"}},
	}}
	options := queuemanager.Options{
		Strategies: []events.Strategy{named("low", -1), named("first", 0), named("second", 0), named("high", 1)},
		StrategyPlugins: []queuemanager.StrategyPlugin{{
			Name: "queue's", New: func(queuemanager.Setting) (events.Strategy, error) { return named("queue's", 0), nil },
		}},
	}
	inBubble(t, config, options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		r.Start(sleeper(0), "q")
		time.Sleep(time.Second)
		expect.Equal(t, "the wrappers, from the outside in", j.String(), "low queue's second first high")
	})
}
