package slmq_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/strategies"
)

type entries = []*slmq.Entry[int]

// batchLog notes the calls of a batch job named "job".
type batchLog struct {
	mu       sync.Mutex
	start    time.Time
	payloads [][]int
	times    []time.Duration
}

// newBatchJob returns a job that succeeds if execute is nil.
func newBatchJob(execute slmq.BatchJobFunc[int], options ...slmq.Option) (slmq.Handler, *batchLog) {
	log := &batchLog{start: time.Now()}
	return slmq.HandleBatch(slmq.Define[int]("job", options...), slmq.BatchJobFunc[int](func(ctx context.Context, batch entries) error {
		var payloads []int
		for _, entry := range batch {
			payloads = append(payloads, entry.Payload)
		}
		log.mu.Lock()
		log.payloads, log.times = append(log.payloads, payloads), append(log.times, time.Since(log.start))
		log.mu.Unlock()
		if execute == nil {
			return nil
		}
		return execute(ctx, batch)
	})), log
}

func (l *batchLog) calls() [][]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.payloads)
}

func (l *batchLog) sizes() (sizes []int) {
	for _, call := range l.calls() {
		sizes = append(sizes, len(call))
	}
	return sizes
}

// String spells the calls as size@time.
func (l *batchLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var calls []string
	for i, call := range l.payloads {
		calls = append(calls, fmt.Sprintf("%d@%v", len(call), l.times[i]))
	}
	return strings.Join(calls, " ")
}

func startAll(t *testing.T, r *rig.Rig, jobs ...slmq.Handler) *slmq.Worker {
	t.Helper()
	worker, err := r.Worker(jobs, "q")
	expect.NoError(t, err)
	expect.NoError(t, worker.Start(t.Context()))
	t.Cleanup(func() { expect.NoError(t, worker.Shutdown(context.Background())) })
	return worker
}

func pushJob(t *testing.T, r *rig.Rig, job string, payload any, options ...slmq.Option) string {
	t.Helper()
	id, err := r.Pusher().Queue("q").Push(t.Context(), job, payload, options...)
	expect.NoError(t, err)
	return id
}

func oneSlot(t *testing.T, test func(*testing.T, *rig.Rig), strategies ...events.Strategy) {
	t.Helper()
	inBubble(t, slots(1, 0), queuemanager.Options{Strategies: strategies}, test)
}

func TestABatchRunsWhenItIsFullOrItsTimeIsUp(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(nil, slmq.BatchSize(10), slmq.BatchWait(2*time.Minute))
		r.Push("q", 23)
		r.Start(job, "q")
		time.Sleep(time.Minute)
		expect.Equal(t, "tasks whose leases ran out", len(claimAll(t, r)), 0)
		r.Push("q", 2)
		time.Sleep(5 * time.Minute)
		expect.Equal(t, "calls", log.String(), "10@0s 10@0s 5@2m0s")
		expect.Equal(t, "runs", strings.Count(history(r), "1:1"), 25)
	})
}

func TestABatchWithNoWaitTakesWhatIsThere(t *testing.T) {
	broker := &rig.Faulty{}
	inBubble(t, slots(1, 0), withBroker(broker), func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(nil, slmq.BatchSize(500), slmq.BatchWait(0))
		r.Push("q", 1200)
		r.Start(job, "q")
		time.Sleep(time.Second)
		expect.Equal(t, "calls", log.String(), "500@0s 500@0s 200@0s")
		if calls := broker.Calls.Load(); calls > 25 {
			t.Errorf("it took %d calls to the broker", calls)
		}
	})
}

func TestTheConfigurationSetsSizeAndWaitApart(t *testing.T) {
	for setting, want := range map[string]string{"{size: 2}": "2@0s 1@1m0s", "{wait: 5s}": "3@5s", "{wait: 0s}": "3@0s"} {
		var config queuemanager.Config
		expect.NoError(t, queuemanager.Setting("jobs: {job: {batch: "+setting+"}}").Decode(&config))
		inBubble(t, config, queuemanager.Options{}, func(t *testing.T, r *rig.Rig) {
			job, log := newBatchJob(nil, slmq.BatchSize(10), slmq.BatchWait(time.Minute))
			r.Push("q", 3)
			r.Start(job, "q")
			time.Sleep(2 * time.Minute)
			expect.Equal(t, setting, log.String(), want)
		})
	}
}

func TestBadBatchSettingsAreRefused(t *testing.T) {
	r := rig.New(t, queuemanager.Config{}, queuemanager.Options{})
	batchJob := func(option slmq.Option) slmq.Handler { job, _ := newBatchJob(nil, option); return job }
	for want, job := range map[string]slmq.Handler{
		"size is 0":       batchJob(slmq.BatchSize(0)),
		"size is 1001":    batchJob(slmq.BatchSize(1001)),
		"wait is -1s":     batchJob(slmq.BatchWait(-time.Second)),
		"wait is 2h":      batchJob(slmq.BatchWait(2 * time.Hour)),
		"is no batch job": failing(slmq.BatchSize(5)),
	} {
		_, err := r.Worker([]slmq.Handler{job}, "q")
		expect.ErrorContains(t, err, want)
	}
	expect.ErrorContains(t, r.Pusher().Queue("q").Check(slmq.NewTask("job", 1, slmq.BatchSize(5))), "on the job's definition")
}

