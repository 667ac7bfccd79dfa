package mirror_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
)

const lease = 30 * time.Second

var errDown = fmt.Errorf("%w: down", adapters.ErrUnreachable)

// kind is a kind of queue whose store is elsewhere.
type kind string

const (
	ordinary    kind = "ordinary"     // as on beanstalkd
	forwarded   kind = "forwarded"    // with another framework's format
	withRecords kind = "with records" // SQLite
)

var allKinds = []kind{ordinary, forwarded, withRecords}

type sharedFormat struct{ envelope.Format }

func (sharedFormat) SharedWith() string { return "another framework" }

// world is a broker with the queues "a" and "b", and a SQLite store, on a fake clock.
type world struct {
	*testing.T
	kind    kind
	broker  adapters.Broker
	store   adapters.Store
	history adapters.History
	format  adapters.Format
	pushed  int

	// These wrap the drivers of the processes that start from now on.
	wrapBroker func(faultyDriver) adapters.Driver
	offload    func(adapters.Driver) adapters.Driver
}

func connectSQLite(t *testing.T) adapters.Broker {
	path := filepath.Join(t.TempDir(), "slmq.db")
	broker, err := sqlite.Adapter{}.Connect("sqlite:"+path, adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	_, _, err = broker.(adapters.Store).Get(t.Context(), []adapters.Key{{Part: "any", Name: "any"}})
	expect.NoError(t, err)
	// A watcher of files would stop the fake clock, so a directory takes the place of the file that it watches.
	expect.NoError(t, os.RemoveAll(path+"-wake"))
	expect.NoError(t, os.Mkdir(path+"-wake", 0o700))
	return broker
}

// on runs a test in a world of each kind.
func on(t *testing.T, test func(w *world), kinds ...kind) {
	for _, k := range kinds {
		t.Run(string(k), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &world{T: t, kind: k, broker: &memory.Server{}, store: connectSQLite(t).(adapters.Store)}
				w.history = adapters.History{Age: 24 * time.Hour, Count: 1000}
				w.wrapBroker = func(d faultyDriver) adapters.Driver { return d }
				if k == forwarded {
					w.format = sharedFormat{}
				}
				if k == withRecords {
					w.broker = connectSQLite(t)
				}
				test(w)
			})
		})
	}
}

// bare returns the broker's own driver, as a program without the store has it.
func (w *world) bare(queue string) adapters.Driver {
	driver, err := w.broker.Open(adapters.QueueSpec{Name: queue, Lease: lease, History: w.history, Format: w.format})
	expect.NoError(w.T, err)
	return driver
}

// record returns what the store's record of a task of queue "a" holds, or "".
func (w *world) record(id string) string {
	records, _, err := w.store.Get(w.Context(), []adapters.Key{{Part: adapters.QueuePart + "a", Name: "task/" + id}})
	expect.NoError(w.T, err)
	return string(records[0].Value)
}

// fault stands before a call. It may skip the call, or fail after making it.
type fault func(ctx context.Context, call string, do func()) error

// process is one program's drivers. Every call that they make passes through its fault.
type process struct {
	*world
	a, b   *mirror.Driver
	limits *adapters.Limits
	fault  atomic.Pointer[fault]
}

// start returns a process that forwards nothing by itself.
func (w *world) start() *process {
	p := &process{world: w}
	p.mend()
	p.a, p.b = p.open("a"), p.open("b")
	return p
}

// startWorker returns a process that has forwarders.
func (w *world) startWorker() *process {
	p := w.start()
	p.a.StartForwarding()
	p.b.StartForwarding()
	return p
}

func (p *process) open(queue string) *mirror.Driver {
	inner := p.bare(queue)
	broker := p.wrapBroker(faultyDriver{inner, adapters.Inspect(inner), p})
	d := mirror.New(mirror.Config{
		Broker: broker, Format: p.format, Store: faultyStore{p.store, p}, Queue: queue, History: p.history,
		Logger: zap.NewNop(), Offload: p.offload,
		Sibling: func(name string) (s tasks.Sibling, _ error) {
			s.Capabilities = broker.Capabilities()
			s.Table, s.Forwarded = mirror.TableOf(name, s.Capabilities, p.format)
			return s, nil
		},
	})
	p.Cleanup(func() { expect.NoError(p.T, d.Close()) })
	return d
}

func (p *process) queue(name string) *mirror.Driver {
	return map[string]*mirror.Driver{"a": p.a, "b": p.b}[name]
}

