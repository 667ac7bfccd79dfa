package inspect_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func openClaimer(tb testing.TB, config queuemanager.Config, queue string) *claimer {
	c := newClaimer(tb, tb, config, queue)
	tb.Cleanup(func() { expect.NoError(tb, c.manager.Close()) })
	return c
}

func repeated(n int, options ...slmq.Option) []slmq.Task {
	return slices.Repeat([]slmq.Task{slmq.NewTask("job", nil, options...)}, n)
}

// ofKeys returns a task for each of n keys.
func ofKeys(n int, options ...slmq.Option) (tasks []slmq.Task) {
	for i := range n {
		tasks = append(tasks, slmq.NewTask("job", nil, slmq.Key("tenant-"+strconv.Itoa(i))).With(options...))
	}
	return tasks
}

// claimAll starts n tasks, and claims until the others are held back.
func (c *claimer) claimAll(n int) (started []*adapters.Delivery) {
	expect.Eventually(c.t, strconv.Itoa(n)+" tasks to start", func() bool {
		started = append(started, c.exchange(nil, 1000, time.Hour)...)
		return len(started) >= n
	})
	return append(started, c.exchange(nil, 1000, time.Hour)...)
}

func TestBacklogKnowsTheLimitsOfWorkersThatHaveStopped(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		ready := func() int64 {
			backlog, err := q.Backlog(t.Context())
			expect.NoError(t, err)
			expect.Equal(t, "the backlog's total", backlog.Total(), int64(count(t, q, adapters.Waiting)))
			return backlog.Ready
		}
		// work runs a worker of a profile that no task has, until its limits show.
		work := func(job string, want int64, options ...slmq.Option) {
			backend, err := r.Resolve("q")
			expect.NoError(t, err)
			idle := *backend
			idle.Profiles = []string{"idle"}
			worker, err := slmq.NewWorker(slmq.WorkerConfig{
				Pusher: slmq.NewPusher(slmq.PusherConfig{Queues: oneBackend{&idle}}), Queues: []string{"q"},
				Jobs: []slmq.Handler{slmq.Handle(slmq.Define[int](job, options...), slmq.JobFunc[int](func(context.Context, int) error { return nil }))},
			})
			expect.NoError(t, err)
			expect.NoError(t, worker.Start(t.Context()))
			expect.Eventually(t, "the worker's limits to show", func() bool { return ready() == want })
			expect.NoError(t, worker.Shutdown(t.Context()))
			expect.Equal(t, "the ready tasks once the worker of "+job+" has stopped", ready(), want)
		}

		r.Push("q", 10)
		_, err := r.Pusher().Queue("q").PushTasks(t.Context(), slices.Repeat([]slmq.Task{slmq.NewTask("other", 0)}, 5)...)
		expect.NoError(t, err)
		expect.Equal(t, "the ready tasks before any worker", ready(), 15)
		work("job", 3+5, slmq.Limit{Running: 3})
		work("other", 3+1, slmq.Limit{Running: 1})
		work("job", 10+1)
	})
}

type oneBackend struct{ *slmq.Backend }

func (b oneBackend) Resolve(string) (*slmq.Backend, error) { return b.Backend, nil }

