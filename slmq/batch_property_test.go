package slmq_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/slmq"
)

// batchWorld is a plain job and two batch jobs that fail at random, and check their bounds.
type batchWorld struct {
	t       *testing.T
	seed    uint64
	slots   int
	running atomic.Int64
}

// random depends only on the seed and the run.
func (w *batchWorld) random(payload int, run *slmq.Run) *rand.Rand {
	return rand.New(rand.NewPCG(w.seed, uint64(payload<<8+run.Attempt())))
}

func (w *batchWorld) occupySlot(ctx context.Context, random *rand.Rand) error {
	if now := w.running.Add(1); now > int64(w.slots) {
		w.t.Errorf("%d calls run in %d slots", now, w.slots)
	}
	defer w.running.Add(-1)
	select {
	case <-time.After(time.Duration(random.IntN(4000)) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *batchWorld) plainJob() slmq.Handler {
	return slmq.Handle(slmq.Define[int]("plain"), slmq.JobFunc[int](func(ctx context.Context, n int) error {
		return w.occupySlot(ctx, w.random(n, slmq.Current(ctx)))
	}))
}

func (w *batchWorld) batchJob(name string, size int, wait time.Duration) slmq.Handler {
	definition := slmq.Define[int](name, slmq.BatchSize(size), slmq.BatchWait(wait))
	return slmq.HandleBatch(definition, slmq.BatchJobFunc[int](func(ctx context.Context, batch entries) error {
		if len(batch) == 0 || len(batch) > size {
			w.t.Errorf("a batch of %d, where the size is %d", len(batch), size)
		}
		for _, entry := range batch {
			if entry.Job() != name {
				w.t.Errorf("job %s got a task of %s", name, entry.Job())
			}
			entry.Fail([8]error{errNo, slmq.Bury(errNo), slmq.RetryAfter(0, errNo)}[w.random(entry.Payload, entry.Run).IntN(8)])
		}
		random := w.random(-batch[0].Payload, batch[0].Run)
		err := w.occupySlot(ctx, random)
		if random.IntN(8) == 0 {
			panic("no")
		}
		return err
	}))
}

// Through failures, outages and restarts, each attempt of each task has exactly one outcome, and the last is final.
func TestRandomBatchesLoseNothing(t *testing.T) {
	for seed := range testapp.Scale[uint64](25, 1000) {
		broker, random := &rig.Faulty{}, rand.New(rand.NewPCG(seed, 0))
		concurrency := 1 + random.IntN(4)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inBubble(t, slots(concurrency, random.IntN(3)), withBroker(broker), func(t *testing.T, r *rig.Rig) {
				w := &batchWorld{t: t, seed: seed, slots: concurrency}
				wait := func() time.Duration { return []time.Duration{0, time.Second, 40 * time.Second}[random.IntN(3)] }
				jobs := []slmq.Handler{w.plainJob(), w.batchJob("a", 1+random.IntN(4), wait()), w.batchJob("b", 5+random.IntN(40), wait())}
				worker := startAll(t, r, jobs...)
				var ids []string
				for range 12 {
					job := []string{"plain", "a", "b", "b"}[random.IntN(4)]
					for range random.IntN(25) {
						ids = append(ids, pushJob(t, r, job, len(ids), slmq.Backoff(time.Second), slmq.Attempts(4), slmq.Timeout(3500*time.Millisecond)))
					}
					time.Sleep(time.Duration(random.IntN(3)) * 5 * time.Second)
					switch random.IntN(6) {
					case 0: // shorter than what is left of any lease
						broker.Fail(adapters.ErrUnreachable)
						time.Sleep(5 * time.Second)
						broker.Fail(nil)
						time.Sleep(10 * time.Second)
					case 1:
						ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
						expect.NoError(t, worker.Shutdown(ctx))
						cancel()
						worker = startAll(t, r, jobs...)
					}
				}
				time.Sleep(time.Hour)
				checkAttempts(t, ids, r.Outcomes())
				expect.Equal(t, "tasks left", len(claimAll(t, r)), 0)
			})
		})
	}
}

func checkAttempts(t *testing.T, ids []string, outcomes []rig.Outcome) {
	t.Helper()
	attempts, ended := map[string]int{}, map[string]bool{}
	for _, o := range outcomes {
		if ended[o.ID] || o.Attempt != attempts[o.ID]+1 {
			t.Fatalf("after %d attempts, and with ended %v, came %+v", attempts[o.ID], ended[o.ID], o)
		}
		if !o.Released {
			attempts[o.ID]++
		}
		ended[o.ID] = o.Status != events.JobStatusFailureRecoverable
	}
	for _, id := range ids {
		if !ended[id] {
			t.Errorf("task %s has not ended after %d attempts", id, attempts[id])
		}
	}
}
