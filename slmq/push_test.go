package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestPushRefusesWithTheCause(t *testing.T) {
	task := func(options ...slmq.Option) slmq.Task { return slmq.NewTask("job", nil, options...) }
	deep, wide := task(), task(slmq.Children(slices.Repeat([]slmq.Task{task()}, 100_000)...))
	for range 1000 {
		deep = task(slmq.Children(deep))
	}
	r := rig.New(t, queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{
		"full": {URL: rig.SQLite(t)}, "other": {URL: rig.SQLite(t)}, "bare": {},
	}}, queuemanager.Options{Jobs: []slmq.Declaration{slmq.Define[order]("order")}})

	for _, c := range []struct {
		queue       string
		task        slmq.Task
		text        string
		unsupported bool
	}{
		{"ful", task(), `did you mean "full"`, false},
		{"full", slmq.NewTask("", nil), "job name is empty", false},
		{"full", slmq.NewTask(strings.Repeat("x", 201), nil), "limit is 200", false},
		{"full", slmq.NewTask("a\nb", nil), "control characters", false},
		{"full", slmq.NewTask("job", map[string]string{"a": "\xff"}), "use []byte", false},
		{"full", slmq.NewTask("job", math.NaN()), "cannot encode", false},
		{"full", slmq.NewTask("job", order{}), "id is required", false},
		{"full", slmq.NewTask("job", (*order)(nil)), "there is none", false},
		{"full", slmq.NewTask("order", map[string]string{"id": "one"}), "cannot read the payload", false},
		{"full", slmq.NewTask("order", nil), "id is required", false},
		{"full", slmq.NewTask("job", make([]byte, 32<<20+1)), "33554433 bytes is over the limit of 33554432", false},
		{"full", slmq.NewTask("job", make([]byte, 32<<20+1), slmq.Unique("k")), "push a reference", false},
		{"full", task(slmq.Metadata("a", strings.Repeat("x", 64<<10))), "metadata is over the limit", false},
		{"full", task(slmq.Delay(-time.Second)), "delay is -1s", false},
		{"full", task(slmq.Attempts(0)), "attempts is 0", false},
		{"full", task(slmq.Profile("a,b")), "comma", false},
		{"full", task(nil), "an option is nil", false},
		{"full", task(slmq.OnFinished(task()), slmq.OnFinished(task())), "OnFinished is given twice", false},
		{"full", task(slmq.OnFailed(task())).With(slmq.OnFailed(task())), "OnFailed is given twice", false},
		{"full", deep, "1000 levels", false},
		{"full", wide, "100000 tasks", false},
		{"full", task(slmq.Children(task(slmq.Unique("k")))), "only the root", true},
		{"full", task(slmq.Children(task(slmq.InQueue("other")))), `the same "store"`, true},
		{"full", task(slmq.BackoffFunc(func(int) time.Duration { return 0 })), "definition", true},
		{"full", task(slmq.Dedup("d")), "FIFO", true},
		{"bare", task(slmq.Priority(1)), "separate queues", true},
		{"bare", task(slmq.Profile("gpu")), "separate queues", true},
		{"bare", task(slmq.KeepResult()), `set "store"`, true},
		{"bare", task(slmq.Unique("k")), `set "store"`, true},
		{"bare", task(slmq.Children(task())), `set "store"`, true},
	} {
		queue := r.Pusher().Queue(c.queue)
		id, err := queue.PushTask(t.Context(), c.task)
		for _, err := range []error{err, queue.Check(c.task)} {
			if id != "" || err == nil || !strings.Contains(err.Error(), c.text) || len(err.Error()) > 600 || errors.Is(err, errors.ErrUnsupported) != c.unsupported {
				t.Errorf("want %q, got id %q and %.700v", c.text, id, err)
			}
		}
	}
	if _, err := r.Pusher().Queue("bare").Status(t.Context(), "id"); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a status without a store: %v", err)
	}
}

func TestPushTasksTellsWhichFailed(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		tasks := slices.Repeat([]slmq.Task{slmq.NewTask("job", 1)}, 2500)
		tasks[1], tasks[1700] = slmq.NewTask("", nil), slmq.NewTask("job", 1, slmq.InQueue("elsewhere"))
		ids, err := r.Pusher().Queue("q").PushTasks(t.Context(), tasks...)
		failed, ok := errors.AsType[*slmq.BatchError](err)
		if !ok || len(failed.Unwrap()) != 1 || failed.Errors[1] == nil || ids[1] != "" {
			t.Fatalf("got %v", err)
		}
		var queued []string
		for range 3 {
			for _, d := range claimAll(t, r) {
				queued = append(queued, d.ID)
			}
		}
		if want := slices.Concat(ids[:1], ids[2:1700], ids[1701:]); !slices.Equal(queued, want) {
			t.Errorf("the queue has %d tasks, or has them out of order", len(queued))
		}
	})
}

func TestLargePushMeetsAnOutageOnce(t *testing.T) {
	broker := &rig.Faulty{}
	broker.Fail(adapters.ErrUnreachable)
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		_, err := r.Pusher().Queue("q").PushTasks(t.Context(), slices.Repeat([]slmq.Task{slmq.NewTask("job", 1)}, 5000)...)
		if failed, ok := errors.AsType[*slmq.BatchError](err); !ok || len(failed.Unwrap()) != 5000 || !errors.Is(err, slmq.ErrUnreachable) || broker.Calls.Load() != 1 {
			t.Errorf("%d calls, and %v", broker.Calls.Load(), err)
		}
	})
}

