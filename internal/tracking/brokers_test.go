package tracking_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/backoff"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func sqliteURL(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "slmq.db") }
func redisURL(t testing.TB) string  { return "redis://" + testserver.Redis(t).Addr }

var deployments = map[string]func(testing.TB) queuemanager.Config{
	"sqlite": func(t testing.TB) queuemanager.Config { return queuemanager.Config{URL: sqliteURL(t)} },
	"redis":  func(t testing.TB) queuemanager.Config { return queuemanager.Config{URL: redisURL(t)} },
	"cluster": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: "redis://" + testserver.RedisCluster(t)[0].Addr + "?cluster=true"}
	},
	"beanstalkd": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: redisURL(t)}
	},
	"sqs": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: "sqs://us-east-1?create=true&endpoint=http://" + testserver.Moto(t).Addr, Store: sqliteURL(t)}
	},
}

// app is an application that uses slmq as its users do.
type app struct {
	testing.TB
	ctx     context.Context
	manager *queuemanager.Manager
}

func newApp(t testing.TB, config queuemanager.Config) *app {
	manager, err := queuemanager.New(config, queuemanager.Options{
		Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}},
	})
	must(t, err)
	t.Cleanup(func() { _ = manager.Close() })
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	return &app{t, ctx, manager}
}

func (a *app) work(jobs map[string]slmq.JobFunc[int], queues ...string) {
	var handlers []slmq.Handler
	for name, job := range jobs {
		handlers = append(handlers, slmq.Handle(slmq.Define[int](name), job))
	}
	worker, err := a.manager.Worker(handlers, queues...)
	must(a, err)
	must(a, worker.Start(a.ctx))
	a.Cleanup(func() { must(a, worker.Shutdown(a.ctx)) })
}

func (a *app) push(queue string, task slmq.Task) string {
	a.Helper()
	id, err := a.manager.Pusher().Queue(queue).PushTask(a.ctx, task)
	must(a, err)
	return id
}

func (a *app) wait(queue, id string, want error) slmq.TaskInfo {
	a.Helper()
	info, err := a.manager.Pusher().Queue(queue).Wait(a.ctx, id)
	is(a, err, want)
	return info
}

func (a *app) inspector(queue string) adapters.Inspector {
	backend, err := a.manager.Resolve(queue)
	must(a, err)
	return adapters.Inspect(backend.Driver)
}

func (a *app) change(queue string, action adapters.Action, id string) {
	a.Helper()
	must(a, batch.First(a.inspector(queue).Change(a.ctx, adapters.Change{Action: action}, []string{id})))
}

func (a *app) eventually(what string, holds func() bool) {
	a.Helper()
	for !holds() {
		if !backoff.Sleep(a.ctx, 20*time.Millisecond) {
			a.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (a *app) awaitBuried(queue string, want int64) {
	a.Helper()
	a.eventually(fmt.Sprint(want, " buried tasks"), func() bool {
		stats, err := a.inspector(queue).Stats(a.ctx)
		return err == nil && stats.Counts[adapters.Failed] == want
	})
}

func TestOnRealBrokers(t *testing.T) {
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x", "AWS_EC2_METADATA_DISABLED": "true"} {
		t.Setenv(name, value)
	}
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := deploy(t)
			for name, test := range map[string]func(*app){"tree": treeIsMendedAndJoined, "plain": plainTaskIsCancelledAndRetried, "unique": keyIsFreed} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					test(newApp(t, config))
				})
			}
		})
	}
}

