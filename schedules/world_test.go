package schedules_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func TestMain(m *testing.M) {
	testserver.IsolateAWS()
	m.Run()
}

func onSQLite(t *testing.T) queuemanager.Config { return queuemanager.Config{URL: rig.SQLite(t)} }

var deployments = map[string]func(*testing.T) queuemanager.Config{
	"sqlite": onSQLite,
	"redis": func(t *testing.T) queuemanager.Config {
		return queuemanager.Config{URL: "redis://" + testserver.Redis(t).Addr}
	},
	"cluster": func(t *testing.T) queuemanager.Config {
		return queuemanager.Config{URL: "redis://" + testserver.RedisCluster(t)[0].Addr + "?cluster=true"}
	},
	"postgres": func(t *testing.T) queuemanager.Config {
		return queuemanager.Config{URL: testserver.PostgresURL(testserver.Postgres(t).Addr)}
	},
	"beanstalkd": func(t *testing.T) queuemanager.Config {
		return queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: "redis://" + testserver.Redis(t).Addr}
	},
	"sqs": func(t *testing.T) queuemanager.Config {
		return queuemanager.Config{
			URL: "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr, Store: rig.SQLite(t),
			Queues: map[string]queuemanager.QueueConfig{"a": {}, "b": {Name: "b.fifo"}},
		}
	},
}

// world is a deployment whose schedules live by a clock that only the test moves.
// That starts five minutes after midnight.
type world struct {
	t        *testing.T
	config   queuemanager.Config
	midnight time.Time
	elapsed  atomic.Int64 // since midnight

	calls, records atomic.Int64 // the store's work for schedules

	mu       sync.Mutex
	pushed   map[string]string // "NAME MINUTES" of each tick's task, by its id
	onCommit func(apply func() []error) []error
}

func newWorld(t *testing.T, config queuemanager.Config) *world {
	w := &world{t: t, config: config, midnight: time.Now().UTC().Truncate(24 * time.Hour).Add(24 * time.Hour), pushed: map[string]string{}}
	w.advance(5 * time.Minute)
	return w
}

func (w *world) advance(d time.Duration) { w.elapsed.Add(int64(d)) }
func (w *world) now() time.Time          { return w.midnight.Add(time.Duration(w.elapsed.Load())) }

// process is one program of a world.
type process struct {
	*rig.Rig
	*schedules.Scheduler
	w *world
}

func (w *world) open(configured ...schedules.Schedule) *process {
	w.t.Helper()
	r := rig.New(w.t, w.config, queuemanager.Options{
		Adapters: []adapters.Adapter{
			worldAdapter{sqlite.Adapter{}, w}, worldAdapter{redis.Adapter{}, w}, worldAdapter{postgres.Adapter{}, w},
			beanstalk.Adapter{}, sqs.Adapter{},
		},
		Schedules:  configured,
		Strategies: []events.Strategy{events.NewStrategy("world", w.attach)},
	})
	scheduler, err := r.Schedules()
	expect.NoError(w.t, err)
	return &process{r, scheduler, w}
}

func (w *world) attach(bus *events.Bus) {
	bus.Push.On(func(_ context.Context, e *events.Push) {
		if e.Metadata["panic"] != "" {
			panic(e.Metadata["panic"])
		}
	})
	bus.Pushed.On(func(_ context.Context, e *events.Pushed) {
		tick, err := time.Parse(time.RFC3339Nano, e.Metadata["slmq.tick"])
		if e.Err == nil && err == nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.pushed[e.ID] = fmt.Sprint(e.Metadata["name"], " ", int(tick.Sub(w.midnight).Minutes()))
		}
	})
}

// expectTicks expects all the tasks that ticks have pushed so far.
func (w *world) expectTicks(want ...string) {
	w.t.Helper()
	w.mu.Lock()
	got := slices.Sorted(maps.Values(w.pushed))
	w.mu.Unlock()
	expect.Equal(w.t, "the ticks", got, slices.Sorted(slices.Values(want)))
}