func (p *process) setFault(f fault) { p.fault.Store(&f) }
func (p *process) mend()            { p.fail(nil) }

// fail makes the named calls fail without effect.
func (p *process) fail(err error, calls ...string) {
	p.setFault(func(_ context.Context, call string, do func()) error {
		if slices.Contains(calls, call) {
			return err
		}
		do()
		return nil
	})
}

// loseReplies makes the named call fail after it has had its effect.
func (p *process) loseReplies(of string) {
	p.setFault(func(_ context.Context, call string, do func()) error {
		do()
		if call == of {
			return errDown
		}
		return nil
	})
}

func (p *process) hangStore() {
	p.setFault(func(ctx context.Context, call string, do func()) error {
		if call == "store" {
			<-ctx.Done()
			return errDown
		}
		do()
		return nil
	})
}

// crashAfter lets so many calls through, and tells later whether more were tried.
func (p *process) crashAfter(calls int) (crashed func() bool) {
	var made atomic.Int64
	p.setFault(func(_ context.Context, _ string, do func()) error {
		if made.Add(1) > int64(calls) {
			return errDown
		}
		do()
		return nil
	})
	return func() bool { return made.Load() > int64(calls) }
}

// loseReplyAfter loses the reply of the call after so many, and tells later whether that was made.
func (p *process) loseReplyAfter(calls int) (lost func() bool) {
	var made atomic.Int64
	p.setFault(func(_ context.Context, _ string, do func()) error {
		do()
		if made.Add(1) == int64(calls)+1 {
			return errDown
		}
		return nil
	})
	return func() bool { return made.Load() > int64(calls) }
}

func call[T any](ctx context.Context, p *process, name string, do func() (T, error)) (result T, err error) {
	if failure := (*p.fault.Load())(ctx, name, func() { result, err = do() }); failure != nil {
		return *new(T), failure
	}
	return result, err
}

func callBatch(ctx context.Context, p *process, name string, size int, do func() []error) (errs []error) {
	if failure := (*p.fault.Load())(ctx, name, func() { errs = do() }); failure != nil {
		return batch.Fail(size, failure)
	}
	return errs
}

type faultyStore struct {
	adapters.Store
	p *process
}

func (s faultyStore) Get(ctx context.Context, keys []adapters.Key) (records []adapters.Record, now time.Time, err error) {
	records, err = call(ctx, s.p, "store", func() (found []adapters.Record, err error) {
		found, now, err = s.Store.Get(ctx, keys)
		return found, err
	})
	return records, now, err
}

func (s faultyStore) Commit(ctx context.Context, txns []adapters.Txn) []error {
	return callBatch(ctx, s.p, "store", len(txns), func() []error { return s.Store.Commit(ctx, txns) })
}

func (s faultyStore) Table(queue string, history adapters.History) adapters.Table {
	return faultyTable{s.Store.Table(queue, history), s.p}
}

type faultyTable struct {
	adapters.Table
	p *process
}

func (t faultyTable) Insert(ctx context.Context, insertions []adapters.Insertion) []error {
	return callBatch(ctx, t.p, "store", len(insertions), func() []error { return t.Table.Insert(ctx, insertions) })
}

func (t faultyTable) Update(ctx context.Context, updates []adapters.Update) []error {
	return callBatch(ctx, t.p, "store", len(updates), func() []error { return t.Table.Update(ctx, updates) })
}

func (t faultyTable) Read(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	return call(ctx, t.p, "store", func() ([]adapters.Row, error) { return t.Table.Read(ctx, ids, whole) })
}

func (t faultyTable) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	claim.Wait = min(claim.Wait, 2*time.Second) // a table may end a wait early
	return call(ctx, t.p, "store", func() (adapters.Reply, error) { return t.Table.Exchange(ctx, settles, claim) })
}

type faultyDriver struct {
	adapters.Driver
	adapters.Inspector
	p *process
}

func (d faultyDriver) Send(ctx context.Context, messages []adapters.Message) []error {
	for _, m := range messages {
		if m.Plan != nil {
			d.p.Errorf("the broker was sent the plan of %s", m.ID)
		}
	}
	return callBatch(ctx, d.p, "send", len(messages), func() []error { return d.Driver.Send(ctx, messages) })
}

func (d faultyDriver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	return call(ctx, d.p, "exchange", func() (adapters.Reply, error) { return d.Driver.Exchange(ctx, settles, claim) })
}

