package limits_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/limits"
)

func TestParkedTasksComeBackWhenTheirLimitIsRemoved(t *testing.T) {
	t.Parallel()
	f := newFleet(t, false, jobRule(limits.Rule{Limit: running(1), PerKey: true}))
	w := f.worker("q")
	w.push(150, "job", "acme")
	for w.take(1); w.raw.delivered.Load() < 150; {
		w.take(0)
	}

	f.rules = limits.Rules{}
	w = f.worker("q")
	if waiting := w.waiting(); waiting != 149 {
		t.Errorf("%d tasks wait, want 149", waiting)
	}
	w.finish(w.take(149)...)
	shelves, err := f.store.Due(t.Context(), "shelves\nq", time.Hour, 10)
	if err != nil || len(shelves) > 0 || w.waiting() != 0 {
		t.Errorf("left behind: %d shelves and %d waiting tasks (%v)", len(shelves), w.waiting(), err)
	}
}

func TestPurgeDeletesParkedTasksAndFreesTheirKeys(t *testing.T) {
	t.Parallel()
	w := newFleet(t, false, jobRule(limits.Rule{Limit: running(1)})).worker("q")
	unique := func(i int, m *adapters.Message) { m.Plan = &adapters.Plan{Unique: fmt.Sprint(i)} }
	w.pushAs(3, unique)
	w.push(2, "job", "")
	w.take(1)
	must(t, adapters.Inspect(w.Driver).Purge(t.Context()))
	if waiting := w.waiting(); waiting != 0 {
		t.Errorf("%d tasks still wait", waiting)
	}
	w.pushAs(3, unique)
}

// A worker is cut off from the store at each commit in turn, and never heard of again.
func TestCrashWhileParkingLosesNoTask(t *testing.T) {
	t.Parallel()
	const tasks = 4
	for survives := range int64(7) {
		t.Run(fmt.Sprint("commits=", survives), func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, false, jobRule(limits.Rule{Limit: running(2)}))
			f.lease = 200 * time.Millisecond
			w, ran := f.worker("q"), map[string]bool{}
			w.push(tasks, "job", "")
			work := func(w worker, wait time.Duration) error {
				reply, err := w.Exchange(t.Context(), nil, adapters.Claim{Max: 10, Lease: f.lease, Wait: wait})
				if err != nil {
					return err
				}
				for _, d := range reply.Deliveries {
					ran[d.ID] = true
				}
				_, err = w.Exchange(t.Context(), settles(adapters.Done, reply.Deliveries), adapters.Claim{Lease: f.lease})
				return err
			}

			var commits atomic.Int64
			f.store.commit.Store(new(func(apply func() []error, txns []adapters.Txn) []error {
				if commits.Add(1) > survives {
					return batch.Fail(len(txns), adapters.ErrUnreachable)
				}
				return apply()
			}))
			_ = work(w, 0)
			f.store.commit.Store(nil)

			for deadline := time.Now().Add(patience); len(ran) < tasks || w.waiting() > 0; {
				if time.Now().After(deadline) {
					t.Fatalf("%d of %d tasks ran, and %d count as waiting", len(ran), tasks, w.waiting())
				}
				f.advance(time.Minute)
				must(t, work(f.worker("q"), 50*time.Millisecond))
			}
		})
	}
}
