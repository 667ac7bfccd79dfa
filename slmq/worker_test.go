package slmq_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func withBroker(broker adapters.Adapter) queuemanager.Options {
	return queuemanager.Options{Adapters: []adapters.Adapter{broker}}
}

func slots(concurrency, prefetch int) queuemanager.Config {
	return queuemanager.Config{Defaults: queuemanager.QueueConfig{Concurrency: concurrency, Prefetch: &prefetch}}
}

func sleeper(d time.Duration) slmq.Handler {
	return rig.Job(func(ctx context.Context, _ int) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// claimAll takes what the queue has, as another worker would.
func claimAll(t *testing.T, r *rig.Rig) []*adapters.Delivery {
	t.Helper()
	reply, err := r.Driver("q").Exchange(t.Context(), nil, adapters.Claim{Max: 1000, Lease: time.Second})
	expect.NoError(t, err)
	return reply.Deliveries
}

func assertHandedBack(t *testing.T, r *rig.Rig, want int) {
	t.Helper()
	deliveries := claimAll(t, r)
	if len(deliveries) != want {
		t.Errorf("%d tasks came back, want %d", len(deliveries), want)
	}
	for _, d := range deliveries {
		if d.Tally != (adapters.Tally{}) {
			t.Errorf("a hand-back cost %+v", d.Tally)
		}
	}
}

func TestLeasesAreRenewedWhileRunningAndWhilePrefetched(t *testing.T) {
	inBubble(t, slots(1, 2), queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 3)
		r.Start(sleeper(5*time.Minute), "q")
		for range 16 {
			time.Sleep(time.Minute)
			if taken := claimAll(t, r); len(taken) > 0 {
				t.Fatalf("%d leases ran out", len(taken))
			}
		}
		if got := history(r); got != "1:1 1:1 1:1" {
			t.Errorf("runs %s", got)
		}
	})
}

func TestOverdueLeaseCancelsTheJobBeforeItRunsOut(t *testing.T) {
	broker := &rig.Faulty{}
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		r.Start(rig.Job(func(ctx context.Context, _ int) error {
			if len(r.Outcomes()) == 0 {
				broker.Fail(context.DeadlineExceeded)
				<-ctx.Done()
			}
			return nil
		}), "q")
		time.Sleep(slmq.DefaultLease - time.Millisecond)
		if runs := r.Outcomes(); len(runs) != 1 || !errors.Is(runs[0].Err, adapters.ErrLeaseLost) {
			t.Fatalf("runs %+v", runs)
		}
		broker.Fail(nil)
		time.Sleep(time.Minute)
		if got := history(r); got != "1:3 1:1" || r.Logs.FilterMessage("late result refused").Len() != 1 {
			t.Errorf("runs %s, logs %v", got, r.Logs.All())
		}
	})
}

func TestTaskThatKeepsLosingItsLeaseIsPutOffAndThenBuried(t *testing.T) {
	for lost, want := range map[int]string{1: "1:1", 2: "1:1", 5: "1:2"} {
		plain(t, func(t *testing.T, r *rig.Rig) {
			r.Push("q", 1)
			for range lost {
				claimAll(t, r)
				time.Sleep(2 * time.Second)
			}
			r.Start(sleeper(0), "q")
			synctest.Wait()
			if putOff := history(r) == ""; putOff != (lost == 2) {
				t.Errorf("after %d lost leases: put off is %v", lost, putOff)
			}
			time.Sleep(5 * time.Minute)
			if got := history(r); got != want {
				t.Errorf("after %d lost leases: runs %s, want %s", lost, got, want)
			}
		})
	}
}

func TestStuckJobsGiveUpTheirSlots(t *testing.T) {
	inBubble(t, slots(2, 0), queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 12, slmq.Timeout(time.Second), slmq.Attempts(1))
		r.Start(rig.Job(func(_ context.Context, n int) error {
			if n < 2 {
				<-t.Context().Done()
			}
			return nil
		}), "q")
		time.Sleep(10 * time.Second)
		if got := history(r); strings.Count(got, "1:2") != 2 || strings.Count(got, "1:1") != 10 {
			t.Errorf("runs %s", got)
		}
		if err := r.Outcomes()[0].Err; !strings.Contains(err.Error(), "stuck") {
			t.Errorf("error %v", err)
		}
	})
}

