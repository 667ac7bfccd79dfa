package sqlite_test

import (
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
)

func perKey(job string, limit adapters.Limit) *adapters.Limits {
	return &adapters.Limits{Digest: job, Jobs: map[string]*adapters.Rule{job: {Name: job, Limit: limit, PerKey: true}}}
}

// hourly lets one task of the job "limited" start for each key.
func hourly() *adapters.Limits {
	return perKey("limited", adapters.Limit{Starts: 1, Period: time.Hour})
}

// takeAll finishes all tasks that may run, and counts them.
func (q queue) takeAll(claim adapters.Claim) (n int) {
	for held := q.exchange(nil, claim); len(held) > 0; held = q.exchange(nil, claim) {
		for ; len(held) > 0; held = q.exchange(held, claim) {
			n += len(held)
		}
	}
	return n
}

// holdKeys leaves a task held back for each of some keys.
func (q queue) holdKeys(keys int) {
	q.fill(2*keys, func(i int, m *adapters.Message) { m.Job, m.Key, m.Payload = "limited", strconv.Itoa(i%keys), nil })
	if started := q.takeAll(adapters.Claim{Max: 500, Limits: hourly()}); started != keys {
		q.t.Fatalf("%d tasks of %d keys started", started, keys)
	}
}

// metered is a queue that tells what calls cost.
type metered struct {
	queue
	broker adapters.Broker
}

func newMetered(t *testing.T) metered {
	broker := connect(t, sqlite.Adapter{}, newPath(t))
	return metered{open(t, broker, "q"), broker}
}

func (m metered) pages(call func()) int {
	before := sqlite.PagesRead(m.broker)
	call()
	return sqlite.PagesRead(m.broker) - before
}

// isLinear allows twice the cost for each item, since the indexes grow deeper.
func isLinear(t *testing.T, few, many int, run func(q metered, n int)) {
	cost := func(n int) int {
		q := newMetered(t)
		return q.pages(func() { run(q, n) })
	}
	small, large := cost(few), cost(many)
	t.Logf("%d cost %d pages, and %d cost %d", few, small, many, large)
	if small == 0 || large/many > 2*small/few {
		t.Error("that is not linear")
	}
}

func TestHoldingBackManyKeysIsLinear(t *testing.T) {
	t.Parallel()
	isLinear(t, testapp.Scale(200, 2000), testapp.Scale(1600, 16_000), metered.holdKeys)
}

func TestManyProfilesAreLinear(t *testing.T) {
	t.Parallel()
	isLinear(t, testapp.Scale(200, 1000), testapp.Scale(2000, 10_000), func(q metered, n int) {
		q.fill(n, func(i int, m *adapters.Message) { m.Profile, m.Delay = strconv.Itoa(i), time.Duration(i%2) })
		if profiles := len(q.stats().Profiles); profiles != n {
			t.Errorf("the stats have %d of %d profiles", profiles, n)
		}
		q.drain(n, adapters.Claim{Max: 50})
	})
}

func TestAClaimCostsTheSameBehindHeldKeys(t *testing.T) {
	t.Parallel()
	q := newMetered(t)
	cost := func() (pages int) {
		q.fill(16, plain)
		return q.pages(func() { q.drain(16, adapters.Claim{Max: 16, Limits: hourly()}) })
	}
	q.fill(5000, func(_ int, m *adapters.Message) { m.Delay = time.Hour }) // so that no table is a single page
	cost()
	alone := cost()
	q.holdKeys(testapp.Scale(2000, 50_000))
	cost() // trims the history
	behind := cost()
	t.Logf("%d pages alone, and %d behind the keys", alone, behind)
	if behind > 2*alone {
		t.Error("the keys that are held back make a claim dearer than deeper indexes do")
	}
}

// It does not run in parallel, since it counts the allocations of the process.
func TestPayloadsThatAreHeldBackAreNotRead(t *testing.T) {
	const keys, size = 50, 1 << 20
	q, payload := newQueue(t), make([]byte, size)
	q.holdKeys(keys)
	q.fill(keys, func(i int, m *adapters.Message) { m.Job, m.Key, m.Payload = "limited", strconv.Itoa(i), payload })
	q.fill(1, plain)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	started := q.takeAll(adapters.Claim{Max: 1, Limits: hourly()})
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; started != 1 || allocated > size {
		t.Errorf("%d tasks started, and the claims allocated %d bytes", started, allocated)
	}
}

