package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/support/listing"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func sqliteURL(t testing.TB) string { return "sqlite:" + filepath.Join(t.TempDir(), "slmq.db") }
func redisURL(t testing.TB) string  { return "redis://" + testserver.Redis(t).Addr }

func postgresURL(t testing.TB) string {
	return testserver.PostgresURL(testserver.Postgres(t, testserver.ManyConnections).Addr)
}

func beanstalkURL(t testing.TB) string { return "beanstalk://" + testserver.Beanstalkd(t).Addr }

func sqsURL(t testing.TB) string {
	return "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr
}

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	m.Run()
}

var deployments = map[string]func(testing.TB) queuemanager.Config{
	"sqlite": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: sqliteURL(t), Store: redisURL(t)}
	},
	"beanstalkd": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: beanstalkURL(t), Store: redisURL(t)}
	},
	"beanstalkd and Postgres": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: beanstalkURL(t), Store: postgresURL(t)}
	},
	"slmqueue and Postgres": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: beanstalkURL(t), Store: postgresURL(t), Defaults: queuemanager.QueueConfig{Format: "slmqueue"}}
	},
	"slmqueue": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: beanstalkURL(t), Store: redisURL(t), Defaults: queuemanager.QueueConfig{Format: "slmqueue"}}
	},
	"sqs": func(t testing.TB) queuemanager.Config {
		return queuemanager.Config{URL: sqsURL(t), Store: sqliteURL(t)}
	},
	"fifo": func(t testing.TB) queuemanager.Config {
		queues := map[string]queuemanager.QueueConfig{}
		for _, name := range []string{"wholes", "parts", "plain", "unique", "ordered", "graph", "steps", "skip"} {
			queues[name] = queuemanager.QueueConfig{Name: name + ".fifo"}
		}
		return queuemanager.Config{URL: sqsURL(t), Store: sqliteURL(t), Queues: queues}
	},
}

// app is an application that uses slmq as its users do.
type app struct {
	testing.TB
	ctx     context.Context
	manager *queuemanager.Manager
}

func newApp(t testing.TB, config queuemanager.Config) *app {
	return newAppWith(t, config, queuemanager.Options{})
}

func newAppWith(t testing.TB, config queuemanager.Config, options queuemanager.Options) *app {
	options.Adapters = []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}
	options.Formats = []queuemanager.FormatPlugin{slmqueue.Plugin()}
	manager, err := queuemanager.New(config, options)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = manager.Close() })
	ctx, cancel := context.WithTimeout(context.Background(), 40*time.Second)
	t.Cleanup(cancel)
	return &app{t, ctx, manager}
}

func (a *app) work(jobs map[string]slmq.JobFunc[int], queues ...string) {
	var handlers []slmq.Handler
	for name, job := range jobs {
		handlers = append(handlers, slmq.Handle(slmq.Define[int](name), job))
	}
	worker, err := a.manager.Worker(handlers, queues...)
	expect.NoError(a, err)
	expect.NoError(a, worker.Start(a.ctx))
	a.Cleanup(func() { expect.NoError(a, worker.Shutdown(a.ctx)) })
}

func (a *app) push(queue string, task slmq.Task) string {
	a.Helper()
	id, err := a.manager.Pusher().Queue(queue).PushTask(a.ctx, task)
	expect.NoError(a, err)
	return id
}

func (a *app) wait(queue, id string, want error) slmq.TaskInfo {
	a.Helper()
	info, err := a.manager.Pusher().Queue(queue).Wait(a.ctx, id)
	expect.ErrorIs(a, err, want)
	return info
}

func (a *app) inspector(queue string) adapters.Inspector {
	backend, err := a.manager.Resolve(queue)
	expect.NoError(a, err)
	return adapters.Inspect(backend.Driver)
}

