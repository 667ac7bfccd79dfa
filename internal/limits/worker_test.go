package limits_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/offline"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	m.Run()
}

func newManager(t *testing.T, config queuemanager.Config) *queuemanager.Manager {
	t.Helper()
	m, err := queuemanager.New(config, queuemanager.Options{Adapters: []adapters.Adapter{
		sqlite.Adapter{}, redis.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}, offline.Adapter{},
	}})
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

// eachServer runs a test on every kind of broker, with two tasks of "job" allowed for each key.
func eachServer(t *testing.T, test func(*testing.T, queuemanager.Config)) {
	t.Parallel()
	file := func(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "slmq.db") }
	for name, start := range map[string]func(*testing.T) queuemanager.Config{
		"sqlite": func(t *testing.T) queuemanager.Config { return queuemanager.Config{URL: file(t)} },
		"redis": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{URL: "redis://" + testserver.Redis(t).Addr}
		},
		"beanstalkd with a spool": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{
				URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: "redis://" + testserver.Redis(t).Addr,
				Defaults: queuemanager.QueueConfig{Fallback: file(t)},
			}
		},
		"sqs": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{URL: "sqs://eu-west-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr, Store: file(t)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := start(t)
			config.Jobs = map[string]queuemanager.JobConfig{"job": {Limit: &queuemanager.LimitConfig{Running: 2, Per: "key"}}}
			test(t, config)
		})
	}
}

func TestWorkersKeepAConfiguredLimit(t *testing.T) { eachServer(t, workUnderLimit) }

func workUnderLimit(t *testing.T, config queuemanager.Config) {
	const tasks, limit = 24, 2
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	definition, push := slmq.Define[int]("job"), newManager(t, config).Pusher().Queue("q")
	for i := range tasks {
		_, err := push.PushTask(ctx, definition.Task(i%2, slmq.Key(fmt.Sprint(i%2))))
		must(t, err)
	}

	var now [2]atomic.Int64
	var ran atomic.Int64
	job := slmq.Handle(definition, slmq.JobFunc[int](func(_ context.Context, tenant int) error {
		if n := now[tenant].Add(1); n > limit {
			t.Errorf("%d tasks of one tenant run at once", n)
		}
		time.Sleep(10 * time.Millisecond) // the job
		if now[tenant].Add(-1); ran.Add(1) == tasks {
			stop()
		}
		return nil
	}))
	var workers sync.WaitGroup
	for range 2 {
		w, err := newManager(t, config).Worker([]slmq.Handler{job}, "q")
		must(t, err)
		workers.Go(func() {
			if err := w.Run(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	if ran.Load() != tasks {
		t.Errorf("%d of %d tasks ran", ran.Load(), tasks)
	}
}

func TestOfflineRefusesOnlyTheJobsThatHaveALimit(t *testing.T) {
	t.Parallel()
	nothing := slmq.JobFunc[int](func(context.Context, int) error { return nil })
	limited, free := slmq.Define[int]("limited", slmq.Limit{Running: 1}), slmq.Define[int]("free")
	m := newManager(t, queuemanager.Config{URL: "offline:"})
	m.RunOffline([]slmq.Handler{slmq.Handle(limited, nothing), slmq.Handle(free, nothing)})

	if _, err := m.Pusher().Queue("q").PushTask(t.Context(), limited.Task(1)); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v, want ErrUnsupported", err)
	}
	_, err := m.Pusher().Queue("q").PushTask(t.Context(), free.Task(1))
	must(t, err)
}
