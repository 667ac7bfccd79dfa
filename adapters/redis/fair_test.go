package redis_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func withKey(key string) func(int, *adapters.Message) {
	return func(_ int, m *adapters.Message) { m.Key, m.Payload = key, nil }
}

func keysOf(deliveries []*adapters.Delivery) (keys []string) {
	for _, d := range deliveries {
		keys = append(keys, d.Key)
	}
	return keys
}

func (q *queue) takeFairly(n int) []*adapters.Delivery {
	q.t.Helper()
	return q.exchange(nil, adapters.Claim{Max: n, Fair: true})
}

func TestOneClaimSeesAKeyBehindABacklog(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		for _, limits := range []*adapters.Limits{nil, perKey(adapters.Limit{Running: 5})} {
			q := open()
			q.push(4500, withKey("busy"))
			q.push(1, withKey("quiet"))
			taken := q.exchange(nil, adapters.Claim{Max: 2, Fair: true, Limits: limits})
			expect.Equal(t, "the keys", keysOf(taken), []string{"busy", "quiet"})
		}
	})
}

func TestKeyLinesLeaveNoKeysBehind(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		for _, limits := range []*adapters.Limits{nil, perKey(adapters.Limit{Running: 1})} {
			q, claim := open(), adapters.Claim{Max: 8, Fair: true, Limits: limits}
			tasks := q.push(100, func(i int, m *adapters.Message) {
				m.Key, m.Priority = strconv.Itoa(i%5), int32(i%2)
				if limits == nil { // under a limit, one profile would have to wait for the room of another
					m.Profile = strconv.Itoa(i % 3)
				}
			})
			q.exchange(settle(adapters.Release, q.exchange(nil, claim)), adapters.Claim{Limits: limits})
			q.change(adapters.Delete, tasks[80:]...)
			q.change(adapters.Await, tasks[40:60]...)
			expect.Equal(t, "tasks that start", q.takeAll(claim), 80)
			expect.Equal(t, "the keys left", q.keysOfTheQueue("key", "turns", "heldlines", "lane"), []string(nil))
		}
	})
}

func TestAFairClaimSkipsManyDeletedTasks(t *testing.T) {
	q := onOneServer(t)
	tasks := q.push(2600, withKey("a"))
	q.takeFairly(1)
	stats, err := q.Stats(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, "a task in a key line has waited", stats.Oldest > 0, true)

	q.change(adapters.Delete, tasks[1:2598]...)
	again := tasks[1] // its old ticket must not bring it to the front, or under its old key
	again.Key = "b"
	expect.Equal(t, "the answers", q.Send(t.Context(), []adapters.Message{again}), []error(nil))
	expect.Equal(t, "the keys", keysOf(q.takeFairly(10)), []string{"a", "b", "a"})
}

func TestAFairClaimKeepsWhatItsReplyHasNoRoomFor(t *testing.T) {
	for _, keys := range []int{2, 12} {
		t.Run(strconv.Itoa(keys), func(t *testing.T) {
			q, payload := onOneServer(t), make([]byte, 1<<20)
			tasks := q.push(12, func(i int, m *adapters.Message) { m.Key, m.Payload = strconv.Itoa(i%keys), payload })
			first := q.takeFairly(11)
			expect.Equal(t, "tasks in 8 MiB", len(first), 8)
			var ids, want []string
			for i, d := range append(first, q.takeFairly(11)...) {
				ids, want = append(ids, d.ID), append(want, tasks[i].ID)
			}
			expect.Equal(t, "the tasks", []any{len(ids), ids}, []any{12, want})
		})
	}
}

func TestAFairClaimCostsTheSameBehindHeldAndPausedKeys(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		q, claim := open(), adapters.Claim{Max: 16, Fair: true, Limits: hourly()}
		cost := func() int {
			var costs []int
			for range 5 {
				q.push(16, func(_ int, m *adapters.Message) { m.Job = "other" })
				commands, _ := q.cost(func() { expect.Equal(t, "tasks that start", q.takeAll(claim), 16) })
				costs = append(costs, commands)
			}
			return slices.Min(costs)
		}
		alone := cost()
		const held, paused = 1200, 100
		for i := range paused {
			expect.NoError(t, q.store.Table("mail", adapters.History{}).PauseKey(t.Context(), strconv.Itoa(i), time.Hour))
		}
		q.push(2*(held+paused), func(i int, m *adapters.Message) { m.Key, m.Payload = strconv.Itoa(i/2), nil })
		expect.Equal(t, "tasks that start", q.takeAll(adapters.Claim{Max: 500, Fair: true, Limits: hourly()}), held)
		if behind := cost(); behind > alone+10 {
			t.Errorf("the claims take %d commands alone, and %d behind the keys", alone, behind)
		}
	})
}

func TestAJobThatGetsALimitHoldsUpNoOtherOfItsKey(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		q := open()
		q.push(30, withKey("a"))
		q.push(3, func(_ int, m *adapters.Message) { m.Key, m.Job = "a", "other" })
		q.takeFairly(1)
		expect.Equal(t, "tasks that start", q.takeAll(adapters.Claim{Max: 4, Fair: true, Limits: hourly()}), 1+3)
	})
}

func TestTasksThatWereHeldBackTakeTurnsOnceTheQueueIsFair(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		rule := &adapters.Rule{Name: "send-email", Limit: adapters.Limit{Running: 1}}
		q, claim := open(), adapters.Claim{Max: 30, Limits: &adapters.Limits{Digest: "job", Jobs: map[string]*adapters.Rule{rule.Name: rule}}}
		q.push(20, withKey("a"))
		q.push(2, withKey("b"))
		running := q.exchange(nil, claim)
		claim.Fair = true
		var keys []string
		for range 4 {
			q.exchange(settle(adapters.Done, running), adapters.Claim{Limits: claim.Limits})
			running = q.exchange(nil, claim)
			keys = append(keys, keysOf(running)...)
		}
		expect.Equal(t, "the keys", keys, []string{"a", "b", "a", "b"})
	})
}