func (a *app) change(queue string, action adapters.Action, id string) {
	a.Helper()
	expect.NoError(a, batch.First(a.inspector(queue).Change(a.ctx, adapters.Change{Action: action}, []string{id})))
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
	t.Parallel()
	for name, deploy := range deployments {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := deploy(t)
			tests := map[string]func(*app){"tree": treeIsMendedAndJoined, "plain": plainTaskIsCancelledAndRetried, "unique": keyIsFreed}
			tests["graph"], tests["skip"] = graphIsSkippedAndJoined, plainTaskIsSkipped
			if name == "fifo" {
				tests["order"] = childrenRunInOrder
			}
			for name, test := range tests {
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
	expect.Equal(a, "error", a.wait("wholes", id, slmq.ErrTaskFailed).Error, "descendant "+id+".6 failed: unlucky")
	a.awaitBuried("parts", 1)
	mended.Store(true)
	a.change("wholes", adapters.Retry, id)
	expect.Equal(a, "progress", a.wait("wholes", id, nil).Progress, 1)
	a.eventually("the follow-ups", func() bool { return len(sums) > 0 && len(alerts) > 0 })
	expect.Equal(a, "sum", <-sums, 0+1+4+9+16+25)
	a.awaitBuried("parts", 0)
	expect.Equal(a, "follow-ups", len(alerts)+len(sums), 1)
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
	expect.Equal(a, "error", a.wait("plain", id, slmq.ErrTaskFailed).Error, "cancelled")
	a.awaitBuried("plain", 1)
	a.change("plain", adapters.Retry, id)
	expect.Equal(a, "result", string(a.wait("plain", id, nil).Result), "7")
	expect.Equal(a, "runs", runs.Load(), 2)
}

func keyIsFreed(a *app) {
	task := slmq.NewTask("once", 0, slmq.Unique("key"))
	cancelled := a.push("unique", task)
	holder, err := a.manager.Pusher().Queue("unique").PushTask(a.ctx, task)
	expect.ErrorIs(a, err, slmq.ErrDuplicate)
	expect.Equal(a, "the id of a duplicate", holder, cancelled)
	a.change("unique", adapters.Cancel, cancelled)

	purged := a.push("unique", task)
	if err := a.inspector("unique").Purge(a.ctx); errors.Is(err, errors.ErrUnsupported) {
		a.change("unique", adapters.Delete, purged)
	} else {
		expect.NoError(a, err)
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

func childrenRunInOrder(a *app) {
	ran := make(chan int, 5)
	a.work(map[string]slmq.JobFunc[int]{"step": func(_ context.Context, n int) error { ran <- n; return nil }}, "ordered")
	var steps []slmq.Task
	for n := 1; n < cap(ran); n++ {
		steps = append(steps, slmq.NewTask("step", n, slmq.Group("g")))
	}
	a.wait("ordered", a.push("ordered", slmq.NewTask("step", 0, slmq.Group("g"), slmq.Children(steps...))), nil)
	for n := range cap(ran) {
		expect.Equal(a, "the next step", <-ran, n)
	}
}

func TestTaskThatIsRemovedWhileAnotherProcessLooksAtItStaysRemoved(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: sqsURL(t), Store: sqliteURL(t)}
	a, other := newApp(t, config), newApp(t, config)
	a.work(map[string]slmq.JobFunc[int]{"job": func(context.Context, int) error { return slmq.Bury(errors.New("boom")) }}, "q")
	deleted, skipped, kept := a.push("q", slmq.NewTask("job", 1)), a.push("q", slmq.NewTask("job", 2)), a.push("q", slmq.NewTask("job", 3))
	a.awaitBuried("q", 3)

	failed := adapters.Query{Status: adapters.Failed, Limit: 10}
	looking, session := listing.Begin(a.ctx)
	_, err := other.inspector("q").List(looking, failed)
	expect.NoError(t, err)
	a.change("q", adapters.Delete, deleted)
	a.change("q", adapters.Skip, skipped)
	session.End()

	page, err := a.inspector("q").List(a.ctx, failed)
	expect.NoError(t, err)
	expect.Equal(t, "the number of failed tasks", len(page.Tasks), 1)
	expect.Equal(t, "the failed task", page.Tasks[0].ID, kept)
	a.awaitBuried("q", 1)
}

func TestChildThatWaitsIsEditedOnBeanstalkd(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"", "slmqueue"} {
		config := queuemanager.Config{URL: beanstalkURL(t), Store: sqliteURL(t), Defaults: queuemanager.QueueConfig{Format: format}}
		a := newApp(t, config)
		root := a.push("plain", slmq.NewTask("job", 0, slmq.Children(slmq.NewTask("job", 1, slmq.Delay(time.Hour)))))
		edit := adapters.Change{Action: adapters.Edit, Priority: new(int32(7)), Delay: new(time.Duration(0))}
		expect.NoError(t, batch.First(a.inspector("plain").Change(a.ctx, edit, []string{root + ".1"})))
		a.work(map[string]slmq.JobFunc[int]{"job": func(context.Context, int) error { return nil }}, "plain")
		a.wait("plain", root, nil)
		child, err := a.inspector("plain").Find(a.ctx, root+".1")
		expect.NoError(t, err)
		expect.Equal(t, "priority", child.Priority, 7)
	}
}

func TestWorkerForwardsToAQueueThatOnlyAnotherFrameworkWorks(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{
		URL: beanstalkURL(t), Store: sqliteURL(t),
		Queues: map[string]queuemanager.QueueConfig{"go": {}, "php": {Format: "slmqueue"}},
	}
	// The parent succeeds in a process that forwards nothing, as if it had crashed then.
	crashed := newAppWith(t, config, queuemanager.Options{Inspecting: true})
	producer := newApp(t, config)
	producer.push("go", slmq.NewTask("parent", 0, slmq.Children(slmq.NewTask("child", 0, slmq.InQueue("php")))))
	expect.NoError(t, producer.manager.Close())
	backend, err := crashed.manager.Resolve("go")
	expect.NoError(t, err)
	reply, err := backend.Driver.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: lease})
	expect.NoError(t, err)
	_, err = backend.Driver.Exchange(t.Context(), []adapters.Settle{attempt.Done(reply.Deliveries[0])}, adapters.Claim{Lease: lease})
	expect.NoError(t, err)

	newApp(t, config).work(map[string]slmq.JobFunc[int]{"parent": func(context.Context, int) error { return nil }}, "go")
	config.Store = ""
	php := newApp(t, config)
	php.eventually("the child at the broker", func() bool {
		stats, err := php.inspector("php").Stats(php.ctx)
		return err == nil && stats.Counts[adapters.Waiting] == 1
	})
}

