package adapters_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const (
	shortDelay = time.Millisecond // it has passed before the next step
	longDelay  = time.Hour        // it never passes

	heldJob = "held" // under limits, its rate is used up
)

// model is a queue as a plain list, against which a store's indexes and counts are checked.
type model struct {
	adapters.Driver
	adapters.Inspector
	t      *testing.T
	random *rand.Rand

	variety int // of ten tasks, how many differ from the usual priority, profile and delay
	limits  *adapters.Limits

	step, pushed int
	tasks        []*modelTask // in the order of their push
}

type modelTask struct {
	adapters.Message
	status adapters.Status
	due    int // only its order matters
	holder *adapters.Delivery
}

func pick[T any](m *model, options ...T) T { return options[m.random.IntN(len(options))] }

// vary returns the usual value, or at times one of the others.
func vary[T any](m *model, usual T, others ...T) T {
	if m.random.IntN(10) < m.variety {
		return pick(m, others...)
	}
	return usual
}

func (m *model) priority() int32      { return vary[int32](m, 0, math.MinInt32, -1, 1, 1, math.MaxInt32) }
func (m *model) profile() string      { return vary(m, adapters.DefaultProfile, "gpu", "gpu", "arm") }
func (m *model) delay() time.Duration { return vary(m, 0, 0, shortDelay, longDelay) }

func (m *model) schedule(t *modelTask, delay time.Duration) {
	t.status, t.due = adapters.Waiting, 2*m.step
	switch delay {
	case shortDelay:
		t.due++
	case longDelay:
		t.status = adapters.Pending
	}
}

// having returns the tasks of some statuses. The empty status stands for all.
func (m *model) having(statuses ...adapters.Status) []*modelTask {
	return slices.DeleteFunc(slices.Clone(m.tasks), func(t *modelTask) bool {
		return statuses[0] != "" && !slices.Contains(statuses, t.status)
	})
}

// some returns a few tasks of some statuses, from anywhere in the queue, with their ids.
func (m *model) some(statuses ...adapters.Status) (tasks []*modelTask, ids []string) {
	all := m.having(statuses...)
	for _, t := range all {
		if m.random.IntN(len(all)) < 2 {
			tasks, ids = append(tasks, t), append(ids, t.ID)
		}
	}
	return tasks, ids
}

// push sends runs of tasks that are alike, and a repeat of one that the queue has.
func (m *model) push() {
	var messages []adapters.Message
	var like adapters.Message
	for i := range 1 + m.random.IntN(12) {
		if i == 0 || m.random.IntN(3) == 0 {
			like = adapters.Message{Job: pick(m, "job", "job", "job", heldJob), Key: pick(m, "", "a"), Priority: m.priority(), Profile: m.profile(), Delay: m.delay()}
		}
		m.pushed++
		like.ID = fmt.Sprintf("t%04d", m.pushed)
		task := &modelTask{Message: like}
		m.schedule(task, like.Delay)
		messages, m.tasks = append(messages, like), append(m.tasks, task)
	}
	messages = append(messages, pick(m, m.tasks...).Message)
	expect.NoError(m.t, errors.Join(m.Send(m.t.Context(), messages)...))
}

func (m *model) settles(delays bool) (settles []adapters.Settle) {
	for _, t := range m.having(adapters.Running) {
		s := adapters.Settle{Delivery: t.holder}
		s.Verb = pick(m, adapters.Renew, adapters.Done, adapters.Done, adapters.Done, adapters.Bury, adapters.Release, adapters.Leave)
		switch s.Verb {
		case adapters.Done:
			t.status = adapters.Finished
		case adapters.Bury:
			t.status = adapters.Failed
		case adapters.Release, adapters.Leave:
			t.status = adapters.Waiting // in its old place
		}
		if delay := m.delay(); delays && delay > 0 && s.Verb == adapters.Release {
			s.Delay = delay
			m.schedule(t, delay)
		}
		settles = append(settles, s)
	}
	return settles
}

func (m *model) exchange(settles []adapters.Settle, claim adapters.Claim) []*adapters.Delivery {
	reply, err := m.Exchange(m.t.Context(), settles, claim)
	expect.NoError(m.t, errors.Join(append(reply.Errors, err)...))
	return reply.Deliveries
}

// limit makes the claims go by limits, under which one job always has room and the other never.
func (m *model) limit() {
	m.limits = &adapters.Limits{Digest: "model", Jobs: map[string]*adapters.Rule{
		"job":   {Name: "job", PerKey: true, Limit: adapters.Limit{Running: 1_000_000}},
		heldJob: {Name: m.t.Name(), Limit: adapters.Limit{Starts: 1, Period: time.Hour}},
	}}
	first := adapters.Message{ID: "first", Job: heldJob, Profile: adapters.DefaultProfile}
	expect.NoError(m.t, errors.Join(m.Send(m.t.Context(), []adapters.Message{first})...))
	m.exchange(nil, adapters.Claim{Max: 1, Lease: time.Hour, Limits: m.limits})
	m.change(adapters.Change{Action: adapters.Delete}, []string{first.ID})
}

