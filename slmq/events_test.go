package slmq_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func listening(attach func(*events.Bus)) queuemanager.Options {
	return queuemanager.Options{Strategies: []events.Strategy{events.NewStrategy("test", attach)}}
}

type journal struct {
	mu    sync.Mutex
	words []string
}

func (j *journal) add(word string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.words = append(j.words, word)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Join(j.words, " ")
}

func note[E any](j *journal, word string) func(context.Context, *E) {
	return func(context.Context, *E) { j.add(word) }
}

func TestEventsComeInOrder(t *testing.T) {
	j := &journal{}
	options := listening(func(bus *events.Bus) {
		bus.Push.On(note[events.Push](j, "push"))
		bus.Pushed.On(note[events.Pushed](j, "pushed"))
		bus.Bootstrap.On(note[events.Bootstrap](j, "second"))
		bus.Bootstrap.OnPriority(-1, note[events.Bootstrap](j, "third"))
		bus.Bootstrap.OnPriority(1, note[events.Bootstrap](j, "first"))
		bus.ProcessQueue.On(note[events.ProcessQueue](j, "queue"))
		bus.ProcessJob.On(note[events.ProcessJob](j, "job"))
		bus.JobProcessed.On(note[events.JobProcessed](j, "processed"))
		bus.ProcessIdle.On(func(_ context.Context, e *events.ProcessIdle) { j.add("idle"); e.Stop("idle") })
		bus.Finish.On(note[events.Finish](j, "finish"))
		bus.ProcessState.On(note[events.ProcessState](j, "state"))
	})
	inBubble(t, slots(1, 0), options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		expect.NoError(t, r.Start(sleeper(time.Second), "q").Wait())
		if want := "push pushed first second third queue job processed queue idle finish state"; j.String() != want {
			t.Errorf("got  %s\nwant %s", j, want)
		}
	})
}

func TestListenersChangeMetadataAndWrapTheJob(t *testing.T) {
	type key struct{}
	j := &journal{}
	options := listening(func(bus *events.Bus) {
		bus.Push.On(func(_ context.Context, e *events.Push) { e.Metadata["trace"] = "abc" })
		bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
			execute := e.Execute
			e.Execute = func(ctx context.Context) error {
				err := execute(context.WithValue(ctx, key{}, e.Metadata["trace"]))
				j.add(err.Error())
				return nil
			}
		})
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		r.Start(rig.Job(func(ctx context.Context, _ int) error { panic(ctx.Value(key{})) }), "q")
		time.Sleep(time.Minute)
		if j.String() != "panic: abc" || history(r) != "1:1" {
			t.Errorf("the wrapper saw %q; runs %s", j, history(r))
		}
	})
}

func TestPanickingObserversAreOnlyLogged(t *testing.T) {
	options := listening(func(bus *events.Bus) {
		bus.Pushed.On(func(context.Context, *events.Pushed) { panic("pushed") })
		bus.ProcessQueue.On(func(context.Context, *events.ProcessQueue) { panic("queue") })
		bus.JobProcessed.On(func(context.Context, *events.JobProcessed) { panic("processed") })
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 2)
		r.Start(sleeper(0), "q")
		time.Sleep(time.Minute)
		if history(r) != "1:1 1:1" || r.Logs.FilterMessage("a listener panicked").Len() < 5 {
			t.Errorf("runs %s, logs %v", history(r), r.Logs.All())
		}
	})
}

func TestAPanickingPushListenerFailsThePush(t *testing.T) {
	options := listening(func(bus *events.Bus) {
		bus.Push.On(func(_ context.Context, e *events.Push) {
			if e.Job == "bad" {
				panic("no tenant")
			}
		})
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		ids, err := r.Pusher().Queue("q").PushTasks(t.Context(), slmq.NewTask("bad", 1), slmq.NewTask("job", 1))
		if err == nil || !strings.Contains(err.Error(), "a listener panicked: no tenant") || ids[0] != "" {
			t.Errorf("got %q, %v", ids, err)
		}
		if queued := claimAll(t, r); len(queued) != 1 || queued[0].Job != "job" {
			t.Errorf("%d tasks were queued", len(queued))
		}
	})
}