func TestBacklogOfALongQueue(t *testing.T) {
	onEveryTable(t, func(t *testing.T, url string) {
		perKey := queuemanager.QueueConfig{Fair: new(true), Limit: &queuemanager.LimitConfig{Running: 1, Per: "key"}}
		c := openClaimer(t, queuemanager.Config{URL: url, Defaults: perKey}, "q")
		const tenants = 300 // with so many lanes, a long one is not counted to its end
		c.push(repeated(10_500, slmq.Key("acme"))...)
		c.push(slices.Concat(repeated(1000, slmq.Key("initech")), ofKeys(tenants), ofKeys(tenants))...)
		const total = 10_500 + 1000 + 2*tenants
		expect.Equal(t, "the backlog of a line that no worker has sorted", c.backlog(), inspect.Backlog{Ready: 1, Limited: 4999, Unknown: total - 5000})

		started := c.claimAll(tenants + 2)
		const held = total - tenants - 2
		expect.Equal(t, "the backlog once every key runs a task", c.backlog(), inspect.Backlog{Limited: held})
		c.exchange([]adapters.Settle{{Delivery: started[len(started)-1], Verb: adapters.Done}}, 0, time.Hour)
		c.push(repeated(2, slmq.Key("new"))...)
		expect.Equal(t, "the backlog once a limit has freed, and a key is new", c.backlog(), inspect.Backlog{Ready: 2, Limited: held})

		expect.NoError(t, c.PauseKey(t.Context(), "new", time.Hour))
		expect.Equal(t, "the backlog with a paused key", c.backlog(), inspect.Backlog{Ready: 1, Limited: held - 1, Paused: 2})

		quick, exact := c.keys(inspect.KeysQuery{Limit: 2}), c.keys(inspect.KeysQuery{Limit: 2, Exact: true})
		expect.Equal(t, "whether the quick and the exact report are samples", []bool{quick.Sampled, exact.Sampled}, []bool{true, false})
		expect.Equal(t, "the exact counts", exact.Format(exact.Keys[0]), inspect.KeyCounts{
			Total: "10,499", Ready: "0", Limited: "10,499", Paused: "0", InGroup: "0", Blocked: "0", Delayed: "0", Running: "1",
		})
		expect.Equal(t, "the keys that are left out", exact.MoreKeys, tenants+1)
		for i, key := range quick.Keys {
			want := exact.Keys[i]
			if key.Name != want.Name || !key.Estimated || key.Running != want.Running || max(key.Total()-want.Total(), want.Total()-key.Total()) > want.Total()/4 {
				t.Errorf("the estimate is %+v, and the exact backlog %+v", key, want)
			}
		}
		counts := quick.Format(quick.Keys[0])
		expect.Equal(t, "an estimate, an unknown count and one known to be zero", []string{counts.Total[:1], counts.Paused, counts.Delayed}, []string{"~", "?", "0"})
	})
}

func TestBacklogCountsManyTasksThatHaveFallenDue(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		const many = 20_100 // more than Postgres counts one by one
		var want inspect.Backlog
		add := func(due, later int, options ...slmq.Option) {
			r.Push("q", due, append(options, slmq.Delay(time.Millisecond))...)
			r.Push("q", later, append(options, slmq.Delay(time.Hour))...)
			want.Ready, want.Delayed = want.Ready+int64(due), want.Delayed+int64(later)
			time.Sleep(2 * time.Millisecond)
			got, err := q.Backlog(t.Context())
			expect.NoError(t, err)
			expect.Equal(t, "the backlog", got, want)
		}

		// A task that fails through its child is in no part.
		parent := r.Push("q", 1, slmq.Delay(time.Millisecond), slmq.Children(slmq.NewTask("child", nil)))[0]
		children, err := q.Children(t.Context(), parent, "")
		expect.NoError(t, err)
		expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: adapters.Cancel}, children.Tasks[0].ID)...)

		add(many, 3)
		add(1, many)
		add(2, 4, slmq.Profile("large"))
	})
}

func TestKeysOfAQueueThatIsASmallPartOfItsStore(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: "redis://" + testserver.Redis(t).Addr}
	c := openClaimer(t, config, "q")
	c.push(repeated(12_000)...)
	for range 12 {
		var settles []adapters.Settle
		for _, d := range c.exchange(nil, 1000, time.Hour) {
			settles = append(settles, adapters.Settle{Delivery: d, Verb: adapters.Bury, Error: "no"})
		}
		c.exchange(settles, 0, time.Hour)
	}
	c.push(slices.Concat(repeated(2, slmq.Key("acme"), slmq.Delay(time.Hour)), repeated(1, slmq.Key("acme")))...)
	report := c.keys(inspect.KeysQuery{})
	expect.Equal(t, "the backlog behind many failed tasks", report.Keys[0].Backlog, inspect.Backlog{Ready: 1, Delayed: 2})
	expect.Equal(t, "whether that is partial", report.Partial, false)
}