func (d faultyDriver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	return callBatch(ctx, d.p, "change", len(ids), func() []error { return d.Inspector.Change(ctx, change, ids) })
}

// Purge takes what is due, which the memory broker does not offer.
func (d faultyDriver) Purge(ctx context.Context) error {
	reply, err := d.Driver.Exchange(ctx, nil, adapters.Claim{Max: 1000, Lease: lease})
	for _, delivery := range reply.Deliveries {
		_, failure := d.Driver.Exchange(ctx, []adapters.Settle{attempt.Done(delivery)}, adapters.Claim{Lease: lease})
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

func unique(job string) adapters.Node {
	n := task(job)
	n.Plan = &adapters.Plan{Unique: job}
	return n
}

func inB(n adapters.Node) adapters.Node {
	n.Queue = "b"
	return n
}

// followed gives a task with children the follow-ups "on-finished" and "on-failed", in queue "b".
func followed(n adapters.Node) adapters.Node {
	n.Plan.OnFinished, n.Plan.OnFailed = new(inB(task("on-finished"))), new(inB(task("on-failed")))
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
	expect.NoError(p.T, err)
	return id
}

func (p *process) exchange(queue string, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	ctx, cancel := context.WithTimeout(p.Context(), 10*time.Second+claim.Wait)
	defer cancel()
	claim.Lease, claim.Limits = lease, p.limits
	return p.queue(queue).Exchange(ctx, settles, claim)
}

// pause is long enough for the forwarders to act, and for a claim to ask both sources.
func pause() { time.Sleep(200 * time.Millisecond) }

func (p *process) claim(queue string, most int) []*adapters.Delivery {
	p.Helper()
	pause()
	reply, err := p.exchange(queue, nil, adapters.Claim{Max: most})
	expect.NoError(p.T, err)
	return reply.Deliveries
}

func jobsOf(deliveries []*adapters.Delivery) (jobs []string) {
	for _, d := range deliveries {
		jobs = append(jobs, d.Job)
	}
	return jobs
}

// take claims all that is due, which must be these jobs in this order.
func (p *process) take(queue string, jobs ...string) []*adapters.Delivery {
	p.Helper()
	deliveries := p.claim(queue, 1000)
	expect.Equal(p.T, "the jobs delivered from "+queue, jobsOf(deliveries), jobs)
	return deliveries
}

// run takes these jobs from queue "a", and lets them succeed.
func (p *process) run(jobs ...string) {
	p.Helper()
	for _, d := range p.take("a", jobs...) {
		expect.NoError(p.T, p.settle("a", attempt.Done(d)))
	}
}

func (p *process) settle(queue string, s adapters.Settle) error {
	reply, err := p.exchange(queue, []adapters.Settle{s}, adapters.Claim{})
	return errors.Join(err, batch.First(reply.Errors))
}

// drain works both queues for longer than two leases, and returns the jobs that ran.
func (p *process) drain() (jobs []string) {
	p.Helper()
	for range 8 {
		for _, queue := range []string{"a", "b", "a"} {
			for _, d := range p.claim(queue, 100) {
				jobs = append(jobs, d.Job)
				expect.NoError(p.T, p.settle(queue, attempt.Done(d)))
			}
		}
		time.Sleep(10 * time.Second)
	}
	return jobs
}

func (p *process) change(action adapters.Action, id string) error {
	return batch.First(p.a.Change(p.Context(), adapters.Change{Action: action}, []string{id}))
}

func (p *process) expect(id string, status adapters.Status) adapters.Task {
	p.Helper()
	found, err := p.a.Find(p.Context(), id)
	expect.NoError(p.T, err)
	expect.Equal(p.T, "the status of "+found.Job, found.Status, status)
	return found
}

func (p *process) expectGone(id string) {
	p.Helper()
	_, err := p.a.Find(p.Context(), id)
	expect.ErrorIs(p.T, err, adapters.ErrNotFound)
}

// counts leaves out those that are zero.
func (p *process) counts(queue string) adapters.Counts {
	p.Helper()
	stats, err := p.queue(queue).Stats(p.Context())
	expect.NoError(p.T, err)
	for status, n := range stats.Counts {
		if n == 0 {
			delete(stats.Counts, status)
		}
	}
	return stats.Counts
}

func retry(d *adapters.Delivery, delay time.Duration) adapters.Settle {
	s := attempt.End(d, adapters.Release)
	s.Error, s.Delay = "try again", delay
	return s
}

func renew(d *adapters.Delivery, progress float64) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Renew, Progress: progress}
}
