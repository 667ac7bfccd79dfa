package limits_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rs/xid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/limits"
)

// pushAs pushes n tasks of "job", each as change leaves it.
func (w worker) pushAs(n int, change func(i int, m *adapters.Message)) {
	w.t.Helper()
	ms := make([]adapters.Message, n)
	for i := range ms {
		ms[i] = adapters.Message{ID: xid.New().String(), Job: "job", Profile: adapters.DefaultProfile}
		change(i, &ms[i])
	}
	must(w.t, batch.First(w.Send(w.t.Context(), ms)))
}

func ownKey(i int, m *adapters.Message) { m.Key = fmt.Sprint("tenant", i) }

func TestOneLimitOverManyKeysIsPassedOverAtOnce(t *testing.T) {
	t.Parallel()
	rule := limits.Rule{Limit: running(2), Keys: map[string]limits.Limit{"free": {}}}
	for name, rules := range map[string]limits.Rules{"job": jobRule(rule), "queue": {Queue: &rule}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newFleet(t, true, rules).worker("q")
			w.pushAs(1000, ownKey)
			w.push(1, "job", "free")
			w.push(1, "other", "free")
			held := w.take(4)
			for range 5 {
				w.finish(held...)
				held = w.take(2)
			}
			if claimed := w.raw.delivered.Load(); claimed > 30 {
				t.Errorf("%d tasks were claimed to start 14", claimed)
			}
		})
	}
}

func TestProfilesThatShareALimitTakeTurns(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]limits.Rules{
		"job":   jobRule(limits.Rule{Limit: running(1)}),
		"queue": {Queue: &limits.Rule{Limit: running(1)}},
		"key":   {Queue: &limits.Rule{Limit: running(1), PerKey: true}},
	} {
		t.Run(name, func(t *testing.T) {
			eachBroker(t, rules, func(t *testing.T, f *fleet) {
				busy, quiet := f.worker("q"), f.worker("q")
				cpu, gpu := adapters.Claim{Max: 10, Profiles: []string{"cpu"}}, adapters.Claim{Max: 10, Profiles: []string{"gpu"}}
				feed := func(n int) { busy.pushAs(n, func(_ int, m *adapters.Message) { m.Profile = "cpu" }) }
				feed(3)
				held := busy.exchange(nil, cpu)
				quiet.pushAs(1, func(_ int, m *adapters.Message) { m.Profile = "gpu" })
				for deadline := time.Now().Add(patience); len(quiet.exchange(nil, gpu)) == 0; time.Sleep(20 * time.Millisecond) {
					if time.Now().After(deadline) {
						t.Fatal("the busy profile kept the room")
					}
					feed(len(held))
					held = busy.exchange(settles(adapters.Done, held), cpu)
				}
			})
		})
	}
}

func BenchmarkDrainManyKeys(b *testing.B) {
	w := newFleet(b, true, jobRule(limits.Rule{Limit: running(2)})).worker("q")
	w.pushAs(b.N, ownKey)
	b.ResetTimer()
	var held []*adapters.Delivery
	for left := b.N; left > 0; left -= len(held) {
		held = w.exchange(settles(adapters.Done, held), adapters.Claim{Max: 10})
		held = append(held, w.exchange(nil, adapters.Claim{Max: 8})...) // a worker asks for its free slots
	}
}
