package inspect_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// countingStore is the adapter of one store, and counts the calls to its tables and the rows that they touch.
type countingStore struct {
	adapters.Store
	calls, rows atomic.Int64
}

func (*countingStore) Schemes() []string { return []string{"counting"} }

func (s *countingStore) Connect(string, adapters.ConnectOptions) (adapters.Broker, error) {
	return s, nil
}

func (s *countingStore) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	return tasks.Open(s, spec), nil
}

func (s *countingStore) Close() error { return s.Store.(adapters.Broker).Close() }

func (s *countingStore) Table(queue string, history adapters.History) adapters.Table {
	return countingTable{s.Store.Table(queue, history), s}
}

type countingTable struct {
	adapters.Table
	store *countingStore
}

func (t countingTable) count(rows int) {
	t.store.calls.Add(1)
	t.store.rows.Add(int64(rows))
}

func (t countingTable) Read(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	t.count(len(ids))
	return t.Table.Read(ctx, ids, whole)
}

func (t countingTable) Update(ctx context.Context, updates []adapters.Update) []error {
	t.count(len(updates))
	return t.Table.Update(ctx, updates)
}

func (t countingTable) List(ctx context.Context, query adapters.Query) ([]adapters.Row, string, error) {
	rows, next, err := t.Table.List(ctx, query)
	t.count(len(rows))
	return rows, next, err
}

func TestRetryOfATreeCostsInStepWithItsFailedChildren(t *testing.T) {
	t.Parallel()
	for name, onRedis := range map[string]bool{"SQLite": false, "Redis": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := 3_000
			if !onRedis && os.Getenv("SLMQ_TEST_LONG") == "" {
				n = 300 // SQLite is slow under the race detector
			}
			small, large := costOfRetries(t, onRedis, n), costOfRetries(t, onRedis, 10*n)
			for what := range small {
				if large[what] > 11*small[what] {
					t.Errorf("%s: %d for %d children, and %d for ten times as many", what, small[what], n, large[what])
				}
			}
		})
	}
}

var commandsProcessed = regexp.MustCompile(`total_commands_processed:(\d+)`)

// costOfRetries fails every child of a tree, and retries them: first by the root's id, and then all that have failed.
func costOfRetries(t *testing.T, onRedis bool, children int) map[string]int64 {
	var adapter adapters.Adapter = sqlite.Adapter{}
	url, commands := rig.SQLite(t), func() int64 { return 0 }
	if onRedis {
		server := testserver.Redis(t)
		adapter, url = redis.Adapter{}, "redis://"+server.Addr
		commands = func() int64 {
			n, err := strconv.ParseInt(commandsProcessed.FindStringSubmatch(server.RedisCLI("info", "stats"))[1], 10, 64)
			expect.NoError(t, err)
			return n
		}
	}
	broker, err := adapter.Connect(url, adapters.ConnectOptions{})
	expect.NoError(t, err)
	store := &countingStore{Store: broker.(adapters.Store)}
	r := rig.New(t, queuemanager.Config{URL: "counting:"}, queuemanager.Options{Adapters: []adapters.Adapter{store}})
	q, err := inspect.New(r.Manager).Queue("q")
	expect.NoError(t, err)
	root, err := r.Pusher().Queue("q").PushTask(t.Context(), named("root", slmq.Children(slices.Repeat([]slmq.Task{named("child")}, children)...)))
	expect.NoError(t, err)
	settleAll(t, r.Driver("q"), adapters.Done, 1)

	costs := map[string]int64{}
	measure := func(what string, retry func()) {
		settleAll(t, r.Driver("q"), adapters.Bury, children)
		calls, rows, before := store.calls.Load(), store.rows.Load(), commands()
		retry()
		costs["calls "+what], costs["rows "+what] = store.calls.Load()-calls, store.rows.Load()-rows
		costs["Redis commands "+what] = commands() - before
		expect.Equal(t, "waiting", count(t, q, adapters.Waiting), children)
		expect.Equal(t, "failed", count(t, q, adapters.Failed), 0)
	}
	measure("by the root", func() {
		expect.NoError(t, errors.Join(q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, root)...))
	})
	measure("for all", func() {
		expect.Equal(t, "outcome", changeAll(t, q, adapters.Retry, inspect.Filter{}, func() {}), inspect.Outcome{Changed: children})
	})
	return costs
}

// settleAll claims so many tasks, and ends them all alike.
func settleAll(t *testing.T, driver adapters.Driver, verb adapters.Verb, n int) {
	var settles []adapters.Settle
	expect.Eventually(t, "all are settled", func() bool {
		reply, err := driver.Exchange(t.Context(), settles, adapters.Claim{Max: min(n, adapters.MaxPage), Lease: time.Hour})
		expect.NoError(t, errors.Join(append(reply.Errors, err)...))
		n, settles = n-len(reply.Deliveries), nil
		for _, d := range reply.Deliveries {
			settles = append(settles, adapters.Settle{Delivery: d, Verb: verb, Error: "boom"})
		}
		return n == 0 && settles == nil
	})
}
