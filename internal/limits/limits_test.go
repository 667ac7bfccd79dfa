package limits_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/limits"
)

func TestHeldBackTasksWaitUnharmedAndDoNotSpin(t *testing.T) {
	for name, rules := range map[string]limits.Rules{
		"job":           jobRule(limits.Rule{Limit: running(2)}),
		"queue":         {Queue: &limits.Rule{Limit: running(2)}},
		"key":           {Queue: &limits.Rule{Limit: running(2), PerKey: true}},
		"queue and job": {Queue: &limits.Rule{Limit: running(3)}, Jobs: jobRule(limits.Rule{Limit: running(2)}).Jobs},
	} {
		t.Run(name, func(t *testing.T) {
			eachBroker(t, rules, func(t *testing.T, f *fleet) {
				a, b := f.worker("q"), f.worker("q")
				a.push(6, "job", "acme")
				held := a.take(2)
				b.take(0)

				before := b.raw.delivered.Load()
				for range 3 {
					b.exchange(nil, adapters.Claim{Max: 10, Wait: 50 * time.Millisecond})
				}
				if again, waiting := b.raw.delivered.Load()-before, b.waiting(); again > 0 || waiting != 4 {
					t.Errorf("%d tasks were claimed in vain, and %d wait; want 0 and 4", again, waiting)
				}

				a.finish(held...)
				held = b.take(2)
				b.finish(held...)
				for _, d := range append(held, a.take(2)...) {
					if d.Tally != (adapters.Tally{}) {
						t.Errorf("being held back cost the task %+v", d.Tally)
					}
				}
				if waiting := a.waiting(); waiting != 0 {
					t.Errorf("%d tasks still wait", waiting)
				}
			})
		})
	}
}

func TestBusyFleetRunsEveryTaskOnceAndWithinTheLimit(t *testing.T) {
	const tasks, limit = 120, 3
	eachBroker(t, jobRule(limits.Rule{Limit: running(limit)}), func(t *testing.T, f *fleet) {
		for i := range 12 {
			f.worker(fmt.Sprint("q", i%2)).push(tasks/12, "job", fmt.Sprint("tenant", i))
		}
		var now, ended atomic.Int64
		var seen sync.Map
		var all sync.WaitGroup
		for i := range 4 {
			w := f.worker(fmt.Sprint("q", i%2))
			all.Go(func() {
				for deadline := time.Now().Add(patience); ended.Load() < tasks && time.Now().Before(deadline); {
					for _, d := range w.exchange(nil, adapters.Claim{Max: 2, Wait: 100 * time.Millisecond}) {
						if _, twice := seen.LoadOrStore(d.ID, true); now.Add(1) > limit || twice {
							t.Errorf("too many tasks run, or one runs twice (%v)", twice)
						}
						all.Go(func() {
							time.Sleep(2 * time.Millisecond) // the job
							now.Add(-1)
							w.finish(d)
							ended.Add(1)
						})
					}
				}
			})
		}
		all.Wait()
		if ended.Load() != tasks {
			t.Errorf("%d of %d tasks ran", ended.Load(), tasks)
		}
	})
}

func TestKeysAreCountedApart(t *testing.T) {
	keys := map[string]limits.Limit{"big": running(3), "free": {}}
	for name, c := range map[string]struct {
		perKey bool
		want   int // of the tasks with other keys
	}{"each key": {true, 2}, "named keys": {false, 1}} {
		t.Run(name, func(t *testing.T) {
			eachBroker(t, jobRule(limits.Rule{Limit: running(1), PerKey: c.perKey, Keys: keys}), func(t *testing.T, f *fleet) {
				w := f.worker("q")
				for _, key := range []string{"a", "big", "", "free"} {
					w.push(5, "job", key)
				}
				w.push(5, "other", "a")
				got := map[string]int{}
				for _, d := range w.take(c.want + 3 + 5 + 5) {
					got[d.Lane()]++
				}
				want := map[string]int{"job\na": 1, "job\nbig": 3, "job\nfree": 5, "other\na": 5}
				if c.perKey {
					want["job"] = 1
				}
				if !maps.Equal(got, want) {
					t.Errorf("these started: %v, want %v", got, want)
				}
			})
		})
	}
}

func TestAJobIsLimitedUnderItsAliasesAndOnAllQueues(t *testing.T) {
	rules := jobRule(limits.Rule{Limit: running(2)})
	rules.Aliases = map[string]string{"old": "job"}
	eachBroker(t, rules, func(_ *testing.T, f *fleet) {
		a, b := f.worker("a"), f.worker("b")
		a.push(1, "job", "")
		b.push(3, "old", "")
		held := a.take(1)
		b.take(1)
		a.finish(held...)
		b.take(1)
	})
}