func TestConcurrentPushesAllArrive(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		var pushers sync.WaitGroup
		for range 50 {
			pushers.Go(func() {
				for range 20 {
					if _, err := r.Pusher().Queue("q").Push(t.Context(), "job", 1); err != nil {
						t.Error(err)
					}
				}
			})
		}
		pushers.Wait()
		ids := map[string]bool{}
		for _, d := range claimAll(t, r) {
			ids[d.ID] = true
		}
		if len(ids) != 1000 {
			t.Errorf("%d different tasks arrived", len(ids))
		}
	})
}

func TestAddChildrenCopiesTheirPayloads(t *testing.T) {
	r := rig.New(t, queuemanager.Config{URL: "offline:"}, queuemanager.Options{})
	var seen string
	r.RunOffline([]slmq.Handler{slmq.Handle(slmq.Define[[]byte]("job"), slmq.JobFunc[[]byte](func(ctx context.Context, line []byte) (err error) {
		if seen += string(line); len(line) > 0 {
			return nil
		}
		buffer := make([]byte, 1)
		for _, buffer[0] = range []byte("abc") {
			err = errors.Join(err, slmq.Current(ctx).AddChildren(ctx, slmq.NewTask("job", buffer)))
		}
		return err
	}))})
	if _, err := r.Pusher().Queue("q").Push(t.Context(), "job", nil); err != nil || seen != "abc" {
		t.Errorf("the children got %q, and %v", seen, err)
	}
}

func TestPushByAliasObeysTheConfiguration(t *testing.T) {
	config := queuemanager.Config{Jobs: map[string]queuemanager.JobConfig{"new": {Attempts: 2}}}
	job := slmq.Define[int]("new", slmq.Aliases("job"), slmq.Attempts(7))
	inBubble(t, config, queuemanager.Options{Jobs: []slmq.Declaration{job}}, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		if got := claimAll(t, r)[0].MaxAttempts; got != 2 {
			t.Errorf("%d attempts", got)
		}
	})
}

func TestSettingsUnderAnAliasApplyToTheJob(t *testing.T) {
	config := queuemanager.Config{Jobs: map[string]queuemanager.JobConfig{
		"old": {Attempts: 2, Timeout: time.Hour},
		"job": {Timeout: time.Minute},
	}}
	definition := slmq.Define[int]("job", slmq.Aliases("old"), slmq.Attempts(7))
	inBubble(t, config, queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
		j := &journal{}
		r.Start(slmq.Handle(definition, slmq.JobFunc[int](func(ctx context.Context, _ int) error {
			options := slmq.Current(ctx).Options()
			j.add(fmt.Sprint(options.Attempts, "/", options.Timeout))
			return nil
		})), "q")
		_, err := r.Pusher().Queue("q").PushTasks(t.Context(), definition.Task(1), slmq.NewTask("job", 1))
		expect.NoError(t, err)
		time.Sleep(time.Second)
		if j.String() != "2/1m0s 2/1m0s" {
			t.Errorf("ran with %s", j)
		}
	})
}

func TestALimitUnderAnAliasIsNotPassedOver(t *testing.T) {
	config := queuemanager.Config{Jobs: map[string]queuemanager.JobConfig{
		"old": {Limit: &queuemanager.LimitConfig{Running: 1}},
	}}
	r := rig.New(t, config, queuemanager.Options{})
	_, err := r.Worker([]slmq.Handler{rig.Job(nil, slmq.Aliases("old"))}, "q")
	if err == nil || !strings.Contains(err.Error(), "store") {
		t.Errorf("a limit on a queue without a store: %v", err)
	}
}

func TestATasksFollowUpReplacesItsDefinitions(t *testing.T) {
	r := rig.New(t, queuemanager.Config{URL: "offline:"}, queuemanager.Options{})
	j := &journal{}
	r.RunOffline([]slmq.Handler{slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, _ slmq.RawPayload) error {
		j.add(slmq.Current(ctx).Job())
		return nil
	}))})
	job := slmq.Define[int]("job", slmq.OnFinished(slmq.NewTask("usual", nil)))
	_, err := r.Pusher().Queue("q").PushTasks(t.Context(),
		job.Task(1, slmq.Priority(1)), job.Task(1, slmq.OnFinished(slmq.NewTask("own", nil))))
	if err != nil || j.String() != "job usual job own" {
		t.Errorf("ran %q, %v", j, err)
	}
}

func TestAbandonedPushesDoNotPileUpBehindASilentBroker(t *testing.T) {
	broker := &rig.Faulty{}
	broker.Fail(context.DeadlineExceeded)
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		var pushers sync.WaitGroup
		defer pushers.Wait()
		for range 3000 {
			time.Sleep(10 * time.Millisecond)
			pushers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				_, _ = r.Pusher().Queue("q").Push(ctx, "job", 1)
			})
		}
		pushers.Wait()
		broker.Fail(nil)
		r.Push("q", 1)
		if arrived := len(claimAll(t, r)); arrived != 1 {
			t.Errorf("%d tasks arrived", arrived)
		}
	})
}

func TestBatchAcrossQueuesMakesAWriteForEach(t *testing.T) {
	broker := &rig.Faulty{}
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		pair := []slmq.Task{slmq.NewTask("job", 1), slmq.NewTask("job", 1, slmq.InQueue("other"))}
		if _, err := r.Pusher().Queue("q").PushTasks(t.Context(), slices.Repeat(pair, 100)...); err != nil || broker.Calls.Load() != 2 {
			t.Errorf("%d calls, and %v", broker.Calls.Load(), err)
		}
	})
}