func (m *model) work() {
	claim := adapters.Claim{Max: m.random.IntN(12), Lease: time.Hour, Limits: m.limits}
	claim.Profiles = pick(m, nil, nil, nil, []string{"gpu"}, []string{adapters.DefaultProfile, "arm", "none"})
	if m.random.IntN(5) == 0 {
		claim.Max = 0
	}
	deliveries := m.exchange(m.settles(claim.Max == 0), claim)
	// A claim that holds tasks back may come short of those behind them.
	for rest, more := claim, deliveries; m.limits != nil && len(more) > 0; deliveries = append(deliveries, more...) {
		rest.Max -= len(more)
		more = m.exchange(nil, rest)
	}

	line := slices.DeleteFunc(m.having(adapters.Waiting), func(t *modelTask) bool {
		return m.limits != nil && t.Job == heldJob || claim.Profiles != nil && !slices.Contains(claim.Profiles, t.Profile)
	})
	slices.SortStableFunc(line, func(a, b *modelTask) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.due-b.due) })
	line = line[:min(claim.Max, len(line))]
	var got, want []string
	for _, d := range deliveries {
		got = append(got, describe(d.Message, adapters.Waiting))
	}
	for _, t := range line {
		want = append(want, describe(t.Message, t.status))
	}
	m.same(fmt.Sprint("a claim of ", claim.Max, claim.Profiles), got, want)
	for i, t := range line {
		t.status, t.holder = adapters.Running, deliveries[i]
	}
}

func (m *model) change(change adapters.Change, ids []string) {
	if len(ids) > 0 {
		expect.NoError(m.t, errors.Join(m.Change(m.t.Context(), change, ids)...))
	}
}

func (m *model) delete() {
	tasks, ids := m.some("")
	m.forget(tasks)
	m.change(adapters.Change{Action: adapters.Delete}, ids)
	m.tasks = slices.DeleteFunc(m.tasks, func(t *modelTask) bool { return slices.Contains(tasks, t) })
}

func (m *model) cancel() {
	tasks, ids := m.some(adapters.Pending, adapters.Waiting, adapters.Running)
	m.change(adapters.Change{Action: adapters.Cancel}, ids)
	m.forget(tasks)
	for _, t := range tasks {
		t.status = adapters.Failed
	}
}

// forget ends the deliveries of tasks that were taken from their worker.
func (m *model) forget(tasks []*modelTask) {
	for _, t := range tasks {
		if t.status == adapters.Running {
			_, err := m.Exchange(m.t.Context(), []adapters.Settle{{Delivery: t.holder, Verb: adapters.Forget}}, adapters.Claim{Limits: m.limits})
			expect.NoError(m.t, err)
		}
	}
}

func (m *model) retry() {
	tasks, ids := m.some(adapters.Pending, adapters.Failed)
	m.change(adapters.Change{Action: adapters.Retry}, ids)
	for _, t := range tasks {
		m.schedule(t, 0)
	}
}

func (m *model) edit() {
	tasks, ids := m.some(adapters.Pending, adapters.Waiting, adapters.Failed)
	change := adapters.Change{Action: adapters.Edit}
	switch m.random.IntN(4) {
	case 0:
		change.Priority = new(m.priority())
	case 1:
		change.Profile = new(m.profile())
	case 2:
		change.Priority, change.Profile = new(m.priority()), new(m.profile())
	default:
		change.Delay = new(pick(m, shortDelay, longDelay))
		tasks, ids = m.some(adapters.Pending, adapters.Waiting)
	}
	m.change(change, ids)
	for _, t := range tasks {
		t.Priority, t.Profile = *cmp.Or(change.Priority, &t.Priority), *cmp.Or(change.Profile, &t.Profile)
		if change.Delay != nil {
			m.schedule(t, *change.Delay)
		}
	}
}

// await changes a row but not its place.
func (m *model) await() {
	_, ids := m.some("")
	m.change(adapters.Change{Action: adapters.Await}, ids)
}

func describe(m adapters.Message, status adapters.Status) string {
	return fmt.Sprint(m.ID, "/", status, "/", m.Profile, "/", m.Priority)
}

func (m *model) same(what string, got, want []string) {
	m.t.Helper()
	if !slices.Equal(got, want) {
		m.t.Fatalf("step %d, %s:\n got %s\nwant %s", m.step, what, strings.Join(got, " "), strings.Join(want, " "))
	}
}