func treeIsMendedAndJoined(a *app) {
	var mended atomic.Bool
	alerts, sums := make(chan int, 10), make(chan int, 10)
	a.work(map[string]slmq.JobFunc[int]{
		"split": func(ctx context.Context, count int) (err error) {
			for n := range count {
				err = errors.Join(err, slmq.Current(ctx).AddChildren(ctx, slmq.NewTask("square", n, slmq.InQueue("parts"))))
			}
			return err
		},
		"square": func(ctx context.Context, n int) error {
			if n == 3 && !mended.Load() {
				return slmq.Bury(errors.New("unlucky"))
			}
			return slmq.Current(ctx).SetResult(n * n)
		},
		"alert": func(context.Context, int) error { alerts <- 1; return nil },
		"join": func(ctx context.Context, sum int) error {
			tree, err := slmq.Current(ctx).Tree(ctx)
			for _, task := range tree {
				n, _ := strconv.Atoi(string(task.Result))
				sum += n
			}
			sums <- sum
			return err
		},
	}, "wholes", "parts")

	id := a.push("wholes", slmq.NewTask("split", 6, slmq.OnFinished(slmq.NewTask("join", 0)), slmq.OnFailed(slmq.NewTask("alert", 0))))
	equal(a, "error", a.wait("wholes", id, slmq.ErrTaskFailed).Error, "descendant "+id+".6 failed: unlucky")
	a.awaitBuried("parts", 1)
	mended.Store(true)
	a.change("wholes", adapters.Retry, id)
	equal(a, "progress", a.wait("wholes", id, nil).Progress, 1)
	a.eventually("the follow-ups", func() bool { return len(sums) > 0 && len(alerts) > 0 })
	equal(a, "sum", <-sums, 0+1+4+9+16+25)
	a.awaitBuried("parts", 0)
	equal(a, "follow-ups", len(alerts)+len(sums), 1)
}

func plainTaskIsCancelledAndRetried(a *app) {
	var runs atomic.Int32
	a.work(map[string]slmq.JobFunc[int]{"slow": func(ctx context.Context, n int) error {
		if runs.Add(1) > 1 {
			return slmq.Current(ctx).SetResult(n)
		}
		err := slmq.Current(ctx).SetProgress(0.5)
		<-ctx.Done()
		return errors.Join(err, ctx.Err())
	}}, "plain")

	id := a.push("plain", slmq.NewTask("slow", 7))
	a.eventually("progress", func() bool {
		info, err := a.manager.Pusher().Queue("plain").Status(a.ctx, id)
		return err == nil && info.Status == slmq.StatusRunning && info.Progress == 0.5
	})
	a.change("plain", adapters.Cancel, id)
	equal(a, "error", a.wait("plain", id, slmq.ErrTaskFailed).Error, "cancelled")
	a.awaitBuried("plain", 1)
	a.change("plain", adapters.Retry, id)
	equal(a, "result", string(a.wait("plain", id, nil).Result), "7")
	equal(a, "runs", runs.Load(), 2)
}

func keyIsFreed(a *app) {
	task := slmq.NewTask("once", 0, slmq.Unique("key"))
	cancelled := a.push("unique", task)
	holder, err := a.manager.Pusher().Queue("unique").PushTask(a.ctx, task)
	is(a, err, slmq.ErrDuplicate)
	equal(a, "the id of a duplicate", holder, cancelled)
	a.change("unique", adapters.Cancel, cancelled)

	purged := a.push("unique", task)
	if err := a.inspector("unique").Purge(a.ctx); errors.Is(err, errors.ErrUnsupported) {
		a.change("unique", adapters.Delete, purged)
	} else {
		must(a, err)
	}

	buried := a.push("unique", task)
	a.work(map[string]slmq.JobFunc[int]{"once": func(ctx context.Context, _ int) error {
		if id := slmq.Current(ctx).ID(); id == cancelled || id == purged {
			a.Errorf("%s ran", id)
		} else if id == buried {
			return slmq.Bury(errors.New("boom"))
		}
		return nil
	}}, "unique")
	a.wait("unique", buried, slmq.ErrTaskFailed)
	a.wait("unique", a.push("unique", task), nil)
}

// BenchmarkTree pushes one tree and waits for it, with two workers.
func BenchmarkTree(b *testing.B) {
	for _, broker := range []string{"sqlite", "redis", "beanstalkd"} {
		for _, size := range []int{10_000, 100_000} {
			leaf := slmq.NewTask("idle", 0)
			link := leaf
			for range size/100 - 2 {
				link = leaf.With(slmq.Children(link))
			}
			for shape, children := range map[string][]slmq.Task{"wide": slices.Repeat([]slmq.Task{leaf}, size-1), "deep": slices.Repeat([]slmq.Task{link}, 100)} {
				b.Run(fmt.Sprintf("%s/%s/%d", broker, shape, size), func(b *testing.B) {
					config := deployments[broker](b)
					var a *app
					for range 2 {
						a = newApp(b, config)
						a.work(map[string]slmq.JobFunc[int]{"idle": func(context.Context, int) error { return nil }}, "trees")
					}
					for b.Loop() {
						a.wait("trees", a.push("trees", leaf.With(slmq.Children(children...))), nil)
					}
				})
			}
		}
	}
}