func TestEachEntryHasItsOwnOutcome(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(func(ctx context.Context, batch entries) error {
			if slmq.Current(ctx) != nil || slmq.Current(batch[0].Context()).ID() != batch[0].ID() {
				t.Error("a context has the wrong run")
			}
			if len(batch) == 5 {
				for i, err := range []error{nil, errNo, slmq.Bury(errNo), slmq.RetryAfter(time.Minute, errNo), slmq.Release(2 * time.Minute)} {
					batch[i].Fail(err)
				}
			}
			return nil
		})
		r.Push("q", 5)
		pushJob(t, r, "job", "no number")
		r.Start(job, "q")
		time.Sleep(5 * time.Minute)
		expect.Equal(t, "calls", log.calls(), [][]int{{0, 1, 2, 3, 4}, {1}, {3}, {4}})
		expect.Equal(t, "runs", history(r), "1:1 1:3 1:2 1:3 1:3 1:2 2:1 2:1 1:1")
		expect.ErrorContains(t, r.Outcomes()[5].Err, "cannot read the payload")
	})
}

func TestAFailureOfTheCallFailsEveryEntry(t *testing.T) {
	for text, fail := range map[string]func(*testing.T, context.Context) error{
		"failed: no":          func(*testing.T, context.Context) error { return errNo },
		"panic: 42":           func(*testing.T, context.Context) error { panic(42) },
		"Goexit":              func(*testing.T, context.Context) error { runtime.Goexit(); return nil },
		"timed out after 20s": func(_ *testing.T, ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"stuck":               func(t *testing.T, _ context.Context) error { <-t.Context().Done(); return t.Context().Err() },
	} {
		oneSlot(t, func(t *testing.T, r *rig.Rig) {
			job, _ := newBatchJob(func(ctx context.Context, batch entries) error {
				if batch[0].Attempt() == 1 {
					return fail(t, ctx)
				}
				return nil
			}, slmq.Timeout(20*time.Second))
			r.Push("q", 3)
			r.Start(job, "q")
			time.Sleep(time.Minute)
			expect.Equal(t, text, history(r), "1:3 1:3 1:3 2:1 2:1 2:1")
			for _, run := range r.Outcomes()[:3] {
				expect.ErrorContains(t, run.Err, text)
			}
		})
	}
}

func TestNoTaskIsBuriedForAnothersFault(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(func(_ context.Context, batch entries) error {
			if slices.ContainsFunc(batch, func(e *slmq.Entry[int]) bool { return e.Payload == 1 }) {
				panic("poison")
			}
			return nil
		}, slmq.Attempts(3), slmq.BackoffFunc(func(int) time.Duration { return time.Second }))
		r.Push("q", 3)
		r.Start(job, "q")
		time.Sleep(time.Minute)
		expect.Equal(t, "sizes", log.sizes(), []int{3, 3, 1, 1, 1})
		expect.Equal(t, "burials", strings.Count(history(r), ":2"), 1)
	})
}

func TestADeadlineThatPassesInABatchBuriesNoTaskForAnothersFault(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		backoff := slmq.BackoffFunc(func(int) time.Duration { return time.Second })
		job, log := newBatchJob(func(_ context.Context, batch entries) error {
			if slices.ContainsFunc(batch, func(e *slmq.Entry[int]) bool { return e.Payload == 1 }) {
				return errNo
			}
			return nil
		}, slmq.RetryFor(time.Minute), slmq.BatchWait(2*time.Minute), backoff)
		r.Push("q", 3)
		r.Start(job, "q")
		time.Sleep(time.Hour)
		expect.Equal(t, "sizes", log.sizes(), []int{3, 3, 1, 1, 1})
		expect.Equal(t, "burials", strings.Count(history(r), ":2"), 1)
	})
}

func TestTasksThatKeepLosingTheirLeasesRunAlone(t *testing.T) {
	for lost, want := range map[int][]int{1: {3}, 2: {1, 1, 1}, 5: nil} {
		plain(t, func(t *testing.T, r *rig.Rig) {
			r.Push("q", 3)
			for range lost {
				claimAll(t, r)
				time.Sleep(2 * time.Second)
			}
			job, log := newBatchJob(nil, slmq.BatchWait(5*time.Minute))
			r.Start(job, "q")
			time.Sleep(10 * time.Minute)
			expect.Equal(t, fmt.Sprint("sizes after ", lost), log.sizes(), want)
			expect.Equal(t, "outcomes", len(r.Outcomes()), 3)
		})
	}
}