func TestStopWaitsHoweverLongAndHandsBackWhatIsPrefetched(t *testing.T) {
	inBubble(t, slots(2, 3), queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 5)
		worker := r.Start(sleeper(time.Hour), "q")
		time.Sleep(time.Second)
		worker.Stop("test")
		synctest.Wait()
		assertHandedBack(t, r, 3)
		expect.NoError(t, worker.Wait())
		if got := history(r); got != "1:1 1:1" {
			t.Errorf("runs %s", got)
		}
	})
}

func TestShutdownHandsBackInTime(t *testing.T) {
	deaf := func(t *testing.T) slmq.Handler {
		return rig.Job(func(context.Context, int) error { <-t.Context().Done(); return nil })
	}
	for name, c := range map[string]struct {
		deaf                  bool
		deadline, least, most time.Duration
	}{
		"grace":              {false, time.Hour, 25 * time.Second, 26 * time.Second},
		"grace, deaf job":    {true, time.Hour, 25 * time.Second, 29 * time.Second},
		"deadline":           {false, 2 * time.Second, time.Second, 1900 * time.Millisecond},
		"deadline, deaf job": {true, 2 * time.Second, time.Second, 1900 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			plain(t, func(t *testing.T, r *rig.Rig) {
				job := sleeper(time.Hour)
				if c.deaf {
					job = deaf(t)
				}
				r.Push("q", 3)
				worker := r.Start(job, "q")
				synctest.Wait()
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				start := time.Now()
				expect.NoError(t, worker.Shutdown(ctx))
				if took := time.Since(start); took < c.least || took > c.most {
					t.Errorf("took %v", took)
				}
				assertHandedBack(t, r, 3)
			})
		})
	}
}

func TestSecondInterruptSkipsTheGrace(t *testing.T) {
	twice := events.NewStrategy("twice", func(bus *events.Bus) {
		bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
			time.AfterFunc(time.Second, func() { e.Interrupt("first") })
			time.AfterFunc(2*time.Second, func() { e.Interrupt("second") })
		})
	})
	inBubble(t, queuemanager.Config{}, queuemanager.Options{Strategies: []events.Strategy{twice}}, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		start := time.Now()
		expect.NoError(t, r.Start(sleeper(time.Hour), "q").Wait())
		if took := time.Since(start); took != 2*time.Second || r.Report()[0] != "first" {
			t.Errorf("took %v, for %q", took, r.Report())
		}
		assertHandedBack(t, r, 1)
	})
}

func TestOutageIsQuietAndPasses(t *testing.T) {
	for _, fault := range []error{adapters.ErrNotSent, context.DeadlineExceeded} {
		broker := &rig.Faulty{}
		inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
			r.Push("q", 1)
			broker.Fail(fault)
			r.Start(sleeper(0), "q")
			time.Sleep(time.Minute)
			if calls, lines := broker.Calls.Load(), r.Logs.Len(); calls > 25 || lines > 2 {
				t.Errorf("%d calls and %d lines in a minute", calls, lines)
			}
			broker.Fail(nil)
			time.Sleep(20 * time.Second)
			if got := history(r); got != "1:1" {
				t.Errorf("runs %s", got)
			}
		})
	}
}

func TestHangingBrokerDoesNotHoldUpAShutdown(t *testing.T) {
	broker := &rig.Faulty{}
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		r.Push("q", 1)
		worker := r.Start(sleeper(time.Second), "q")
		synctest.Wait()
		broker.Fail(context.DeadlineExceeded)
		start := time.Now()
		expect.NoError(t, worker.Shutdown(t.Context()))
		if took := time.Since(start); took > 6*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestUnfitBrokerFailsTheStart(t *testing.T) {
	broker, unfit := &rig.Faulty{}, errors.New("evicts")
	broker.Fail(unfit)
	inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
		worker, err := r.Worker([]slmq.Handler{sleeper(0)}, "q")
		expect.NoError(t, err)
		if err := worker.Run(t.Context()); !errors.Is(err, unfit) {
			t.Errorf("got %v", err)
		}
	})
}

