package inspect_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// tableURLs starts each kind of table.
func tableURLs() map[string]func(testing.TB) string {
	return map[string]func(testing.TB) string{
		"SQLite":   func(t testing.TB) string { return "sqlite:" + t.TempDir() + "/slmq.db" },
		"Postgres": func(t testing.TB) string { return testserver.PostgresURL(testserver.Postgres(t).Addr) },
		"Redis":    func(t testing.TB) string { return "redis://" + testserver.Redis(t).Addr },
		"Cluster":  func(t testing.TB) string { return "redis://" + testserver.RedisCluster(t)[0].Addr + "?cluster=true" },
	}
}

func onEveryTable(t *testing.T, test func(t *testing.T, url string)) {
	t.Parallel()
	for name, url := range tableURLs() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, url(t))
		})
	}
}

// claimer is a queue whose claims a test makes itself, under the configured limits.
type claimer struct {
	*inspect.Queue
	tb      testing.TB
	t       expect.T // tb, or one run of a property
	manager *queuemanager.Manager
	backend *slmq.Backend
	limits  *adapters.Limits
}

// newClaimer leaves the manager to its caller to close.
func newClaimer(tb testing.TB, t expect.T, config queuemanager.Config, queue string) *claimer {
	c := &claimer{tb: tb, t: t}
	var errs [4]error
	all := []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}}
	c.manager, errs[0] = queuemanager.New(config, queuemanager.Options{Adapters: all})
	expect.NoError(t, errs[0])
	c.backend, errs[1] = c.manager.Resolve(queue)
	c.Queue, errs[2] = inspect.New(c.manager).Queue(queue)
	expect.NoError(t, errs[:]...)
	c.limits, errs[3] = c.backend.Limits(queue)
	expect.NoError(t, errs[3])
	return c
}

func (c *claimer) push(tasks ...slmq.Task) []string {
	ids, err := c.manager.Pusher().Queue(c.Name()).PushTasks(c.tb.Context(), tasks...)
	expect.NoError(c.t, err)
	return ids
}

func (c *claimer) exchange(settles []adapters.Settle, most int, lease time.Duration) []*adapters.Delivery {
	claim := adapters.Claim{Max: most, Lease: lease, Limits: c.limits, Fair: c.backend.Fair}
	reply, err := c.backend.Driver.Exchange(c.tb.Context(), settles, claim)
	expect.NoError(c.t, append(reply.Errors, err)...)
	return reply.Deliveries
}

func (c *claimer) backlog() inspect.Backlog {
	backlog, err := c.Backlog(c.tb.Context())
	expect.NoError(c.t, err)
	return backlog
}

func (c *claimer) keys(query inspect.KeysQuery) inspect.KeyReport {
	report, err := c.Keys(c.tb.Context(), query)
	expect.NoError(c.t, err)
	return report
}

// backlogModel is what a test has done to a queue, as far as its list of tasks does not show it.
type backlogModel struct {
	*claimer
	jobs       []string
	running    []*adapters.Delivery
	lapsed     map[string]bool
	pausedKeys map[string]bool
	paused     bool
}

func TestBacklogAddsUpAndForetellsTheNextClaim(t *testing.T) {
	onEveryTable(t, func(t *testing.T, url string) {
		run := 0
		rapid.Check(t, func(rt *rapid.T) {
			run++
			limit := rapid.SampledFrom([]*queuemanager.LimitConfig{
				nil, nil, {Running: 3}, {Running: 2, Per: "key"}, {Rate: "4/h"}, {Rate: "2/h", Per: "key"},
				{Running: 2, Keys: map[string]queuemanager.LimitConfig{"a": {Running: 1}, "b": {}}},
			})
			// A job's limit counts on all queues, so each run has its own.
			m := backlogModel{jobs: []string{fmt.Sprint("limited-", run), "free"}, lapsed: map[string]bool{}, pausedKeys: map[string]bool{}}
			m.claimer = newClaimer(t, rt, queuemanager.Config{
				URL:      url,
				Defaults: queuemanager.QueueConfig{Limit: limit.Draw(rt, "queue's limit"), Fair: new(rapid.Bool().Draw(rt, "fair"))},
				Jobs:     map[string]queuemanager.JobConfig{m.jobs[0]: {Limit: limit.Draw(rt, "job's limit")}},
			}, fmt.Sprint("q", run))
			defer m.manager.Close()

			m.pushSome(rt)
			for range rapid.IntRange(0, 6).Draw(rt, "steps") {
				m.step(rt)
			}
			time.Sleep(2 * time.Millisecond) // the short delays and leases run out
			m.checkClaims(m.checkCounts())
		})
	})
}

