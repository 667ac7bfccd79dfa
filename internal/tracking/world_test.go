package tracking_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/memory"
	"github.com/slmq/go-slmq/internal/tracking"
)

const lease = 30 * time.Second

var errDown = fmt.Errorf("%w: down", adapters.ErrUnreachable)

// world is a broker with the queues "a" and "b", and a store, on a fake clock.
type world struct {
	*testing.T
	broker  adapters.Broker
	records bool // the broker keeps its own
	store   *memoryStore
	history adapters.History
	format  adapters.Format
	pushed  int
	spent   []string // the blobs of deliveries that were settled as done
}

// onBothBrokers runs a test on a broker that keeps records, and on one that does not.
func onBothBrokers(t *testing.T, test func(w *world)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { inWorld(t, false, test) })
	t.Run("sqlite", func(t *testing.T) { inWorld(t, true, test) })
}

func inWorld(t *testing.T, records bool, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, broker: &memory.Server{}, records: records, store: newMemoryStore(), history: adapters.History{Age: 24 * time.Hour, Count: 1000}}
		if records {
			var err error
			w.broker, err = sqlite.Adapter{}.Connect(sqliteURL(t), adapters.ConnectOptions{})
			must(t, err)
			defer w.broker.Close()
		}
		test(w)
	})
}

// process is one program's drivers. Every call that they make passes through its
// fault, which may skip the call, or fail after making it.
type process struct {
	*world
	a, b  *tracking.Driver
	fault func(call string, do func()) error
}

func (w *world) start() *process {
	p := &process{world: w}
	p.a, p.b = p.open("a"), p.open("b")
	return p
}

func (p *process) open(queue string) *tracking.Driver {
	inner, err := p.broker.Open(adapters.QueueSpec{Name: queue, Lease: lease, History: p.history, Format: p.format})
	must(p.T, err)
	return tracking.Wrap(faultyDriver{inner, adapters.Inspect(inner), p, queue}, tracking.Config{
		Queue: queue, Store: faultyStore{p}, History: p.history, Format: p.format, Logger: zap.NewNop(),
		Sibling: func(name string) (*tracking.Driver, error) {
			if d := p.queue(name); d != nil {
				return d, nil
			}
			return nil, adapters.Unsupported("queue %q has another store", name)
		},
	})
}

func (p *process) queue(name string) *tracking.Driver {
	return map[string]*tracking.Driver{"a": p.a, "b": p.b}[name]
}

func (p *process) call(name string, do func()) error {
	if p.fault == nil {
		do()
		return nil
	}
	return p.fault(name, do)
}

// fail makes the named calls fail without effect.
func (p *process) fail(err error, names ...string) {
	p.fault = func(call string, do func()) error {
		for _, name := range names {
			if call == name {
				return err
			}
		}
		do()
		return nil
	}
}

// crashAfter lets so many calls through, and tells later whether more were tried.
func (p *process) crashAfter(calls int) (crashed func() bool) {
	p.fault = func(_ string, do func()) error {
		if calls--; calls < 0 {
			return errDown
		}
		do()
		return nil
	}
	return func() bool { return calls < 0 }
}

type faultyStore struct{ *process }

func (s faultyStore) Get(ctx context.Context, keys []adapters.Key) (records []adapters.Record, now time.Time, err error) {
	if err := s.call("store", func() { records, now, err = s.store.Get(ctx, keys) }); err != nil {
		return nil, time.Time{}, err
	}
	return records, now, err
}

func (s faultyStore) Commit(ctx context.Context, txns []adapters.Txn) (errs []error) {
	if err := s.call("store", func() { errs = s.store.Commit(ctx, txns) }); err != nil {
		return batch.Fail(len(txns), err)
	}
	return errs
}

func (s faultyStore) Due(ctx context.Context, index string, within time.Duration, limit int) (records []adapters.Record, err error) {
	if err := s.call("store", func() { records, err = s.store.Due(ctx, index, within, limit) }); err != nil {
		return nil, err
	}
	return records, err
}

func (s faultyStore) Keys(ctx context.Context, index string, after adapters.Key, descending bool, limit int) ([]adapters.Key, error) {
	return s.store.Keys(ctx, index, after, descending, limit)
}

func (s faultyStore) Count(ctx context.Context, indexes []string) ([]int64, error) {
	return s.store.Count(ctx, indexes)
}

type faultyDriver struct {
	adapters.Driver
	adapters.Inspector
	process *process
	queue   string
}

func (d faultyDriver) Send(ctx context.Context, messages []adapters.Message) (errs []error) {
	for _, m := range messages {
		if m.Plan != nil {
			d.process.Errorf("the broker was sent the plan of %s", m.ID)
		}
	}
	if err := d.process.call("send "+d.queue, func() { errs = d.Driver.Send(ctx, messages) }); err != nil {
		return batch.Fail(len(messages), err)
	}
	return errs
}

