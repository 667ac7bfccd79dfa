package queuemanager_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestOfflineRunsATreeInsideThePush(t *testing.T) {
	r, no := rig.New(t, queuemanager.Config{URL: "offline:"}, queuemanager.Options{}), errors.New("no")
	queue := r.Pusher().Queue("q")
	if _, err := queue.Push(t.Context(), "job", 1); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("with no jobs: %v", err)
	}

	var ran []string
	task := func(n int, options ...slmq.Option) slmq.Task { return slmq.NewTask("job", n, options...) }
	r.RunOffline([]slmq.Handler{rig.Job(func(ctx context.Context, n int) error {
		run := slmq.Current(ctx)
		ran = append(ran, fmt.Sprint(n))
		if tree, err := run.Tree(ctx); err == nil {
			for _, task := range tree {
				ran = append(ran, fmt.Sprintf("%s:%s", task.Status, task.Result))
			}
		}
		switch n {
		case 1:
			return errors.Join(run.AddChildren(ctx, task(3)), run.SetResult("one"))
		case 4:
			return no
		}
		return nil
	})})
	followUps := []slmq.Option{slmq.OnFinished(task(8)), slmq.OnFailed(task(9))}

	for _, c := range []struct {
		task slmq.Task
		ran  string
		err  error
	}{
		{task(1, slmq.Children(task(2))).With(followUps...), `1 2 3 8 finished:"one" finished: finished:`, nil},
		{task(2, slmq.Children(task(4, slmq.Children(task(5))), task(6))).With(followUps...), "2 4 6 9 failed: failed: finished:", no},
		{task(2, slmq.Delay(time.Second)), "", errors.ErrUnsupported},
		{task(2, slmq.Children(task(2, slmq.Delay(time.Second)))), "", errors.ErrUnsupported},
		{task(2, slmq.Unique("k")), "", errors.ErrUnsupported},
	} {
		ran = nil
		if _, err := queue.PushTask(t.Context(), c.task); !errors.Is(err, c.err) || strings.Join(ran, " ") != c.ran {
			t.Errorf("ran %v with %v, want %s with %v", ran, err, c.ran, c.err)
		}
	}
}

func TestOfflineFallbackRunsOnlyWhatSurelyWasNotSent(t *testing.T) {
	broker, ran := &rig.Faulty{}, 0
	r := rig.New(t, queuemanager.Config{Defaults: queuemanager.QueueConfig{Fallback: "offline:"}}, queuemanager.Options{Adapters: []adapters.Adapter{broker}})
	r.RunOffline([]slmq.Handler{rig.Job(func(ctx context.Context, n int) (err error) {
		if ran++; n == 2 {
			_, err = slmq.Current(ctx).Queue().Push(ctx, "job", 1)
		}
		return err
	})})
	refusal := errors.New("refused")
	for _, c := range []struct {
		fault error
		task  slmq.Task
		ran   int
		err   error
	}{
		{nil, slmq.NewTask("job", 1), 0, nil},
		{adapters.ErrNotSent, slmq.NewTask("job", 1), 1, nil},
		{adapters.ErrNotSent, slmq.NewTask("job", 2), 1, adapters.ErrNotSent}, // a job's own push
		{adapters.ErrNotSent, slmq.NewTask("job", 1, slmq.Delay(time.Hour)), 0, adapters.ErrNotSent},
		{adapters.ErrUnreachable, slmq.NewTask("job", 1), 0, adapters.ErrUnreachable},
		{refusal, slmq.NewTask("job", 1), 0, refusal},
	} {
		broker.Fail(c.fault)
		ran = 0
		if _, err := r.Pusher().Queue("q").PushTask(t.Context(), c.task); ran != c.ran || !errors.Is(err, c.err) {
			t.Errorf("under %v: %d ran, and %v", c.fault, ran, err)
		}
	}
}

func spooling(t *testing.T, config queuemanager.Config, broker *rig.Faulty) *rig.Rig {
	other := queuemanager.FormatPlugin{Name: "other", New: func(string, queuemanager.Setting) (adapters.Format, error) {
		return envelope.Format{}, nil
	}}
	return rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{broker}, Formats: []queuemanager.FormatPlugin{other}})
}