func TestBacklogOnOtherBrokers(t *testing.T) {
	t.Parallel()
	testserver.IsolateAWS()
	sqsURL := "sqs://us-east-1?create=true&endpoint=http://" + testserver.Moto(t).Addr
	whole, perKey := &queuemanager.LimitConfig{Running: 2}, &queuemanager.LimitConfig{Running: 2, Per: "key"}
	for broker, url := range map[string]string{"beanstalkd": "beanstalk://" + testserver.Beanstalkd(t).Addr, "SQS": sqsURL} {
		for name, c := range map[string]struct {
			queuemanager.QueueConfig
			want inspect.Backlog
		}{
			"bare":    {want: inspect.Backlog{Ready: 5, Delayed: 1}},
			"stored":  {queuemanager.QueueConfig{Store: rig.SQLite(t)}, inspect.Backlog{Ready: 6, Delayed: 1, InGroup: 2}},
			"whole":   {queuemanager.QueueConfig{Store: rig.SQLite(t), Limit: whole}, inspect.Backlog{Ready: 2, Limited: 4, Delayed: 1, InGroup: 2}},
			"per-key": {queuemanager.QueueConfig{Store: rig.SQLite(t), Limit: perKey}, inspect.Backlog{Ready: 1, Unknown: 5, Delayed: 1, InGroup: 2}},
		} {
			t.Run(broker+"/"+name, func(t *testing.T) {
				q := openClaimer(t, queuemanager.Config{URL: url, Defaults: c.QueueConfig}, name)
				q.push(append(repeated(5, slmq.Key("acme")), repeated(1, slmq.Delay(10*time.Minute))...)...)
				if c.Store != "" {
					q.push(repeated(3, slmq.Group("g"))...)
				}
				expect.Equal(t, "the backlog", q.backlog(), c.want)
				if c.Limit == perKey { // a worker moves them into the store, where their keys show
					expect.Eventually(t, "the tasks to move", func() bool {
						q.exchange(nil, 10, time.Hour)
						return q.backlog() == inspect.Backlog{Limited: 3, Delayed: 1, InGroup: 2}
					})
				}
			})
		}
	}

	t.Run("FIFO", func(t *testing.T) {
		q := openClaimer(t, queuemanager.Config{URL: sqsURL}, "ordered.fifo")
		q.push(repeated(3, slmq.Group("g"))...)
		expect.Equal(t, "the backlog", q.backlog(), inspect.Backlog{Ready: 1, Unknown: 2})
		_, err := q.Keys(t.Context(), inspect.KeysQuery{})
		expect.ErrorIs(t, err, errors.ErrUnsupported)
	})
}

func TestBacklogBesideAStoreThatIsUnusedOrDown(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr}
	openClaimer(t, config, "q").push(repeated(5)...)

	config.Store, config.Defaults.Limit = rig.SQLite(t), &queuemanager.LimitConfig{Running: 2}
	manager, err := queuemanager.New(config, queuemanager.Options{Inspecting: true, Adapters: []adapters.Adapter{beanstalk.Adapter{}, sqlite.Adapter{}}})
	expect.NoError(t, err)
	defer manager.Close()
	q, err := inspect.New(manager).Queue("q")
	expect.NoError(t, err)
	backlog, err := q.Backlog(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "the backlog before the store exists", backlog, inspect.Backlog{Ready: 2, Limited: 3})

	store := testserver.Redis(t)
	config.Store = "redis://" + store.Addr
	down := openClaimer(t, config, "q")
	store.Kill()
	_, err = down.Backlog(t.Context())
	expect.ErrorIs(t, err, adapters.ErrUnreachable)
	_, err = down.Keys(t.Context(), inspect.KeysQuery{})
	expect.ErrorIs(t, err, adapters.ErrUnreachable)
}
