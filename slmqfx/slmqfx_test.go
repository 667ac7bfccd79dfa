package slmqfx_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters/offline"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/strategies"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var first, second = slmq.Define[int]("first"), slmq.Define[int]("second", slmq.Priority(4))

func base(url string) fx.Option {
	return fx.Options(slmqfx.Module, fx.NopLogger, fx.Supply(zap.NewNop()), slmqfx.Config(queuemanager.Config{URL: url}),
		slmqfx.Adapter(sqlite.Adapter{}), slmqfx.Adapter(func() memory.Adapter { return memory.Adapter{} }))
}

func TestWorkerOutlivesTheStartTimeoutAndStopsWithinTheStopTimeout(t *testing.T) {
	var (
		push    *slmq.Pusher
		running = make(chan struct{})
		later   bool
		url     = rig.SQLite(t)
	)
	app := fx.New(base(url),
		fx.Invoke(func(l fx.Lifecycle) { l.Append(fx.StopHook(func() { later = true })) }),
		slmqfx.Job(first, func() slmq.JobFunc[int] {
			return func(ctx context.Context, _ int) error {
				close(running)
				select {
				case <-time.After(time.Minute):
				case <-ctx.Done():
				}
				return ctx.Err()
			}
		}),
		slmqfx.Worker("q"), fx.Populate(&push))
	starting, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	expect.NoError(t, app.Start(starting))
	<-starting.Done()
	id, err := push.Queue("q").Push(t.Context(), "first", 1)
	expect.NoError(t, err)
	<-running

	stopping, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	expect.NoError(t, app.Stop(stopping))
	task, err := rig.New(t, queuemanager.Config{URL: url}, queuemanager.Options{}).Pusher().Queue("q").Status(t.Context(), id)
	if err != nil || task.Status != slmq.StatusWaiting || task.Tally.Attempts+task.Tally.Lost != 0 || !later {
		t.Errorf("the task is %v with %+v (%v); the later hook ran: %v", task.Status, task.Tally, err, later)
	}
}

func TestJobsShareATypeAndPushAndAStrategyEndsTheApplication(t *testing.T) {
	var (
		push     *slmq.Pusher
		priority int
	)
	app := fxtest.New(t, base(rig.SQLite(t)),
		slmqfx.Job(first, func(push *slmq.Pusher) slmq.JobFunc[int] {
			return func(ctx context.Context, n int) error {
				_, err := push.Queue("b").Push(ctx, "second", n)
				return err
			}
		}),
		fx.Module("elsewhere", slmqfx.Worker("b"), slmqfx.Job(second, func() (slmq.JobFunc[int], error) {
			return func(ctx context.Context, _ int) error { priority = slmq.Current(ctx).Options().Priority; return nil }, nil
		})),
		slmqfx.Strategy(func(*zap.Logger) events.Strategy { return strategies.MaxRuns(2) }),
		slmqfx.Worker("a"), fx.Populate(&push),
	).RequireStart()
	_, err := push.Queue("a").PushTask(t.Context(), first.Task(1))
	expect.NoError(t, err)
	signal := <-app.Wait()
	app.RequireStop()
	if signal.ExitCode != 0 || priority != 4 {
		t.Errorf("exit code %d, priority %d", signal.ExitCode, priority)
	}
}

func TestFactoriesRunOnlyWhereJobsDo(t *testing.T) {
	broken := errors.New("no database")
	job := slmqfx.Job(first, func() (slmq.JobFunc[int], error) { return nil, broken })
	if err := fx.New(base("memory:"), job, fx.Invoke(func(*slmq.Pusher) {})).Err(); err != nil {
		t.Errorf("a producer: %v", err)
	}
	if err := fx.New(base("memory:"), job, slmqfx.Worker("q")).Err(); !errors.Is(err, broken) {
		t.Errorf("a worker: %v", err)
	}
	fine := slmqfx.Job(first, func() slmq.JobFunc[int] { return nil })
	if err := fx.New(base("memory:"), fine, fine, slmqfx.Worker("q")).Err(); err == nil || !strings.Contains(err.Error(), "already belongs") {
		t.Errorf("a job twice: %v", err)
	}
}

func TestOfflineAdapterBindsTheJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var push *slmq.Pusher
		no := errors.New("no")
		expect.NoError(t, fx.New(base("offline:"), slmqfx.Adapter(offline.Adapter{}), fx.Populate(&push),
			slmqfx.Job(first, func(*slmq.Pusher) slmq.JobFunc[int] { return func(context.Context, int) error { return no } }),
		).Err())
		if _, err := push.Queue("q").Push(t.Context(), "first", 1); !errors.Is(err, no) {
			t.Errorf("got %v", err)
		}
	})
}

func TestConfigurationNamesAnApplicationsStrategy(t *testing.T) {
	var push *slmq.Pusher
	var heard queuemanager.Setting
	tag := queuemanager.StrategyPlugin{Name: "tag", New: func(setting queuemanager.Setting) (events.Strategy, error) {
		return events.NewStrategy("tag", func(bus *events.Bus) {
			bus.Pushed.On(func(context.Context, *events.Pushed) { heard = setting })
		}), nil
	}}
	defer fxtest.New(t, slmqfx.Module, slmqfx.Adapter(memory.Adapter{}), slmqfx.StrategyPlugin(tag), fx.Populate(&push),
		slmqfx.Config(queuemanager.Config{URL: "memory:", Strategies: map[string]queuemanager.Setting{"tag": "blue"}}),
	).RequireStart().RequireStop()
	if _, err := push.Queue("q").Push(t.Context(), "first", 1); err != nil || heard != "blue" {
		t.Errorf("heard %q, %v", heard, err)
	}
}

func TestWorkerRunsTheConfigurationsHTTPJobs(t *testing.T) {
	jobs := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		jobs <- r.Header.Get("Slmq-Task-Job")
	}))
	defer server.Close()
	var push *slmq.Pusher
	config := queuemanager.Config{URL: "memory:", Jobs: map[string]queuemanager.JobConfig{"hook": {HTTP: server.URL}}}
	defer fxtest.New(t, slmqfx.Module, fx.Supply(zap.NewNop()), slmqfx.Adapter(memory.Adapter{}), slmqfx.Config(config),
		slmqfx.Worker("q"), fx.Populate(&push),
	).RequireStart().RequireStop()
	_, err := push.Queue("q").Push(t.Context(), "hook", 1)
	expect.NoError(t, err)
	if job := <-jobs; job != "hook" {
		t.Errorf("the server got the job %q", job)
	}
}

func TestTwoAdaptersOfOneSchemeAreRefusedUnlessTheyAreAlike(t *testing.T) {
	wire := func(second sqlite.Adapter) error {
		return fx.New(base("memory:"), slmqfx.Adapter(second), fx.Invoke(func(*slmq.Pusher) {})).Err()
	}
	if err := wire(sqlite.Adapter{}); err != nil {
		t.Error(err)
	}
	if err := wire(sqlite.Adapter{Clock: time.Now}); err == nil || !strings.Contains(err.Error(), `the scheme "sqlite"`) {
		t.Errorf("got %v", err)
	}
}

// plainKMS leaves a data key as it is, and counts its calls.
type plainKMS struct{ calls int }

func (*plainKMS) Name() string { return "plain" }

func (k *plainKMS) Encrypt(_ context.Context, dataKey []byte) ([]byte, error) {
	k.calls++
	return dataKey, nil
}

func (k *plainKMS) Decrypt(ctx context.Context, encrypted []byte) ([]byte, error) {
	return k.Encrypt(ctx, encrypted)
}

func TestAQueueUsesTheKMSThatItNames(t *testing.T) {
	var push *slmq.Pusher
	kms := &plainKMS{}
	config := queuemanager.Config{URL: "memory:", Defaults: queuemanager.QueueConfig{Encrypt: &queuemanager.EncryptConfig{KMS: "plain"}}}
	app := fxtest.New(t, slmqfx.Module, fx.Supply(zap.NewNop()), slmqfx.Config(config), slmqfx.Adapter(memory.Adapter{}),
		slmqfx.KMS(func() *plainKMS { return kms }), fx.Populate(&push)).RequireStart()
	defer app.RequireStop()
	_, err := push.Queue("q").Push(t.Context(), "first", 1)
	expect.NoError(t, err)
	expect.Equal(t, "the calls of the KMS", kms.calls, 1)
}
