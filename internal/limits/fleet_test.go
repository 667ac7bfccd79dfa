package limits_test

import (
	"cmp"
	"context"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/limits"
	"github.com/slmq/go-slmq/internal/memory"
	"github.com/slmq/go-slmq/internal/tracking"
)

// patience is how long a test waits for what must happen.
const patience = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fleet is a broker and a store, shared by workers with the same rules.
type fleet struct {
	t      testing.TB
	broker adapters.Broker
	store  *flakyStore
	rules  limits.Rules
	lease  time.Duration
	ahead  atomic.Int64 // of the store's clock, in nanoseconds
}

func newFleet(t testing.TB, lanes bool, rules limits.Rules) *fleet {
	f := &fleet{t: t, rules: rules, lease: 10 * time.Minute}
	adapter := sqlite.Adapter{Clock: func() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }}
	file, err := adapter.Connect("sqlite:"+filepath.Join(t.TempDir(), "slmq.db"), adapters.ConnectOptions{})
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	if f.broker, f.store = file, (&flakyStore{Store: file.(adapters.Store)}); !lanes {
		f.broker = &memory.Server{}
	}
	return f
}

// eachBroker runs a test over a broker with lanes, and over one without.
func eachBroker(t *testing.T, rules limits.Rules, test func(*testing.T, *fleet)) {
	t.Parallel()
	for name, lanes := range map[string]bool{"lanes": true, "parking": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFleet(t, lanes, rules))
		})
	}
}

func (f *fleet) advance(d time.Duration) { f.ahead.Add(int64(d)) }

// flakyStore lets a test decide the fate of each commit.
type flakyStore struct {
	adapters.Store
	commit atomic.Pointer[func(apply func() []error, txns []adapters.Txn) []error]
}

func (s *flakyStore) Commit(ctx context.Context, txns []adapters.Txn) []error {
	apply := func() []error { return s.Store.Commit(ctx, txns) }
	if commit := s.commit.Load(); commit != nil {
		return (*commit)(apply, txns)
	}
	return apply()
}

// counter counts what the broker itself delivers.
type counter struct {
	adapters.Driver
	adapters.Inspector
	delivered atomic.Int64
}

func (c *counter) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	reply, err := c.Driver.Exchange(ctx, settles, claim)
	c.delivered.Add(int64(len(reply.Deliveries)))
	return reply, err
}

// Purge is for a broker that is empty already.
func (c *counter) Purge(context.Context) error { return nil }

// worker is one process's driver of a queue.
type worker struct {
	adapters.Driver
	*fleet
	raw *counter
}

func (f *fleet) worker(queue string) worker {
	history := adapters.History{Age: time.Hour, Count: 10_000}
	raw, err := f.broker.Open(adapters.QueueSpec{Name: queue, History: history})
	must(f.t, err)
	counted := &counter{Driver: raw, Inspector: adapters.Inspect(raw)}
	tracked := tracking.Wrap(counted, tracking.Config{Queue: queue, Store: f.store, History: history, Logger: zap.NewNop()})
	driver, err := limits.Wrap(limits.WithShelves(tracked, tracked, f.store, queue), f.store, queue, f.rules)
	must(f.t, err)
	return worker{driver, f, counted}
}

func (w worker) push(n int, job, key string) {
	w.t.Helper()
	for ; n > 0; n -= 1000 {
		ms := make([]adapters.Message, min(n, 1000))
		for i := range ms {
			ms[i] = adapters.Message{ID: xid.New().String(), Job: job, Key: key, Profile: adapters.DefaultProfile}
		}
		must(w.t, batch.First(w.Send(w.t.Context(), ms)))
	}
}

func settles(verb adapters.Verb, deliveries []*adapters.Delivery) (all []adapters.Settle) {
	for _, d := range deliveries {
		all = append(all, adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally})
	}
	return all
}

func (w worker) exchange(settles []adapters.Settle, claim adapters.Claim) []*adapters.Delivery {
	w.t.Helper()
	claim.Lease = w.lease
	reply, err := w.Exchange(w.t.Context(), settles, claim)
	must(w.t, cmp.Or(err, batch.First(reply.Errors)))
	return reply.Deliveries
}

func (w worker) finish(deliveries ...*adapters.Delivery) {
	w.t.Helper()
	w.exchange(settles(adapters.Done, deliveries), adapters.Claim{})
}

// take waits for n tasks, and checks that no more are to be had.
func (w worker) take(n int) (got []*adapters.Delivery) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); len(got) < n && time.Now().Before(deadline); {
		got = append(got, w.exchange(nil, adapters.Claim{Max: 10, Wait: time.Second})...)
	}
	if got = append(got, w.exchange(nil, adapters.Claim{Max: 10})...); len(got) != n {
		w.t.Fatalf("got %d tasks, want %d", len(got), n)
	}
	return got
}

func (w worker) waiting() int64 {
	w.t.Helper()
	stats, err := adapters.Inspect(w.Driver).Stats(w.t.Context())
	must(w.t, err)
	return stats.Counts[adapters.Waiting]
}

func jobRule(rule limits.Rule) limits.Rules {
	return limits.Rules{Jobs: map[string]limits.Rule{"job": rule}}
}

func running(n int) limits.Limit { return limits.Limit{Running: n} }