// atCommit has the nth commit of schedules from now go through a function.
func (w *world) atCommit(n int, do func(apply func() []error) []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onCommit = do
	if n > 1 {
		w.onCommit = func(apply func() []error) []error {
			w.atCommit(n-1, do)
			return apply()
		}
	}
}

// The two commits of a tick.
const (
	claiming  = 1
	recording = 2
)

// crashAt ticks as a worker does that dies after its claim, or before its record.
func (p *process) crashAt(commit int) {
	p.w.atCommit(commit, func(apply func() []error) []error {
		if commit == claiming {
			expect.NoError(p.w.t, apply()...)
		}
		return batch.Fail(1000, adapters.ErrUnreachable)
	})
	_, err := p.TickDue(p.w.t.Context())
	expect.ErrorIs(p.w.t, err, adapters.ErrUnreachable)
}

func (p *process) tick() {
	p.w.t.Helper()
	_, err := p.TickDue(p.w.t.Context())
	expect.NoError(p.w.t, err)
}

// tickAfter moves the clock, and then ticks.
func (p *process) tickAfter(d time.Duration) {
	p.w.t.Helper()
	p.w.advance(d)
	p.tick()
}

func (p *process) put(all ...schedules.Schedule) {
	p.w.t.Helper()
	expect.NoError(p.w.t, p.Put(p.w.t.Context(), all...))
}

func (p *process) state(name string) schedules.State {
	p.w.t.Helper()
	state, err := p.Get(p.w.t.Context(), name)
	expect.NoError(p.w.t, err)
	return state
}

func (p *process) store() adapters.Store {
	backend, err := p.Resolve("a")
	expect.NoError(p.w.t, err)
	return backend.Store
}

func hourly(name string, options ...slmq.Option) schedules.Schedule {
	task := slmq.NewTask("job", 1, slmq.Metadata("name", name)).With(options...)
	return schedules.Schedule{Name: name, Every: time.Hour, Queue: "a", Task: task}
}

type worldAdapter struct {
	adapters.Adapter
	w *world
}

func (a worldAdapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	broker, err := a.Adapter.Connect(url, options)
	if err != nil {
		return nil, err
	}
	return &worldStore{broker, broker.(adapters.Store), a.w}, nil
}

// worldStore puts the records of schedules on the world's clock, and counts the calls for them.
type worldStore struct {
	adapters.Broker
	adapters.Store
	w *world
}

func (s *worldStore) count(records int) {
	s.w.calls.Add(1)
	s.w.records.Add(int64(records))
}

func (s *worldStore) Get(ctx context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	records, now, err := s.Store.Get(ctx, keys)
	if len(keys) > 0 && strings.HasPrefix(keys[0].Part, "schedule") {
		s.count(len(keys))
		now = s.w.now()
	}
	return records, now, err
}

func (s *worldStore) Due(ctx context.Context, index string, within time.Duration, most int) ([]adapters.Record, error) {
	if !strings.HasPrefix(index, "schedule") {
		return s.Store.Due(ctx, index, within, most)
	}
	records, err := s.Store.Due(ctx, index, within+time.Until(s.w.now()), most)
	s.count(len(records))
	return records, err
}

func (s *worldStore) Commit(ctx context.Context, txns []adapters.Txn) []error {
	if !strings.HasPrefix(txns[0].Part, "schedule") {
		return s.Store.Commit(ctx, txns)
	}
	apply := func() []error {
		written := 0
		for _, txn := range txns {
			for i := range txn.Writes {
				txn.Writes[i].Due += time.Until(s.w.now())
				written++
			}
		}
		s.count(written)
		return s.Store.Commit(ctx, txns)
	}
	s.w.mu.Lock()
	do := s.w.onCommit
	s.w.onCommit = nil
	s.w.mu.Unlock()
	if do == nil {
		return apply()
	}
	return do(apply)
}

// together runs a function for each process at once.
func together(processes []*process, do func(int, *process) error) error {
	errs := make([]error, len(processes))
	var running sync.WaitGroup
	for i, p := range processes {
		running.Go(func() { errs[i] = do(i, p) })
	}
	running.Wait()
	return cmp.Or(errs...)
}