func (m *backlogModel) pushSome(t *rapid.T) {
	var tasks []slmq.Task
	for range rapid.IntRange(1, 8).Draw(t, "tasks") {
		task := slmq.NewTask(rapid.SampledFrom(m.jobs).Draw(t, "job"), nil)
		if key := rapid.SampledFrom([]string{"a", "b", "c", ""}).Draw(t, "key"); key != "" {
			task = task.With(slmq.Key(key))
		}
		shapes := []slmq.Task{
			task, task, task.With(slmq.Delay(time.Hour)), task.With(slmq.Delay(time.Millisecond)), task.With(slmq.Priority(1)),
			task.With(slmq.Group("g")), task.With(slmq.Group("h")), task.With(slmq.Children(task, task)),
			slmq.Graph(task.With(slmq.Name("first")), task.With(slmq.After("first"))),
		}
		tasks = append(tasks, shapes[rapid.IntRange(0, len(shapes)-1).Draw(t, "shape")])
	}
	m.push(tasks...)
}

func (m *backlogModel) step(t *rapid.T) {
	ctx := m.tb.Context()
	switch rapid.SampledFrom([]string{"push", "claim", "claim", "crash", "finish", "pause key", "pause"}).Draw(t, "step") {
	case "push":
		m.pushSome(t)
	case "claim":
		for _, d := range m.exchange(nil, rapid.IntRange(1, 10).Draw(t, "most"), time.Hour) {
			m.running = append(m.running, d)
			delete(m.lapsed, d.ID)
		}
	case "crash":
		for _, d := range m.exchange(nil, 2, time.Millisecond) {
			m.lapsed[d.ID] = true
		}
	case "finish":
		if len(m.running) > 0 {
			m.exchange([]adapters.Settle{{Delivery: m.running[0], Verb: adapters.Done}}, 0, time.Hour)
			m.running = m.running[1:]
		}
	case "pause key":
		key := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "key")
		if m.backend.Fair {
			expect.NoError(t, m.PauseKey(ctx, key, time.Hour))
			m.pausedKeys[key] = true
		} else {
			expect.ErrorIs(t, m.PauseKey(ctx, key, time.Hour), errors.ErrUnsupported)
		}
	case "pause":
		if m.paused = !m.paused; m.paused {
			expect.NoError(t, m.Pause(ctx))
		} else {
			expect.NoError(t, m.Resume(ctx))
		}
	}
}

// checkCounts holds the backlog, and that of each key, to the list of tasks. It returns how many are ready.
func (m *backlogModel) checkCounts() (ready int) {
	var want inspect.Backlog // with the ready tasks among the limited
	wantByKey := map[string]inspect.Backlog{}
	for task, err := range m.All(m.tb.Context(), inspect.Filter{}, inspect.Oldest) {
		expect.NoError(m.t, err)
		ofKey := wantByKey[task.Key]
		m.count(&want, task)
		if m.count(&ofKey, task); ofKey.Total() > 0 {
			wantByKey[task.Key] = ofKey
		}
	}
	merged := func(b inspect.Backlog) inspect.Backlog {
		b.Ready, b.Limited = 0, b.Ready+b.Limited
		return b
	}
	backlog := m.backlog()
	expect.Equal(m.t, "the backlog", merged(backlog), want)

	for _, exact := range []bool{false, true} {
		report, byKey, running := m.keys(inspect.KeysQuery{Exact: exact}), map[string]inspect.Backlog{}, 0
		for _, key := range report.Keys {
			byKey[key.Name], running = merged(key.Backlog), running+int(key.Running)
		}
		maps.DeleteFunc(byKey, func(_ string, b inspect.Backlog) bool { return b.Total() == 0 })
		expect.Equal(m.t, "the backlogs of the keys", byKey, wantByKey)
		expect.Equal(m.t, "the running tasks of the keys", running, len(m.running))
		expect.Equal(m.t, "whether the report is partial", report.Partial, false)
		longestFirst := func(a, b inspect.KeyBacklog) int { return int(b.Total() - a.Total()) }
		expect.Equal(m.t, "whether the longest come first", slices.IsSortedFunc(report.Keys, longestFirst), true)
	}
	return int(backlog.Ready)
}

func (m *backlogModel) count(b *inspect.Backlog, task adapters.Task) {
	due := task.Status == adapters.Waiting || m.lapsed[task.ID]
	switch {
	case due && (m.paused || m.pausedKeys[task.Key]):
		b.Paused++
	case due:
		b.Limited++
	case task.Status != adapters.Pending:
	case task.InGroup:
		b.InGroup++
	case task.Waits > 0:
		b.Blocked++
	default:
		b.Delayed++
	}
}

// checkClaims has workers take all that they can. Under the limits of both a queue and a job, how many
// that is depends on which start first, so there only whether any does is compared.
func (m *backlogModel) checkClaims(ready int) {
	underTwo := m.limits != nil && m.limits.Queue != nil && len(m.limits.Jobs) > 0
	if underTwo {
		ready = min(ready, 1)
	}
	started := 0
	expect.Eventually(m.t, fmt.Sprint(ready, " tasks to start"), func() bool {
		started += len(m.exchange(nil, 100, time.Hour))
		return started >= ready
	})
	if underTwo {
		started = min(started, 1)
	} else {
		expect.Equal(m.t, "the tasks that are ready after that", m.backlog().Ready, 0)
	}
	expect.Equal(m.t, "the tasks that start", started, ready)
}