func (m *model) stats() adapters.Stats {
	stats, err := m.Stats(m.t.Context())
	expect.NoError(m.t, err)
	return stats
}

// checkCounts also waits for the short delays to pass.
func (m *model) checkCounts() {
	var stats adapters.Stats
	expect.Eventually(m.t, "the short delays have passed", func() bool {
		stats = m.stats()
		return stats.Counts[adapters.Pending] <= int64(len(m.having(adapters.Pending)))
	})
	expected := adapters.NewStats()
	for _, t := range m.tasks {
		expected.Add(t.Profile, t.status, 1)
	}
	for _, status := range adapters.Statuses() {
		got, want := []string{fmt.Sprint(stats.Counts[status])}, []string{fmt.Sprint(expected.Counts[status])}
		for _, profile := range []string{adapters.DefaultProfile, "gpu", "arm"} {
			got, want = append(got, fmt.Sprint(stats.Profiles[profile][status])), append(want, fmt.Sprint(expected.Profiles[profile][status]))
		}
		m.same(fmt.Sprintf("the %s tasks, in all and by profile", status), got, want)
	}
}

func (m *model) list(query adapters.Query) (tasks []adapters.Task) {
	for {
		page, err := m.List(m.t.Context(), query)
		expect.NoError(m.t, err)
		tasks, query.Cursor = append(tasks, page.Tasks...), page.Next
		if page.Next == "" {
			return tasks
		}
	}
}

func (m *model) checkLists() {
	for _, status := range append(adapters.Statuses(), "") {
		for _, order := range []adapters.Order{adapters.Oldest, adapters.Newest} {
			query := adapters.Query{Status: status, Order: order, Profile: pick(m, "", "", "gpu"), Limit: pick(m, 7, 40, adapters.MaxPage)}
			var got, want []string
			for _, task := range m.list(query) {
				got = append(got, describe(task.Message, task.Status))
			}
			for _, t := range m.having(status) {
				if query.Profile == "" || query.Profile == t.Profile {
					want = append(want, describe(t.Message, t.status))
				}
			}
			if order == adapters.Newest {
				slices.Reverse(want)
			}
			m.same(fmt.Sprintf("%+v", query), got, want)
		}
	}
}

func (m *model) checkOldest() {
	before, oldest, after := time.Now(), m.stats().Oldest, time.Now()
	var least, most time.Duration
	for _, task := range m.list(adapters.Query{Status: adapters.Waiting, Limit: adapters.MaxPage}) {
		least, most = max(least, before.Sub(task.DueAt)-time.Millisecond), max(most, after.Sub(task.DueAt)+time.Millisecond)
	}
	if oldest < least || oldest > most {
		m.t.Fatalf("step %d: the oldest task has waited %v, want %v to %v", m.step, oldest, least, most)
	}
}

func TestAStoresQueueBehavesLikeAPlainList(t *testing.T) {
	t.Run("SQLite", func(t *testing.T) { followModel(t, sqlite.Adapter{}, rig.SQLite(t), testapp.Scale(45, 450)) })
	t.Run("Redis", func(t *testing.T) {
		followModel(t, redis.Adapter{}, "redis://"+testserver.Redis(t).Addr, testapp.Scale(150, 450))
	})
	t.Run("Cluster", func(t *testing.T) {
		followModel(t, redis.Adapter{}, "redis://"+testserver.RedisCluster(t)[0].Addr+"?cluster=true", testapp.Scale(45, 450))
	})
	t.Run("Postgres", func(t *testing.T) {
		followModel(t, postgres.Adapter{}, testserver.PostgresURL(testserver.Postgres(t).Addr), testapp.Scale(45, 450))
	})
}

func followModel(t *testing.T, adapter adapters.Adapter, url string, steps int) {
	t.Parallel()
	broker, err := adapter.Connect(url, adapters.ConnectOptions{})
	expect.NoError(t, err)
	defer broker.Close()
	for seed := range 8 {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			driver, err := broker.Open(adapters.QueueSpec{Name: fmt.Sprint("q", seed), History: adapters.History{Age: time.Hour, Count: 10_000}})
			expect.NoError(t, err)
			m := &model{Driver: driver, Inspector: adapters.Inspect(driver), t: t, random: rand.New(rand.NewPCG(uint64(seed), 0))}
			m.variety = []int{0, 1, 3, 7}[seed%4]
			if seed >= 4 {
				m.limit()
			}
			for m.step = range steps {
				pick(m, m.push, m.push, m.work, m.work, m.work, m.delete, m.cancel, m.retry, m.edit, m.await)()
				m.checkCounts()
				if m.step%15 == 14 {
					m.checkLists()
					m.checkOldest()
				}
			}
		})
	}
}