func TestBusyQueueLeavesAnotherItsTurn(t *testing.T) {
	eachBroker(t, jobRule(limits.Rule{Limit: running(1)}), func(t *testing.T, f *fleet) {
		busy, quiet := f.worker("busy"), f.worker("quiet")
		busy.push(5, "job", "")
		held := busy.take(1)
		quiet.push(1, "job", "")
		quiet.take(0)
		if next := busy.exchange(settles(adapters.Done, held), adapters.Claim{Max: 10}); len(next) > 0 {
			t.Fatal("the busy queue took up the room again")
		}
		quiet.finish(quiet.take(1)...)
		busy.take(1)
	})
}

func TestQueuesThatShareALimitKeepTakingTurns(t *testing.T) {
	eachBroker(t, jobRule(limits.Rule{Limit: running(1)}), func(t *testing.T, f *fleet) {
		workers := []worker{f.worker("a"), f.worker("b")}
		held := make([][]*adapters.Delivery, len(workers))
		last, changes := 0, 0
		for deadline := time.Now().Add(patience); changes < 3; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the limit changed hands only %d times", changes)
			}
			for i, w := range workers {
				w.push(2, "job", "")
				if held[i] = w.exchange(settles(adapters.Done, held[i]), adapters.Claim{Max: 10}); len(held[i]) > 0 && i != last {
					last, changes = i, changes+1
				}
			}
		}
	})
}

func TestStartsAreCountedOverAnyPeriod(t *testing.T) {
	eachBroker(t, jobRule(limits.Rule{Limit: limits.Limit{Starts: 3, Period: time.Hour}}), func(_ *testing.T, f *fleet) {
		w := f.worker("q")
		w.push(1, "job", "")
		w.finish(w.take(1)...)
		f.advance(40 * time.Minute)
		w.push(9, "job", "")
		w.finish(w.take(2)...)
		w.take(0)

		// A new worker looks at the shelves at once; the old one goes by its own clock.
		f.advance(30 * time.Minute)
		f.worker("q").take(1)
		f.advance(40 * time.Minute)
		f.worker("q").take(2)
	})
}

func TestWaitingWorkerStartsTasksAsTheRateAllows(t *testing.T) {
	const period = 150 * time.Millisecond
	eachBroker(t, jobRule(limits.Rule{Limit: limits.Limit{Starts: 2, Period: period}}), func(t *testing.T, f *fleet) {
		w, start := f.worker("q"), time.Now()
		w.push(8, "job", "")
		w.take(8)
		if took := time.Since(start); took < 3*period {
			t.Errorf("all tasks started within %v", took)
		}
	})
}

func TestShareLastsAsLongAsTheLease(t *testing.T) {
	eachBroker(t, jobRule(limits.Rule{Limit: running(2)}), func(_ *testing.T, f *fleet) {
		dying := f.worker("q")
		dying.push(6, "job", "")
		held := dying.take(2)
		for range 3 {
			f.advance(f.lease * 2 / 3)
			dying.exchange(settles(adapters.Renew, held), adapters.Claim{})
			f.worker("q").take(0)
		}
		f.advance(f.lease + time.Minute)
		f.worker("q").take(2)
	})
}

func TestBacklogOfOneTenantDoesNotHoldUpAnother(t *testing.T) {
	eachBroker(t, jobRule(limits.Rule{Limit: running(1), PerKey: true}), func(t *testing.T, f *fleet) {
		w, backlog := f.worker("q"), 1000
		lanes := w.Capabilities().Lanes
		if lanes && os.Getenv("SLMQ_TEST_LONG") != "" {
			backlog = 100_000
		}
		w.push(backlog, "job", "flood")
		w.take(1)
		w.push(1, "job", "quiet")
		if d := w.take(1)[0]; d.Key != "quiet" || w.waiting() != int64(backlog-1) {
			t.Errorf("a task of %q started, and %d wait", d.Key, w.waiting())
		}
		if claimed := w.raw.delivered.Load(); lanes && claimed > 11 {
			t.Errorf("%d tasks were claimed, want only the first ten and the other tenant's", claimed)
		}
	})
}

func TestTaskThatKeepsLosingItsLeaseIsPutOffWhenHeldBack(t *testing.T) {
	t.Parallel()
	f := newFleet(t, true, jobRule(limits.Rule{Limit: limits.Limit{Starts: 2, Period: 24 * time.Hour}}))
	f.worker("q").push(1, "job", "")
	id := f.worker("q").take(1)[0].ID
	f.advance(2 * f.lease)
	f.worker("q").take(1)
	f.advance(2 * f.lease)
	w := f.worker("q")
	w.take(0)
	task, err := adapters.Inspect(w.Driver).Find(t.Context(), id)
	if err != nil || task.Tally.Lost != 2 || task.DueAt.Sub(task.PushedAt) < 4*f.lease {
		t.Errorf("got %+v, %v; want two lost leases and a new due time", task, err)
	}
}