func TestAnotherProcessForwardsTheSpool(t *testing.T) {
	t.Parallel()
	broker := &rig.Faulty{}
	// With another format, trees and unique tasks need the broker too.
	config := queuemanager.Config{Store: rig.SQLite(t), Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t), Format: "other"}}
	broker.Fail(adapters.ErrUnreachable)
	producer, pushed := spooling(t, config, broker), time.Now()
	ids := append(producer.Push("a", 150), producer.Push("b", 1, slmq.Delay(2*time.Second))...)
	tree := producer.Push("a", 1, slmq.Children(slmq.NewTask("job", 7, slmq.InQueue("b"))))[0]
	if task, err := producer.Pusher().Queue("a").Status(t.Context(), ids[0]); err != nil || task.Status != slmq.StatusPending && task.Status != slmq.StatusWaiting {
		t.Errorf("a spooled task is %v, %v", task.Status, err)
	}
	if _, err := producer.Pusher().Queue("a").Push(t.Context(), "job", 1, slmq.Unique("k")); !errors.Is(err, slmq.ErrUnreachable) {
		t.Errorf("a unique task: %v", err)
	}
	expect.NoError(t, producer.Close())

	broker.Fail(nil)
	spooling(t, config, broker) // it is told of no queue, and pushes nothing
	config.Defaults.Fallback = ""
	consumer := spooling(t, config, broker)
	consumer.Start(rig.Job(succeed), "a", "b")
	expect.Eventually(t, "all have run", func() bool { return len(consumer.Outcomes()) == 153 })
	runs := map[string]rig.Outcome{}
	for _, run := range consumer.Outcomes() {
		runs[run.ID] = run
	}
	if delayed := runs[ids[150]]; len(runs) != 153 || runs[ids[0]].Queue != "a" || delayed.Queue != "b" || delayed.At.Sub(pushed) < 2*time.Second {
		t.Errorf("%d tasks ran; the delayed one %+v", len(runs), delayed)
	}
	_, err := consumer.Pusher().Queue("a").Wait(t.Context(), tree)
	expect.NoError(t, err)
}

func TestWhatTheBrokerRefusesStaysInTheSpool(t *testing.T) {
	t.Parallel()
	broker, refusal := &rig.Faulty{}, errors.New("refused")
	r := spooling(t, queuemanager.Config{Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)}}, broker)
	broker.Fail(refusal)
	if _, err := r.Pusher().Queue("q").Push(t.Context(), "job", 1); !errors.Is(err, refusal) {
		t.Fatalf("a refusal is no outage, but got %v", err)
	}
	broker.Fail(context.DeadlineExceeded)
	id := r.Push("q", 1)[0]
	broker.Fail(refusal)
	expect.Eventually(t, "it is buried", func() bool {
		task, err := adapters.Inspect(r.Driver("q")).Find(t.Context(), id)
		return err == nil && task.Status == adapters.Failed && task.Error == "refused"
	})
}

func TestPushWithAShortDeadlineIsSpooled(t *testing.T) {
	t.Parallel()
	broker := &rig.Faulty{}
	r := spooling(t, queuemanager.Config{Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)}}, broker)
	r.Push("q", 1)
	broker.Fail(context.DeadlineExceeded)
	expect.Eventually(t, "a push succeeds", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := r.Pusher().Queue("q").Push(ctx, "job", 1)
		return err == nil
	})
}

func TestSpoolIsInspectedUnderTheConfigurationThatFilledIt(t *testing.T) {
	t.Parallel()
	broker, url := &rig.Faulty{}, rig.SQLite(t)
	broker.Fail(adapters.ErrNotSent)
	config := queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{"mail": {Name: "prod-mail", Fallback: url}}}
	id := spooling(t, config, broker).Push("mail", 1)[0]

	r := rig.New(t, config.Override(queuemanager.Config{URL: url}), queuemanager.Options{Inspecting: true})
	_, err := r.Pusher().Queue("mail").Status(t.Context(), id)
	expect.NoError(t, err)
}

// sender is a broker whose every send is a call of a function.
type sender struct {
	rig.Faulty
	send func(context.Context) error
}

func (s *sender) Connect(string, adapters.ConnectOptions) (adapters.Broker, error) { return s, nil }

func (s *sender) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	driver, err := s.Faulty.Open(spec)
	return senderDriver{driver, s}, err
}

type senderDriver struct {
	adapters.Driver
	broker *sender
}

func (d senderDriver) Send(ctx context.Context, messages []adapters.Message) []error {
	return batch.Fail(len(messages), d.broker.send(ctx))
}

// Forwarding a tree opens its children's queues, and a failure there buries it.
func TestQueuesStillOpenWhileCloseWaitsForTheSpool(t *testing.T) {
	t.Parallel()
	var (
		r      *rig.Rig
		sends  atomic.Int64
		opened = make(chan error, 1)
	)
	broker := &sender{send: func(ctx context.Context) error {
		if sends.Add(1) == 2 {
			<-ctx.Done()
			_, err := r.Resolve("child")
			opened <- err
		}
		return adapters.ErrNotSent
	}}
	r = rig.New(t, queuemanager.Config{Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)}}, queuemanager.Options{Adapters: []adapters.Adapter{broker}})
	r.Push("q", 1)
	expect.Eventually(t, "the task is being forwarded", func() bool { return sends.Load() >= 2 })
	expect.NoError(t, r.Close())
	expect.NoError(t, <-opened)
}
