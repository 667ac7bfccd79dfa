package schedules_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// names returns the names on all the pages of a query.
func (p *process) names(query schedules.Query) (names []string) {
	p.w.t.Helper()
	for {
		page, err := p.List(p.w.t.Context(), query)
		expect.NoError(p.w.t, err)
		for _, state := range page.States {
			names = append(names, state.Name)
		}
		if page.Next == "" {
			return names
		}
		query.After = page.Next
	}
}

func numbered(format string, n int) (all []schedules.Schedule, names []string) {
	for i := range n {
		all, names = append(all, hourly(fmt.Sprintf(format, i))), append(names, fmt.Sprintf(format, i))
	}
	return all, names
}

// expectCost expects no more than so many calls to the store, and records read or written.
func (w *world) expectCost(what string, calls, records int, do func()) {
	w.t.Helper()
	w.calls.Store(0)
	w.records.Store(0)
	do()
	w.t.Logf("%s: %d calls, %d records", what, w.calls.Load(), w.records.Load())
	if w.calls.Load() > int64(calls) || w.records.Load() > int64(records) {
		w.t.Errorf("%s costs more than %d calls or %d records", what, calls, records)
	}
}

func TestTheCostFollowsWhatIsDue(t *testing.T) {
	for _, name := range []string{"sqlite", "redis", "postgres"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, deployments[name](t))
			p, n := w.open(), testapp.Scale(1500, 100_000)
			all, names := numbered("s%06d", n)
			often := hourly("often")
			often.Every = 10 * time.Minute
			w.expectCost("storing all", n/40, 3*n, func() { p.put(all...) })
			w.expectCost("storing one", 4, 8, func() { p.put(often) })

			w.expectCost("nothing due", 4, 3, p.tick)
			w.expectCost("one due", 8, 8, func() { p.tickAfter(10 * time.Minute) })
			w.expectCost("a page", 6, 110, func() {
				page, err := p.List(t.Context(), schedules.Query{After: names[n-300], Limit: 100})
				expect.NoError(t, err)
				expect.Equal(t, "the next page", page.Next, names[n-200])
			})
			w.expectCost("all due", n/100+15, 3*n+n/100+15, func() { p.tickAfter(50 * time.Minute) })

			want := []string{"often 10", "often 60"}
			for _, name := range names {
				want = append(want, name+" 60")
			}
			w.expectTicks(want...)
			expect.Equal(t, "the list", p.names(schedules.Query{Prefix: "s"}), names)
		})
	}
}

func TestTheListFollowsConcurrentPutsAndRemovals(t *testing.T) {
	w, p := newProcess(t, hourly("1/configured"))
	processes := []*process{p, w.open(), w.open()}
	expect.NoError(t, together(processes, func(i int, p *process) error {
		all, _ := numbered(fmt.Sprint(i, "/%03d"), 600)
		for some := range slices.Chunk(all, 100) {
			if err := p.Put(t.Context(), some...); err != nil {
				return err
			}
		}
		return nil
	}))
	_, first := numbered("0/%03d", 600)
	_, second := numbered("1/%03d", 600)
	_, third := numbered("2/%03d", 600)
	expect.Equal(t, "all names", p.names(schedules.Query{Limit: 170}), slices.Concat(first, second, []string{"1/configured"}, third))
	expect.Equal(t, "a prefix's names", p.names(schedules.Query{Prefix: "2/1", Limit: 50}), third[100:200])

	// So many names in a row include a whole leaf of the directory.
	gone := slices.Concat(second, third[:450])
	expect.NoError(t, together(processes, func(i int, p *process) error {
		for ; i < len(gone); i += len(processes) {
			if err := p.Remove(t.Context(), gone[i]); err != nil {
				return err
			}
		}
		return nil
	}))
	p.put(hourly(second[300]))
	expect.Equal(t, "what is left", p.names(schedules.Query{}), slices.Concat(first, []string{second[300], "1/configured"}, third[450:]))

	_, err := p.List(t.Context(), schedules.Query{Limit: schedules.MaxPage + 1})
	expect.ErrorIs(t, err, schedules.ErrInvalid)
}

func TestMoreUnreadableSchedulesThanABatchStopNoOther(t *testing.T) {
	w, p := newProcess(t)
	txn := adapters.Txn{Part: "schedules"}
	for i := range 600 {
		txn.Writes = append(txn.Writes, adapters.Write{Name: fmt.Sprint("schedule:", i), Value: []byte(`{"v":2}`), Index: "schedules:a"})
	}
	expect.NoError(t, p.store().Commit(t.Context(), []adapters.Txn{txn})...)
	p.put(hourly("s"))
	p.tickAfter(time.Hour)
	w.expectTicks("s 60")
}

// yearlyStore gives every queue one schedule that is far from due.
type yearlyStore struct {
	adapters.Store
	calls atomic.Int64
}

func (s *yearlyStore) Resolve(string) (*slmq.Backend, error) { return &slmq.Backend{Store: s}, nil }

func (s *yearlyStore) Get(_ context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	s.calls.Add(1)
	return slices.Repeat([]adapters.Record{{Version: 1}}, len(keys)), time.Now(), nil
}

func (s *yearlyStore) Due(_ context.Context, index string, _ time.Duration, _ int) ([]adapters.Record, error) {
	s.calls.Add(1)
	const record = `{"v":1,"due":"2100-01-01T00:00:00Z","definition":{"cron":"@yearly","queue":%q}}`
	return []adapters.Record{{Version: 1, Value: fmt.Appendf(nil, record, strings.TrimPrefix(index, "schedules:"))}}, nil
}

func TestAnIdleWorkerReadsOnceInFiveSecondsForAllItsQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, bus := &yearlyStore{}, &events.Bus{}
		scheduler, err := schedules.New(schedules.Config{Queues: store, Logger: zap.NewNop()})
		expect.NoError(t, err)
		_, queues := numbered("q%d", 20)
		scheduler.Strategy(queues).Attach(bus)
		bus.Bootstrap.Emit(t.Context(), &events.Bootstrap{}, nil)

		time.Sleep(time.Second)
		store.calls.Store(0)
		time.Sleep(time.Hour)
		expect.Equal(t, "the calls in an hour", store.calls.Load(), 720)
	})
}