func TestCommitWithALostReplyLeaksNoShare(t *testing.T) {
	eachBroker(t, jobRule(limits.Rule{Limit: running(2)}), func(t *testing.T, f *fleet) {
		w := f.worker("q")
		w.push(4, "job", "")
		f.store.commit.Store(new(func(apply func() []error, txns []adapters.Txn) []error {
			if errs := apply(); txns[0].Part != "limits" {
				return errs
			}
			return batch.Fail(len(txns), adapters.ErrUnreachable)
		}))
		if _, err := w.Exchange(t.Context(), nil, adapters.Claim{Max: 10, Lease: f.lease}); !errors.Is(err, adapters.ErrUnreachable) {
			t.Fatalf("got %v, want ErrUnreachable", err)
		}
		f.store.commit.Store(nil)
		w.exchange(nil, adapters.Claim{})
		other := f.worker("q")
		other.finish(other.take(2)...)
		other.take(2)
	})
}

func TestRenewalFailsWhileTheShareCannotBeRenewed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, true, jobRule(limits.Rule{Limit: running(1)}))
	w := f.worker("q")
	w.push(1, "job", "")
	held := w.take(1)
	f.store.commit.Store(new(func(_ func() []error, txns []adapters.Txn) []error {
		return batch.Fail(len(txns), adapters.ErrUnreachable)
	}))
	if _, err := w.Exchange(t.Context(), settles(adapters.Renew, held), adapters.Claim{Lease: f.lease}); err == nil {
		t.Error("the job may run on, though its share will lapse")
	}
}

func TestRecordOfANewerFormatIsRefusedUnharmed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, true, jobRule(limits.Rule{Limit: running(1)}))
	write := adapters.Write{Name: "job\njob", Value: []byte("limits/2 {}")}
	must(t, batch.First(f.store.Commit(t.Context(), []adapters.Txn{{Part: "limits", Writes: []adapters.Write{write}}})))
	w := f.worker("q")
	w.push(1, "job", "")
	_, err := w.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: f.lease})
	records, _, _ := f.store.Get(t.Context(), []adapters.Key{{Part: "limits", Name: write.Name}})
	if err == nil || !strings.Contains(err.Error(), "upgrade slmq") || string(records[0].Value) != "limits/2 {}" || w.waiting() != 1 {
		t.Errorf("got %v; the record is %q and %d tasks wait", err, records[0].Value, w.waiting())
	}
}

type capable struct {
	adapters.Driver
	can adapters.Capabilities
}

func (c capable) Capabilities() adapters.Capabilities { return c.can }

func TestWrapRefusesWhatItCannotHonour(t *testing.T) {
	store, lanes, one := &flakyStore{}, adapters.Capabilities{Lanes: true}, limits.Rule{Limit: running(1)}
	for advice, c := range map[string]struct {
		can   adapters.Capabilities
		store adapters.Store
		rule  limits.Rule
	}{
		"ordered queue":         {adapters.Capabilities{Ordered: true}, store, one},
		`set "store"`:           {adapters.Capabilities{}, nil, one},
		"bounds nothing":        {lanes, store, limits.Rule{PerKey: true}},
		"cannot be negative":    {lanes, store, limits.Rule{Limit: running(-1)}},
		`key "a": a rate needs`: {lanes, store, limits.Rule{Keys: map[string]limits.Limit{"a": {Starts: 1}}}},
	} {
		inner := capable{can: c.can}
		if _, err := limits.Wrap(inner, c.store, "q", jobRule(c.rule)); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want an error with %q", err, advice)
		}
		driver, err := limits.Wrap(inner, c.store, "q", limits.Rules{})
		if _, bare := driver.(capable); err != nil || !bare {
			t.Errorf("without rules got %T, %v; want the driver itself", driver, err)
		}
	}
}

func BenchmarkDrain(b *testing.B) {
	for name, rules := range map[string]limits.Rules{
		"none":  {},
		"loose": jobRule(limits.Rule{Limit: limits.Limit{Running: 1000, Starts: 1e9, Period: time.Minute}}),
		"tight": jobRule(limits.Rule{Limit: running(8)}),
	} {
		b.Run(name, func(b *testing.B) {
			w := newFleet(b, true, rules).worker("q")
			w.push(b.N, "job", "")
			b.ResetTimer()
			var held []*adapters.Delivery
			for left := b.N; left > 0; left -= len(held) {
				held = w.exchange(settles(adapters.Done, held), adapters.Claim{Max: 16})
			}
		})
	}
}