func (d faultyDriver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (reply adapters.Reply, err error) {
	if err := d.process.call("exchange", func() { reply, err = d.Driver.Exchange(ctx, settles, claim) }); err != nil {
		return adapters.Reply{}, err
	}
	for _, s := range settles {
		if s.Verb == adapters.Done && s.Delivery.Blob != "" {
			d.process.spent = append(d.process.spent, s.Delivery.Blob)
		}
	}
	return reply, err
}

func (d faultyDriver) Change(ctx context.Context, change adapters.Change, ids []string) (errs []error) {
	if err := d.process.call("change", func() { errs = d.Inspector.Change(ctx, change, ids) }); err != nil {
		return batch.Fail(len(ids), err)
	}
	return errs
}

// Purge takes what is due, which the brokers of these tests do not offer.
func (d faultyDriver) Purge(ctx context.Context) error {
	reply, err := d.Driver.Exchange(ctx, nil, adapters.Claim{Max: 1000, Lease: lease})
	for _, delivery := range reply.Deliveries {
		_, failure := d.Driver.Exchange(ctx, []adapters.Settle{done(delivery)}, adapters.Claim{Lease: lease})
		err = errors.Join(err, failure)
	}
	return err
}

// task returns a task of queue "a". Its payload is its job's name.
func task(job string, children ...adapters.Node) adapters.Node {
	n := adapters.Node{Queue: "a", Message: adapters.Message{Job: job, Payload: []byte(job), Profile: adapters.DefaultProfile}}
	if len(children) > 0 {
		n.Plan = &adapters.Plan{Children: children}
	}
	return n
}

func inQueue(queue string, n adapters.Node) adapters.Node {
	n.Queue = queue
	return n
}

// followed gives a task with children the follow-ups "on-finished" and "on-failed", in queue "b".
func followed(n adapters.Node) adapters.Node {
	n.Plan.OnFinished, n.Plan.OnFailed = new(inQueue("b", task("on-finished"))), new(inQueue("b", task("on-failed")))
	return n
}

func (p *process) tryPush(n adapters.Node) (string, error) {
	if n.ID == "" {
		p.pushed++
		n.ID = fmt.Sprintf("task%016d", p.pushed)
	}
	return n.ID, batch.First(p.queue(n.Queue).Send(p.Context(), []adapters.Message{n.Message}))
}

func (p *process) push(n adapters.Node) string {
	p.Helper()
	id, err := p.tryPush(n)
	must(p.T, err)
	return id
}

func (p *process) claim(queue string, limit int) []*adapters.Delivery {
	p.Helper()
	reply, err := p.queue(queue).Exchange(p.Context(), nil, adapters.Claim{Max: limit, Lease: lease})
	must(p.T, err)
	return reply.Deliveries
}

// take claims all that is due, which must be these jobs in this order.
func (p *process) take(queue string, jobs ...string) []*adapters.Delivery {
	p.Helper()
	deliveries := p.claim(queue, 100)
	var got []string
	for _, d := range deliveries {
		got = append(got, d.Job)
	}
	equal(p.T, "the jobs delivered from "+queue, got, jobs)
	return deliveries
}

// run takes these jobs, and lets them succeed.
func (p *process) run(queue string, jobs ...string) {
	p.Helper()
	for _, d := range p.take(queue, jobs...) {
		must(p.T, p.settle(queue, done(d)))
	}
}

func (p *process) settle(queue string, s adapters.Settle) error {
	reply, err := p.queue(queue).Exchange(p.Context(), []adapters.Settle{s}, adapters.Claim{Lease: lease})
	return errors.Join(err, batch.First(reply.Errors))
}

// drain works both queues for two minutes, and returns the jobs that ran.
func (p *process) drain() (jobs []string) {
	p.Helper()
	for range 12 {
		for _, queue := range []string{"a", "b", "a"} {
			for _, d := range p.claim(queue, 100) {
				jobs = append(jobs, d.Job)
				must(p.T, p.settle(queue, done(d)))
			}
		}
		time.Sleep(10 * time.Second)
	}
	return jobs
}

func (p *process) change(action adapters.Action, id string) error {
	return batch.First(p.a.Change(p.Context(), adapters.Change{Action: action}, []string{id}))
}

func (p *process) find(id string) adapters.Task {
	p.Helper()
	found, err := p.a.Find(p.Context(), id)
	must(p.T, err)
	return found
}

func (p *process) expect(id string, status adapters.Status) adapters.Task {
	p.Helper()
	found := p.find(id)
	equal(p.T, "the status of "+found.Job, found.Status, status)
	return found
}

// list reads every page of a query.
func (p *process) list(query adapters.Query) (tasks []adapters.Task) {
	p.Helper()
	for {
		page, err := p.a.List(p.Context(), query)
		must(p.T, err)
		if tasks = append(tasks, page.Tasks...); page.Next == "" {
			return tasks
		}
		query.Cursor = page.Next
	}
}

func (p *process) stats(queue string) adapters.Counts {
	p.Helper()
	stats, err := p.queue(queue).Stats(p.Context())
	must(p.T, err)
	return stats.Counts
}

func jobsOf(tasks []adapters.Task) (jobs []string) {
	for _, task := range tasks {
		jobs = append(jobs, task.Job)
	}
	return jobs
}

func attempted(d *adapters.Delivery, verb adapters.Verb) adapters.Settle {
	s := adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally}
	s.Tally.Attempts++
	return s
}

func done(d *adapters.Delivery, children ...adapters.Node) adapters.Settle {
	s := attempted(d, adapters.Done)
	s.Result, s.Children = []byte("result of "+d.Job), children
	return s
}

func bury(d *adapters.Delivery) adapters.Settle {
	s := attempted(d, adapters.Bury)
	s.Error = "boom"
	return s
}

func renew(d *adapters.Delivery, progress float64) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Renew, Progress: progress}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