// Whatever the jobs and the broker do, each task ends in one success, and no more
// jobs run at once than there are slots.
func TestRandomWorkloadLosesNothing(t *testing.T) {
	for seed := range uint64(20) {
		broker, random := &rig.Faulty{}, rand.New(rand.NewPCG(seed, 0))
		concurrency := 1 + random.IntN(8)
		inBubble(t, slots(concurrency, random.IntN(4)), withBroker(broker), func(t *testing.T, r *rig.Rig) {
			const tasks = 60
			var (
				running   atomic.Int64
				mu        sync.Mutex
				succeeded [tasks]int
			)
			r.Push("q", tasks, slmq.Backoff(time.Second), slmq.Attempts(100))
			r.Start(rig.Job(func(ctx context.Context, n int) error {
				if now := running.Add(1); now > int64(concurrency) {
					t.Errorf("seed %d: %d jobs run in %d slots", seed, now, concurrency)
				}
				defer running.Add(-1)
				own := rand.New(rand.NewPCG(seed, uint64(n<<8+slmq.Current(ctx).Attempt())))
				time.Sleep(time.Duration(own.IntN(20_000)) * time.Millisecond)
				if own.IntN(3) == 0 {
					return slmq.RetryAfter(time.Second, errors.New("no"))
				}
				mu.Lock()
				defer mu.Unlock()
				succeeded[n]++
				return nil
			}), "q")
			for range 20 { // each outage is shorter than what is left of any lease
				time.Sleep(time.Duration(10+random.IntN(20)) * time.Second)
				broker.Fail(adapters.ErrUnreachable)
				time.Sleep(time.Duration(random.IntN(8)) * time.Second)
				broker.Fail(nil)
			}
			time.Sleep(time.Hour)
			mu.Lock()
			defer mu.Unlock()
			for n, times := range succeeded {
				if times != 1 {
					t.Errorf("seed %d: task %d succeeded %d times", seed, n, times)
				}
			}
		})
	}
}

func TestOneSignalHeardTwiceKeepsTheGrace(t *testing.T) {
	for _, contextFirst := range []bool{false, true} {
		var listener events.Worker
		hook := events.NewStrategy("hook", func(bus *events.Bus) {
			bus.Bootstrap.On(func(_ context.Context, e *events.Bootstrap) { listener = e.Worker })
		})
		inBubble(t, queuemanager.Config{}, queuemanager.Options{Strategies: []events.Strategy{hook}}, func(t *testing.T, r *rig.Rig) {
			r.Push("q", 1)
			worker, err := r.Worker([]slmq.Handler{sleeper(10 * time.Second)}, "q")
			expect.NoError(t, err)
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				synctest.Wait()
				if contextFirst {
					cancel()
					synctest.Wait()
				}
				listener.Interrupt("signal")
				cancel()
			}()
			expect.NoError(t, worker.Run(ctx))
			if got := history(r); got != "1:1" {
				t.Errorf("context first is %v: runs %s", contextFirst, got)
			}
		})
	}
}

func TestLeaseCountsFromTheClaimAndNotFromALateReply(t *testing.T) {
	for _, late := range []time.Duration{8 * time.Second, 20 * time.Second, time.Minute} {
		broker := &rig.Faulty{}
		broker.AfterClaim = func() { time.Sleep(late); broker.Fail(adapters.ErrUnreachable) }
		inBubble(t, queuemanager.Config{}, withBroker(broker), func(t *testing.T, r *rig.Rig) {
			r.Push("q", 1)
			expiry := time.Now().Add(slmq.DefaultLease)
			r.Start(sleeper(time.Hour), "q")
			time.Sleep(2 * time.Minute)
			if runs := r.Outcomes(); (len(runs) == 0) != (late == time.Minute) || len(runs) > 0 && !runs[0].At.Before(expiry) {
				t.Errorf("with a reply %v late: %+v", late, runs)
			}
		})
	}
}

func TestTasksCloseToBurialRunOneAtATime(t *testing.T) {
	plain(t, func(t *testing.T, r *rig.Rig) {
		r.Push("q", 8)
		for range 3 {
			claimAll(t, r)
			time.Sleep(2 * time.Second)
		}
		var running atomic.Int64
		r.Start(rig.Job(func(context.Context, int) error {
			defer running.Add(-1)
			if running.Add(1) > 1 {
				t.Error("two ran together")
			}
			time.Sleep(5 * time.Minute)
			return nil
		}), "q")
		time.Sleep(3 * time.Hour)
		if got := history(r); strings.Count(got, "1:1") != 8 {
			t.Errorf("runs %s", got)
		}
	})
}
