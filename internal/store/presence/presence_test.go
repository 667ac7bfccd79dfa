package presence

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// store is SQLite on a clock that the test moves, with replies that it can lose.
type store struct {
	adapters.Store
	elapsed atomic.Int64
	lossy   bool
}

func newStore(t *testing.T) *store {
	s, start := &store{}, time.Date(2030, 1, 1, 9, 58, 30, 0, time.UTC)
	clock := func() time.Time { return start.Add(time.Duration(s.elapsed.Load())) }
	broker, err := sqlite.Adapter{Clock: clock}.Connect("sqlite:"+filepath.Join(t.TempDir(), "slmq.db"), adapters.ConnectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { broker.Close() })
	s.Store = broker.(adapters.Store)
	return s
}

func (s *store) Commit(ctx context.Context, txns []adapters.Txn) []error {
	if errs := s.Store.Commit(ctx, txns); !s.lossy {
		return errs
	}
	return batch.Fail(len(txns), adapters.ErrUnreachable)
}

// worker returns a function that counts successes and reports them.
func (s *store) worker(t *testing.T, id string) func(succeeded int64, alive bool) {
	own := newTally("q", Worker{ID: id})
	return func(succeeded int64, alive bool) {
		for range succeeded {
			own.run("job", time.Second, time.Minute, events.JobStatusSuccess)
		}
		reporter{s, []*tally{own}, zap.NewNop()}.report(t.Context(), time.Minute, alive)
	}
}

func (s *store) expect(t *testing.T, workers int, succeeded ...int64) {
	t.Helper()
	live, err := Workers(t.Context(), s, "q")
	if err != nil || len(live) != workers {
		t.Errorf("workers: got %v, %v; want %d", live, err, workers)
	}
	minutes, err := Minutes(t.Context(), s, "q", len(succeeded))
	if err != nil {
		t.Fatal(err)
	}
	for i, minute := range minutes {
		if minute.Succeeded != succeeded[i] {
			t.Errorf("minute %v: got %d, want %d", minute.Start, minute.Succeeded, succeeded[i])
		}
	}
}

func TestCountsByMinuteAndForgets(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	report := s.worker(t, "a")
	for n := range int64(3) { // into the next hour, and each time past the life of the record
		s.elapsed.Store(n * int64(time.Minute))
		report(n+1, true)
	}
	s.expect(t, 1, 0, 1, 2, 3)
	s.elapsed.Add(int64(lifetime + time.Second))
	s.expect(t, 0, 1, 2, 3)
	s.elapsed.Add(int64(History + time.Hour))
	s.expect(t, 0, make([]int64, 2*History/time.Minute)...)
}

func TestALostReplyCountsNothingTwice(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	report := s.worker(t, "a")
	s.lossy = true
	report(5, true)
	s.lossy = false
	report(2, false)
	s.expect(t, 0, 7)
	expect.Equal(t, "the job's runs", s.jobs(t, time.Hour).Jobs["job"].RunTime.Count(), 7)
}

func TestWorkersShareTheCounts(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	var workers sync.WaitGroup
	for _, id := range []string{"a", "b", "c", "d"} {
		workers.Go(func() {
			report := s.worker(t, id)
			for range 5 {
				report(1, true)
			}
		})
	}
	workers.Wait()
	s.expect(t, 4, 20)
	expect.Equal(t, "the job's runs", s.jobs(t, History).Jobs["job"].WaitTime.Count(), 20)
}

// silentStore answers no call.
type silentStore struct {
	adapters.Store
	calls atomic.Int64
}

func (s *silentStore) Get(ctx context.Context, _ []adapters.Key) ([]adapters.Record, time.Time, error) {
	s.calls.Add(1)
	<-ctx.Done()
	return nil, time.Time{}, ctx.Err()
}

func TestASilentStoreDelaysNoStartAndBarelyAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, bus := &silentStore{}, &events.Bus{}
		Strategy(map[string]Queue{"a": {Store: s}, "b": {Store: s}}, zap.NewNop()).Attach(bus)
		ctx, stop := context.WithCancel(t.Context())
		start, onPanic := time.Now(), func(value any) { t.Error(value) }
		bus.Bootstrap.Emit(ctx, &events.Bootstrap{}, onPanic)
		time.Sleep(time.Minute + time.Second)
		stop()
		bus.Finish.Emit(t.Context(), &events.Finish{}, onPanic)
		if extra, calls := time.Since(start)-time.Minute-time.Second, s.calls.Load(); extra > farewell || calls > int64(time.Minute/interval) {
			t.Errorf("it added %v, and made %d calls", extra, calls)
		}
	})
}
