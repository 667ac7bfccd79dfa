package limits

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
)

// memoryStore keeps usage from claim to claim as a store does: encoded, and until its expiry.
type memoryStore struct {
	t      *rapid.T
	now    time.Time
	usage  []byte
	expiry int64
}

// claim asks for n tasks. It returns how many start, and when to ask again if not all do.
func (s *memoryStore) claim(limit adapters.Limit, n int) (started int, again time.Time) {
	limits := &adapters.Limits{Jobs: map[string]*adapters.Rule{"job": {Name: "job", Limit: limit}}}
	limiter := NewLimiter(limits, "q", s.now, slices.Values([]Task{}), func([]string) map[string]Usage {
		var u Usage
		if s.expiry > s.now.UnixMicro() && json.Unmarshal(s.usage, &u) != nil {
			s.t.Fatalf("cannot read %s", s.usage)
		}
		return map[string]Usage{"job": u}
	})
	for _, v := range limiter.admitAll(slices.Repeat([]Task{{Queue: "q", Lane: "job"}}, n), n) {
		if v.Starts {
			started++
		}
		again = v.Until
	}
	for _, u := range limiter.Changed {
		if len(u.Starts) > steps+2 {
			s.t.Fatalf("the record has %d entries", len(u.Starts))
		}
		s.usage, _ = json.Marshal(u)
		s.expiry = u.Expiry()
	}
	return started, again
}

func countAfter(starts []time.Time, t time.Time) int {
	first, _ := slices.BinarySearchFunc(starts, t.Add(1), time.Time.Compare)
	return len(starts) - first
}

func TestARateIsKeptInEveryWindowAndNearlyAllUsed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		period := time.Duration(rapid.IntRange(1, 4_000_000).Draw(t, "period")) * time.Millisecond
		limit := adapters.Limit{Starts: rapid.IntRange(1, 300).Draw(t, "starts"), Period: period}
		store := &memoryStore{t: t, now: time.Unix(1_800_000_000, 0)}
		var starts []time.Time
		for range rapid.IntRange(1, 300).Draw(t, "claims") {
			longest := period / rapid.SampledFrom([]time.Duration{1, 20, 200}).Draw(t, "pace")
			store.now = store.now.Add(time.Duration(rapid.Int64Range(0, longest.Microseconds()).Draw(t, "pause")) * time.Microsecond)
			asked := rapid.IntRange(1, 20).Draw(t, "asked")
			started, again := store.claim(limit, asked)
			starts = append(starts, slices.Repeat([]time.Time{store.now}, started)...)

			if n := countAfter(starts, store.now.Add(-period)); n > limit.Starts {
				t.Fatalf("%d starts in one period", n)
			}
			if started == asked {
				continue
			}
			if n := countAfter(starts, store.now.Add(-period-period/steps)); n < limit.Starts {
				t.Fatalf("a task is refused after only %d starts in a period and a step", n)
			}
			early, punctual := *store, *store
			early.now, punctual.now = again.Add(-time.Microsecond), again
			tooSoon, _ := early.claim(limit, 1)
			inTime, _ := punctual.claim(limit, 1)
			if tooSoon != 0 || inTime != 1 {
				t.Fatalf("%d tasks start just before the lane opens, and %d when it does", tooSoon, inTime)
			}
		}
	})
}

func TestEarlierStartsCountByThePeriodOfAChangedRate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := func(name string, most time.Duration) time.Duration {
			return time.Duration(rapid.IntRange(1, int(most.Seconds())).Draw(t, name)) * time.Second
		}
		before, after := seconds("before", time.Hour), seconds("after", time.Hour)
		start := time.Unix(1_800_000_000, 0)
		store := &memoryStore{t: t, now: start}
		store.claim(adapters.Limit{Starts: 5, Period: before}, 5)

		passed := seconds("passed", before) - time.Second
		store.now = start.Add(passed)
		started, again := store.claim(adapters.Limit{Starts: 5, Period: after}, 5)
		if passed >= after && started != 5 || passed < after && (started != 0 || !again.Equal(start.Add(after))) {
			t.Fatalf("%d tasks start, and the others may after %v", started, again.Sub(start))
		}
	})
}