func TestAPanickingProcessJobListenerFailsTheAttempt(t *testing.T) {
	options := listening(func(bus *events.Bus) {
		bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
			if e.Attempt == 1 {
				panic("no tenant")
			}
		})
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		j := &journal{}
		r.Start(rig.Job(func(context.Context, int) error { j.add("ran"); return nil }), "q")
		time.Sleep(time.Minute)
		if history(r) != "1:3 2:1" || j.String() != "ran" {
			t.Fatalf("runs %s; the job: %s", history(r), j)
		}
		if err := r.Outcomes()[0].Err; err.Error() != "a listener panicked: no tenant" {
			t.Errorf("got %v", err)
		}
	})
}

func TestAPanickingBootstrapListenerFailsTheStart(t *testing.T) {
	options := listening(func(bus *events.Bus) {
		bus.Bootstrap.On(func(context.Context, *events.Bootstrap) { panic("no licence") })
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		worker, err := r.Worker([]slmq.Handler{sleeper(0)}, "q")
		expect.NoError(t, err)
		err = worker.Start(t.Context())
		_ = worker.Shutdown(t.Context()) // it repeats the error
		if err == nil || !strings.Contains(err.Error(), "no licence") {
			t.Errorf("got %v", err)
		}
	})
}

func TestWaitingListenerHoldsUpNoOutcome(t *testing.T) {
	options := listening(func(bus *events.Bus) {
		fetches := 0
		bus.ProcessQueue.On(func(ctx context.Context, _ *events.ProcessQueue) {
			if fetches++; fetches > 1 {
				<-ctx.Done()
			}
		})
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 3)
		r.Start(sleeper(time.Minute), "q")
		time.Sleep(time.Hour)
		if back := claimAll(t, r); history(r) != "1:1 1:1 1:1" || len(back) > 0 {
			t.Errorf("runs %s, and %d came back", history(r), len(back))
		}
	})
}

func TestBootstrapCanFailTheStart(t *testing.T) {
	no := errors.New("no")
	options := listening(func(bus *events.Bus) {
		bus.Bootstrap.On(func(_ context.Context, e *events.Bootstrap) { e.Fail(no) })
	})
	inBubble(t, queuemanager.Config{}, options, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		worker, err := r.Worker([]slmq.Handler{sleeper(0)}, "q")
		expect.NoError(t, err)
		if err := worker.Start(t.Context()); !errors.Is(err, no) {
			t.Errorf("got %v", err)
		}
		assertHandedBack(t, r, 1)
	})
}

func TestQueueStrategiesReplaceTheWorkers(t *testing.T) {
	j := &journal{}
	tag := queuemanager.StrategyPlugin{Name: "tag", New: func(setting queuemanager.Setting) (events.Strategy, error) {
		return events.NewStrategy("tag", func(bus *events.Bus) {
			bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) { j.add(e.Queue + "=" + string(setting)) })
		}), nil
	}}
	config := queuemanager.Config{
		Strategies: map[string]queuemanager.Setting{"tag": "common"},
		Queues: map[string]queuemanager.QueueConfig{
			"a": {},
			"b": {Strategies: map[string]queuemanager.Setting{"Tag": "own"}},
			"c": {Strategies: map[string]queuemanager.Setting{"tag": "false"}},
		},
	}
	inBubble(t, config, queuemanager.Options{StrategyPlugins: []queuemanager.StrategyPlugin{tag}}, func(t *testing.T, r *rig.Rig) {
		r.Start(sleeper(0), "a", "b", "c")
		for _, queue := range []string{"a", "b", "c"} {
			r.Push(queue, 1)
			time.Sleep(time.Second)
		}
		if j.String() != "a=common b=own" || len(r.Outcomes()) != 3 {
			t.Errorf("heard %q in %d runs", j, len(r.Outcomes()))
		}
	})
}