func TestAFillingBatchNeitherStarvesNorHoardsOtherTasks(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(nil, slmq.BatchSize(1000), slmq.BatchWait(time.Hour))
		slow := slmq.Handle(slmq.Define[int]("slow"), slmq.JobFunc[int](func(context.Context, int) error { time.Sleep(time.Minute); return nil }))
		r.Push("q", 40)
		for i := range 30 {
			pushJob(t, r, "slow", i)
		}
		startAll(t, r, job, slow)
		synctest.Wait()
		stats, err := adapters.Inspect(r.Driver("q")).Stats(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "tasks left to other workers", stats.Counts[adapters.Waiting], 29)
		time.Sleep(31 * time.Minute)
		expect.Equal(t, "plain runs", history(r), strings.TrimSpace(strings.Repeat("1:1 ", 30)))
		time.Sleep(30 * time.Minute)
		expect.Equal(t, "calls", log.String(), "40@1h0m0s")
	})
}

func TestABatchIsBoundedInBytesAndHasOneTimeout(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		var sizes []int
		job := slmq.HandleBatch(slmq.Define[[]byte]("job"), slmq.BatchJobFunc[[]byte](func(_ context.Context, batch []*slmq.Entry[[]byte]) error {
			sizes = append(sizes, len(batch))
			return nil
		}))
		for range 3 {
			pushJob(t, r, "job", make([]byte, 11<<20))
		}
		pushJob(t, r, "job", []byte("x"), slmq.Timeout(time.Hour))
		worker := r.Start(job, "q")
		time.Sleep(time.Minute)
		expect.NoError(t, worker.Shutdown(t.Context()))
		expect.Equal(t, "sizes", sizes, []int{2, 1, 1})
	})
}

func TestAStopHandsBackABatchThatIsNotFull(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(nil, slmq.BatchWait(time.Hour))
		r.Push("q", 7)
		worker := r.Start(job, "q")
		time.Sleep(time.Second)
		worker.Stop("test")
		expect.NoError(t, worker.Wait())
		expect.Equal(t, "calls", log.String(), "")
		assertHandedBack(t, r, 7)
	})
}

func TestAShutdownHandsBackARunningBatchInTime(t *testing.T) {
	for _, deaf := range []bool{false, true} {
		oneSlot(t, func(t *testing.T, r *rig.Rig) {
			job, _ := newBatchJob(func(ctx context.Context, _ entries) error {
				if deaf {
					ctx = t.Context()
				}
				<-ctx.Done()
				return ctx.Err()
			}, slmq.BatchSize(3))
			r.Push("q", 3)
			worker := r.Start(job, "q")
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			expect.NoError(t, worker.Shutdown(ctx))
			assertHandedBack(t, r, 3)
		})
	}
}

func TestStrategiesStopAWorkerWithBatches(t *testing.T) {
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(nil, slmq.BatchSize(4), slmq.BatchWait(time.Hour))
		r.Push("q", 6)
		expect.NoError(t, r.Start(job, "q").Wait())
		expect.Equal(t, "calls until empty", log.String(), "4@0s 2@0s")
	}, strategies.UntilEmpty())
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(nil, slmq.BatchSize(4))
		r.Push("q", 10)
		expect.NoError(t, r.Start(job, "q").Wait())
		expect.Equal(t, "sizes for 7 runs", log.sizes(), []int{4, 3})
		assertHandedBack(t, r, 3)
	}, strategies.MaxRuns(7))
}

func TestListenersWrapEachEntry(t *testing.T) {
	type idKey struct{}
	var emitted int
	wrapper := events.NewStrategy("wrapper", func(bus *events.Bus) {
		bus.ProcessJob.On(func(_ context.Context, e *events.ProcessJob) {
			position, execute := emitted, e.Execute
			emitted++
			e.Execute = func(ctx context.Context) error {
				ctx = context.WithValue(ctx, idKey{}, e.ID)
				if position == 1 || !e.InBatch {
					return slmq.Bury(errors.New("not allowed"))
				}
				if err := execute(ctx); err == nil {
					return nil
				}
				return execute(ctx)
			}
		})
	})
	oneSlot(t, func(t *testing.T, r *rig.Rig) {
		job, log := newBatchJob(func(_ context.Context, batch entries) error {
			for _, entry := range batch {
				if entry.Context().Value(idKey{}) != entry.ID() {
					t.Errorf("entry %d lacks its wrapper's context", entry.Payload)
				}
				if entry.Payload == 2 && len(batch) > 1 {
					entry.Fail(errNo)
				}
			}
			return nil
		})
		r.Push("q", 4)
		r.Start(job, "q")
		time.Sleep(time.Minute)
		expect.Equal(t, "calls", log.calls(), [][]int{{0, 2, 3}, {2}})
		expect.Equal(t, "runs", history(r), "1:1 1:2 1:1 1:1")
	}, wrapper)
}

func TestABatchJobRunsOfflineWithOneEntry(t *testing.T) {
	r := rig.New(t, queuemanager.Config{URL: "offline:"}, queuemanager.Options{})
	job, log := newBatchJob(func(_ context.Context, batch entries) error { batch[0].Fail(errNo); return nil }, slmq.BatchWait(time.Hour))
	r.RunOffline([]slmq.Handler{job})
	_, err := r.Pusher().Queue("q").Push(t.Context(), "job", 7)
	expect.ErrorIs(t, err, errNo)
	expect.Equal(t, "calls", log.calls(), [][]int{{7}})
}