func TestWorkersThatWaitForRoomDoNotSpin(t *testing.T) {
	t.Parallel()
	one := adapters.Limit{Running: 1}
	for _, limits := range []*adapters.Limits{perKey("job", one), {Digest: "queue", Queue: &adapters.Rule{Name: "queue", Limit: one}}} {
		q, claim := newMetered(t), adapters.Claim{Max: 4, Limits: limits}
		q.fill(10, plain)
		q.exchange(nil, claim)
		single := q.pages(func() { q.exchange(nil, claim) })

		claim.Wait = 300 * time.Millisecond
		waiting := q.pages(func() {
			var workers sync.WaitGroup
			for range 2 {
				workers.Go(func() { q.exchange(nil, claim) })
			}
			workers.Wait()
		})
		if waiting > 20*single {
			t.Errorf("under the limit %q, two waits read %d pages and one claim %d", limits.Digest, waiting, single)
		}
	}
}

func TestLimitsLeaveFewRowsBehind(t *testing.T) {
	t.Parallel()
	path, now := newPath(t), time.Now()
	q := open(t, connect(t, sqlite.Adapter{Clock: func() time.Time { return now }}, path), "q")
	claim := adapters.Claim{Max: 50, Limits: perKey("job", adapters.Limit{Running: 1, Starts: 5, Period: time.Minute})}
	const keys = 100
	for round := range 3 {
		q.fill(3*keys, func(i int, m *adapters.Message) { m.Key = strconv.Itoa(round*keys + i%keys) })
		q.exchange(nil, claim) // this worker dies
		now = now.Add(2 * time.Hour)
		if ran := q.takeAll(claim); ran != 3*keys {
			t.Fatalf("%d tasks ran", ran)
		}
		now = now.Add(2 * time.Hour)
	}
	for table, most := range map[string]int{"limit_usage": keys, "limit_slots": 0, "lanes": 0} {
		var rows int
		expect.NoError(t, outsider(t, path).QueryRow(`SELECT count(*) FROM `+table).Scan(&rows))
		if rows > most {
			t.Errorf("%s has %d rows, want at most %d", table, rows, most)
		}
	}
}

func TestTurnsAreLinear(t *testing.T) {
	for name, edit := range map[string]func(i int, m *adapters.Message){
		"one group":       func(_ int, m *adapters.Message) { m.Group = "group" },
		"many groups":     func(i int, m *adapters.Message) { m.Group = strconv.Itoa(i / 2) },
		"two keys":        func(i int, m *adapters.Message) { m.Key = strconv.Itoa(i % 2) },
		"many keys":       func(i int, m *adapters.Message) { m.Key = strconv.Itoa(i / 2) },
		"keys in a limit": func(i int, m *adapters.Message) { m.Job, m.Key = "limited", strconv.Itoa(i/2) },
	} {
		limits := &adapters.Limits{Jobs: map[string]*adapters.Rule{"limited": {Name: "limited", Limit: adapters.Limit{Running: 10}}}}
		t.Run(name, func(t *testing.T) {
			isLinear(t, 100, 1000, func(q metered, n int) {
				q.fill(n, edit)
				q.drain(n, adapters.Claim{Max: 16, Fair: true, Limits: limits})
			})
		})
	}
}

func TestDebouncedPushesAreLinear(t *testing.T) {
	isLinear(t, 100, 1000, func(q metered, n int) {
		for range 2 {
			ms := messages(n)
			for i := range ms {
				ms[i].Plan, ms[i].Delay = &adapters.Plan{Debounce: strconv.Itoa(i)}, time.Hour
			}
			q.Send(t.Context(), ms) // the second round replaces the first
		}
		expect.Equal(t, "the tasks", q.stats().Counts[adapters.Pending], int64(n))
	})
}