func TestQueueWithAllItsTasksInTheStoreIsListedAndCounted(t *testing.T) {
	t.Parallel()
	for _, url := range []string{beanstalkURL(t), sqsURL(t)} {
		config := queuemanager.Config{URL: url, Store: sqliteURL(t)}
		newApp(t, config).push("rows", slmq.NewTask("job", 0, slmq.Unique("key")))
		operator := newAppWith(t, config, queuemanager.Options{Inspecting: true})
		stats, err := operator.inspector("rows").Stats(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "waiting", stats.Counts[adapters.Waiting], 1)
		if strings.HasPrefix(url, "beanstalk:") { // SQS cannot list its queues
			names, err := operator.manager.Queues(t.Context())
			expect.NoError(t, err)
			expect.Equal(t, "queues", names, []string{"rows"})
		}
	}
}

func TestWorkerWithALimitLeavesPHPItsJobs(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: beanstalkURL(t), Defaults: queuemanager.QueueConfig{Format: "slmqueue"}}
	php := newApp(t, config)
	config.Store, config.Defaults.Limit = sqliteURL(t), &queuemanager.LimitConfig{Running: 5}
	a := newApp(t, config)
	php.push("q", slmq.NewTask("php", 0))
	id := a.push("q", slmq.NewTask("go", 0))
	worker, err := a.manager.Worker([]slmq.Handler{
		slmq.Handle(slmq.Define[int]("go"), slmq.JobFunc[int](func(context.Context, int) error { return nil })),
	}, "q")
	expect.NoError(t, err)
	expect.NoError(t, worker.Start(a.ctx))
	a.wait("q", id, nil)
	expect.NoError(t, worker.Shutdown(a.ctx))
	stats, err := php.inspector("q").Stats(php.ctx)
	expect.NoError(t, err)
	expect.Equal(t, "the jobs at the broker", stats.Counts[adapters.Waiting], 1)
}
