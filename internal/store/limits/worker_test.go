package limits_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// testTimeout is how long a test waits for what must happen.
const testTimeout = time.Minute

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	m.Run()
}

// newProcess returns a manager that shares nothing with another but the servers.
func newProcess(t *testing.T, config queuemanager.Config) *rig.Rig {
	others := []adapters.Adapter{redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}
	return rig.New(t, config, queuemanager.Options{Adapters: others})
}

func durableRedis(t *testing.T) string {
	return "redis://" + testserver.Redis(t, "--appendonly", "yes").Addr
}

func postgresURL(t *testing.T) string {
	return testserver.PostgresURL(testserver.Postgres(t, testserver.ManyConnections).Addr)
}

// eachServer runs a test on every kind of broker.
func eachServer(t *testing.T, test func(*testing.T, queuemanager.Config)) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) queuemanager.Config{
		"SQLite": func(t *testing.T) queuemanager.Config { return queuemanager.Config{URL: rig.SQLite(t)} },
		"Redis":  func(t *testing.T) queuemanager.Config { return queuemanager.Config{URL: durableRedis(t)} },
		"Cluster": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{URL: "redis://" + testserver.RedisCluster(t)[0].Addr + "?cluster=true"}
		},
		"Postgres": func(t *testing.T) queuemanager.Config { return queuemanager.Config{URL: postgresURL(t)} },
		"beanstalkd and Postgres": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: postgresURL(t)}
		},
		"beanstalkd with a spool": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{
				URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: durableRedis(t),
				Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)},
			}
		},
		"SQS": func(t *testing.T) queuemanager.Config {
			return queuemanager.Config{URL: "sqs://eu-west-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr, Store: rig.SQLite(t)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

func TestWorkersKeepLimits(t *testing.T) {
	runIfChild(t)
	eachServer(t, func(t *testing.T, config queuemanager.Config) {
		var all sync.WaitGroup // they mostly wait, so the number of processors is no bound for them
		for name, test := range map[string]func(*site){
			"BusyFleet": runsEveryTaskOnceAndWithinTheLimit, "Trees": runsTreesWithinTheLimit,
			"FasterRate": func(s *site) { followsARestart(s, &queuemanager.LimitConfig{Rate: "5/s"}) },
			"NoLimit":    func(s *site) { followsARestart(s, nil) },
			"Cancelled":  freesTheSlotOfACancelledJob, "Killed": givesBackTheSlotsOfKilledWorkers,
		} {
			all.Go(func() { t.Run(name, func(t *testing.T) { test(&site{t, config, name}) }) })
		}
		all.Wait()
	})
}

// site is a job and a queue of one name, on servers that others use too.
type site struct {
	*testing.T
	config queuemanager.Config
	name   string
}

func (s *site) process(limit *queuemanager.LimitConfig) *rig.Rig {
	if s.config.Jobs = nil; limit != nil {
		s.config.Jobs = map[string]queuemanager.JobConfig{s.name: {Limit: limit}}
	}
	return newProcess(s.T, s.config)
}

func (s *site) job(execute slmq.JobFunc[int]) slmq.Handler {
	return slmq.Handle(slmq.Define[int](s.name), execute)
}

func (s *site) push(r *rig.Rig, queue string, n int, options ...slmq.Option) []string {
	tasks := make([]slmq.Task, n)
	for i := range tasks {
		tasks[i] = slmq.NewTask(s.name, i, options...)
	}
	ids, err := r.Pusher().Queue(queue).PushTasks(s.Context(), tasks...)
	expect.NoError(s.T, err)
	return ids
}

// awaitCounts waits until a queue has so many tasks of each of some statuses.
func awaitCounts(t *testing.T, r *rig.Rig, queue string, want adapters.Counts) {
	t.Helper()
	expect.Eventually(t, fmt.Sprint("the counts are ", want), func() bool {
		stats, err := adapters.Inspect(r.Driver(queue)).Stats(t.Context())
		expect.NoError(t, err)
		for status, n := range want {
			if stats.Counts[status] != n {
				return false
			}
		}
		return true
	})
}

// gauge is a job that checks how many of its tasks run at once.
type gauge struct {
	t        *testing.T
	most     int64
	now, ran atomic.Int64
}

func (g *gauge) run(context.Context, int) error {
	if n := g.now.Add(1); n > g.most {
		g.t.Errorf("%d tasks run at once", n)
	}
	time.Sleep(2 * time.Millisecond) // the work
	g.now.Add(-1)
	g.ran.Add(1)
	return nil
}

func runsEveryTaskOnceAndWithinTheLimit(s *site) {
	const each = 15
	limit, queues := &queuemanager.LimitConfig{Running: 2, Per: "key"}, []string{s.name, s.name + "2"}
	r, tenants := s.process(limit), []*gauge{{t: s.T, most: 2}, {t: s.T, most: 2}}
	for _, queue := range queues {
		for tenant := range tenants {
			for range each {
				_, err := r.Pusher().Queue(queue).PushTask(s.Context(), slmq.NewTask(s.name, tenant, slmq.Key(fmt.Sprint(tenant))))
				expect.NoError(s.T, err)
			}
		}
	}
	for i := range 4 {
		s.process(limit).Start(s.job(func(ctx context.Context, tenant int) error { return tenants[tenant].run(ctx, 0) }), queues[i%2])
	}
	for _, queue := range queues {
		awaitCounts(s.T, r, queue, adapters.Counts{adapters.Waiting: 0, adapters.Running: 0, adapters.Finished: 2 * each})
	}
	for _, tenant := range tenants {
		if ran := tenant.ran.Load(); ran != 2*each {
			s.Errorf("a tenant's %d tasks ran %d times", 2*each, ran)
		}
	}
}

func runsTreesWithinTheLimit(s *site) {
	limit, g := &queuemanager.LimitConfig{Running: 1}, &gauge{t: s.T, most: 1}
	r, leaf := s.process(limit), slmq.NewTask(s.name, 0)
	roots := s.push(r, s.name, 3, slmq.Children(leaf, leaf.With(slmq.Children(leaf, leaf))), slmq.OnFinished(leaf))
	s.push(r, s.name, 4)
	for range 2 {
		s.process(limit).Start(s.job(g.run), s.name)
	}
	for _, id := range roots {
		ctx, cancel := context.WithTimeout(s.Context(), testTimeout)
		_, err := r.Pusher().Queue(s.name).Wait(ctx, id)
		cancel()
		expect.NoError(s.T, err)
	}
	expect.Eventually(s.T, "all have run once", func() bool { return g.ran.Load() == 3*6+4 })
}

func followsARestart(s *site, limit *queuemanager.LimitConfig) {
	r, g := s.process(&queuemanager.LimitConfig{Rate: "5/h"}), &gauge{t: s.T, most: 10}
	s.push(r, s.name, 12)
	worker := r.Start(s.job(g.run), s.name)
	awaitCounts(s.T, r, s.name, adapters.Counts{adapters.Waiting: 7, adapters.Running: 0, adapters.Finished: 5})
	expect.NoError(s.T, worker.Shutdown(s.Context()))

	s.process(limit).Start(s.job(g.run), s.name)
	awaitCounts(s.T, r, s.name, adapters.Counts{adapters.Waiting: 0, adapters.Finished: 12})
}

// The lease outlasts the test, so only the cancellation can free the slot.
func freesTheSlotOfACancelledJob(s *site) {
	s.config.Defaults.Lease = 10 * time.Minute
	r := s.process(&queuemanager.LimitConfig{Running: 1})
	first := s.push(r, s.name, 1)
	var firstRun atomic.Pointer[context.Context]
	r.Start(s.job(func(ctx context.Context, _ int) error {
		if firstRun.CompareAndSwap(nil, &ctx) {
			<-ctx.Done()
		} else if (*firstRun.Load()).Err() == nil {
			s.Error("the next job starts before the first is cancelled")
		}
		return ctx.Err()
	}), s.name)
	expect.Eventually(s.T, "the first job starts", func() bool { return firstRun.Load() != nil })
	s.push(r, s.name, 1)
	cancel := adapters.Change{Action: adapters.Cancel}
	expect.NoError(s.T, errors.Join(adapters.Inspect(r.Driver(s.name)).Change(s.Context(), cancel, first)...))
	awaitCounts(s.T, r, s.name, adapters.Counts{adapters.Failed: 1, adapters.Finished: 1})
}

var nothing = rig.Job(func(context.Context, int) error { return nil })

var limited = map[string]queuemanager.JobConfig{"job": {Limit: &queuemanager.LimitConfig{Running: 1}}}

// refusal returns why a worker of the queue "q" does not run, or nil once it has run a task.
func refusal(t *testing.T, r *rig.Rig) error {
	ctx, stop := context.WithTimeout(t.Context(), testTimeout)
	defer stop()
	worker, err := r.Worker([]slmq.Handler{rig.Job(func(context.Context, int) error { stop(); return nil })}, "q")
	if err != nil {
		return err
	}
	r.Push("q", 1)
	return worker.Run(ctx)
}

func wantRefusal(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error that says %q", err, says)
	}
}

func TestALimitNeedsAStoreAndAnUnorderedQueue(t *testing.T) {
	t.Parallel()
	wantRefusal(t, refusal(t, newProcess(t, queuemanager.Config{Jobs: limited})), `set "store"`)
	fifo := queuemanager.Config{
		URL: "sqs://eu-west-1?endpoint=http://127.0.0.1:" + testserver.FreePort(t), Store: rig.SQLite(t), Jobs: limited,
		Queues: map[string]queuemanager.QueueConfig{"q": {Name: "q.fifo"}},
	}
	_, err := newProcess(t, fifo).Worker([]slmq.Handler{nothing}, "q")
	wantRefusal(t, err, "ordered queue")
}

func TestTasksAreNotMovedIntoAStoreThatKeepsNothingOnDisk(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{
		URL: "beanstalk://" + testserver.Beanstalkd(t, "-b", ".").Addr, Store: "redis://" + testserver.Redis(t).Addr, Jobs: limited,
	}
	wantRefusal(t, refusal(t, newProcess(t, config)), `"appendonly yes"`)
	awaitCounts(t, newProcess(t, queuemanager.Config{URL: config.URL}), "q", adapters.Counts{adapters.Waiting: 1})

	// Without a limit the tasks stay in the broker, and a warning will do.
	config.Jobs = nil
	r := newProcess(t, config)
	expect.NoError(t, refusal(t, r))
	if r.Logs.FilterMessageSnippet("store: Redis keeps nothing on disk").Len() != 1 {
		t.Errorf("the log has no warning of the store: %v", r.Logs.All())
	}
}

func TestAVolatileStoreWillDoForABrokerThatIsNoSafer(t *testing.T) {
	t.Parallel()
	volatile := func() string { return "redis://" + testserver.Redis(t).Addr }
	for _, store := range []string{"", volatile()} {
		expect.NoError(t, refusal(t, newProcess(t, queuemanager.Config{URL: volatile(), Store: store, Jobs: limited})))
	}
}

func TestAStoreGetsTheChecksOfAQueue(t *testing.T) {
	t.Parallel()
	evicting := testserver.Redis(t, "--appendonly", "yes", "--maxmemory-policy", "allkeys-lru")
	config := queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: "redis://" + evicting.Addr}
	err := refusal(t, newProcess(t, config))
	wantRefusal(t, err, "store: ")
	wantRefusal(t, err, `set "maxmemory-policy noeviction"`)
}

func TestOfflineRefusesOnlyTheJobsThatHaveALimit(t *testing.T) {
	t.Parallel()
	r, free := newProcess(t, queuemanager.Config{URL: "offline:", Jobs: limited}), slmq.Define[int]("free")
	r.RunOffline([]slmq.Handler{nothing, slmq.Handle(free, slmq.JobFunc[int](func(context.Context, int) error { return nil }))})
	if _, err := r.Pusher().Queue("q").PushTask(t.Context(), slmq.NewTask("job", 1)); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v, want ErrUnsupported", err)
	}
	_, err := r.Pusher().Queue("q").PushTask(t.Context(), free.Task(1))
	expect.NoError(t, err)
}
