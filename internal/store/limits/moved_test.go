package limits_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

// The tests of this file are of tasks that a limit moves from a broker into its store.

func jobLimit(limit adapters.Limit) *adapters.Limits {
	return &adapters.Limits{Digest: "job", Jobs: map[string]*adapters.Rule{"job": {Name: "job", Limit: limit, PerKey: true}}}
}

func message(id string) adapters.Message {
	return adapters.Message{ID: id, Job: "job", Profile: adapters.DefaultProfile}
}

func settles(verb adapters.Verb, deliveries ...*adapters.Delivery) (all []adapters.Settle) {
	for _, d := range deliveries {
		all = append(all, adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally})
	}
	return all
}

// offloaded is a beanstalkd queue whose one slot is taken, with the task "large" held back.
type offloaded struct {
	*rig.Rig
	t       *testing.T
	dir     string
	payload []byte
	running *adapters.Delivery
}

func holdOffloaded(t *testing.T, url, store string) *offloaded {
	o := &offloaded{t: t, dir: t.TempDir(), payload: bytes.Repeat([]byte("large "), 50_000)}
	o.Rig = newProcess(t, queuemanager.Config{URL: url, Store: store, Queues: map[string]queuemanager.QueueConfig{"q": {Offload: o.dir}}})
	large := message("large")
	large.Payload = o.payload
	expect.NoError(t, errors.Join(o.Driver("q").Send(t.Context(), []adapters.Message{message("small"), large})...))
	o.running = o.next("small")
	o.exchange(nil, 10)

	awaitCounts(t, newProcess(t, queuemanager.Config{URL: url}), "q", adapters.Counts{adapters.Waiting: 0, adapters.Running: 0})
	awaitCounts(t, o.Rig, "q", adapters.Counts{adapters.Waiting: 1, adapters.Running: 1})
	o.hasBlobs(1)
	return o
}

func (o *offloaded) exchange(settles []adapters.Settle, n int) []*adapters.Delivery {
	claim := adapters.Claim{Max: n, Lease: time.Hour, Limits: jobLimit(adapters.Limit{Running: 1})}
	reply, err := o.Driver("q").Exchange(o.t.Context(), settles, claim)
	expect.NoError(o.t, errors.Join(append(reply.Errors, err)...))
	return reply.Deliveries
}

func (o *offloaded) next(id string) *adapters.Delivery {
	var got []*adapters.Delivery
	expect.Eventually(o.t, "a task starts", func() bool {
		got = o.exchange(nil, 10)
		return len(got) > 0
	})
	if len(got) != 1 || got[0].ID != id {
		o.t.Fatalf("%d tasks start, the first of them %q; want only %q", len(got), got[0].ID, id)
	}
	return got[0]
}

func (o *offloaded) change(action adapters.Action) {
	expect.NoError(o.t, errors.Join(adapters.Inspect(o.Driver("q")).Change(o.t.Context(), adapters.Change{Action: action}, []string{"large"})...))
}

func (o *offloaded) blobs() []string {
	names, err := filepath.Glob(filepath.Join(o.dir, "*"))
	expect.NoError(o.t, err)
	return names
}

func (o *offloaded) hasBlobs(n int) {
	o.t.Helper()
	if names := o.blobs(); len(names) != n {
		o.t.Fatalf("the blobs are %v, want %d", names, n)
	}
}

// free ends the task that has the slot.
func (o *offloaded) free() { o.exchange(settles(adapters.Done, o.running), 0) }

// runsWhole checks that the large task starts with its payload, whose blob goes when it has succeeded.
func (o *offloaded) runsWhole() {
	d := o.next("large")
	payload, err := d.Load(o.t.Context())
	if err != nil || !bytes.Equal(payload, o.payload) {
		o.t.Fatalf("the payload has %d of %d bytes: %v", len(payload), len(o.payload), err)
	}
	o.exchange(settles(adapters.Done, d), 0)
	o.hasBlobs(0)
}

func TestAnOffloadedTaskThatIsHeldBackKeepsItsBlobAndTakesItAlong(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*offloaded){
		"released": func(o *offloaded) {
			o.free()
			o.runsWhole()
		},
		"cancelled and retried": func(o *offloaded) {
			o.change(adapters.Cancel)
			o.change(adapters.Retry)
			o.free()
			o.runsWhole()
		},
		"released, cancelled and retried": func(o *offloaded) {
			o.free()
			d := o.next("large")
			o.change(adapters.Cancel)
			o.exchange(settles(adapters.Forget, d), 0)
			o.change(adapters.Retry)
			o.runsWhole()
		},
		"handed back, buried and retried": func(o *offloaded) {
			o.free()
			o.exchange(settles(adapters.Release, o.next("large")), 0)
			o.exchange(settles(adapters.Bury, o.next("large")), 0)
			o.change(adapters.Retry)
			o.runsWhole()
		},
		"found": func(o *offloaded) {
			task, err := adapters.Inspect(o.Driver("q")).Find(o.t.Context(), "large")
			if err != nil || task.Status != adapters.Waiting || !bytes.Equal(task.Payload, o.payload) {
				o.t.Errorf("it is %s with %d bytes: %v", task.Status, len(task.Payload), err)
			}
		},
		"deleted": func(o *offloaded) {
			o.change(adapters.Delete)
			o.hasBlobs(0)
			awaitCounts(o.t, o.Rig, "q", adapters.Counts{adapters.Waiting: 0})
		},
		"purged": func(o *offloaded) {
			expect.NoError(o.t, adapters.Inspect(o.Driver("q")).Purge(o.t.Context()))
			o.hasBlobs(0)
			awaitCounts(o.t, o.Rig, "q", adapters.Counts{adapters.Waiting: 0})
		},
		"swept": func(o *offloaded) {
			expect.NoError(o.t, os.Chtimes(o.blobs()[0], time.Time{}, time.Now().Add(-48*time.Hour)))
			_, err := o.Sweep(o.t.Context(), o.dir, 24*time.Hour)
			expect.NoError(o.t, err)
			o.free()
			o.runsWhole()
		},
	} {
		for store, start := range map[string]func(*testing.T) string{"SQLite": rig.SQLite, "Redis": durableRedis} {
			t.Run(name+"/"+store, func(t *testing.T) {
				test(holdOffloaded(t, "beanstalk://"+testserver.Beanstalkd(t).Addr, start(t)))
			})
		}
	}
}

// process is a worker's view of a broker and a store, which a test can watch and cut off.
type process struct {
	adapters.Driver // the broker's
	adapters.Store
	calls  atomic.Int64 // how many more get through
	inHand atomic.Int64 // deliveries of the broker that are not settled
	most   atomic.Int64
}

func (p *process) isCut() bool { return p.calls.Add(-1) < 0 }

func (p *process) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if p.isCut() {
		return adapters.Reply{}, adapters.ErrUnreachable
	}
	reply, err := p.Driver.Exchange(ctx, settles, claim)
	p.most.Store(max(p.most.Load(), p.inHand.Add(int64(len(reply.Deliveries)-len(settles)))))
	return reply, err
}

func (p *process) Commit(ctx context.Context, txns []adapters.Txn) []error {
	if p.isCut() {
		return batch.Fail(len(txns), adapters.ErrUnreachable)
	}
	return p.Store.Commit(ctx, txns)
}

func (p *process) Table(queue string, history adapters.History) adapters.Table {
	return &cutTable{p.Store.Table(queue, history), p}
}

type cutTable struct {
	adapters.Table
	process *process
}

func (t *cutTable) Insert(ctx context.Context, insertions []adapters.Insertion) []error {
	if t.process.isCut() {
		return batch.Fail(len(insertions), adapters.ErrUnreachable)
	}
	return t.Table.Insert(ctx, insertions)
}

func (t *cutTable) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if t.process.isCut() {
		return adapters.Reply{}, adapters.ErrUnreachable
	}
	return t.Table.Exchange(ctx, settles, claim)
}

// pair is a broker in memory with a SQLite store.
type pair struct {
	t      *testing.T
	broker adapters.Driver
	store  adapters.Store
}

func newPair(t *testing.T) pair {
	broker, err := new(memory.Server).Open(adapters.QueueSpec{Name: "q"})
	expect.NoError(t, err)
	store, err := sqlite.Adapter{}.Connect(rig.SQLite(t), adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, store.Close()) })
	return pair{t, broker, store.(adapters.Store)}
}

const neverCut = 1 << 40

// start returns the driver of a process that is cut off after so many calls.
func (p pair) start(calls int64) (*mirror.Driver, *process) {
	proc := &process{Driver: p.broker, Store: p.store}
	proc.calls.Store(calls)
	history := adapters.History{Age: time.Hour, Count: 1000}
	driver := mirror.New(mirror.Config{Broker: proc, Store: proc, Queue: "q", History: history, Logger: zap.NewNop()})
	p.t.Cleanup(func() { expect.NoError(p.t, driver.Close()) })
	return driver, proc
}

// counts returns those of the broker and of the store.
func (p pair) counts() (inBroker, inStore adapters.Counts) {
	broker, err := adapters.Inspect(p.broker).Stats(p.t.Context())
	expect.NoError(p.t, err)
	store, err := tasks.Open(p.store, adapters.QueueSpec{Name: "q"}).Stats(p.t.Context())
	expect.NoError(p.t, err)
	return broker.Counts, store.Counts
}

func TestABacklogIsMovedNoMoreThanAClaimAtATime(t *testing.T) {
	t.Parallel()
	const keys, slots = 40, 2
	p := newPair(t)
	driver, proc := p.start(neverCut)
	for i := range 2 * keys {
		m := message(fmt.Sprint("task", i))
		m.Key, m.Payload = fmt.Sprint(i%keys), make([]byte, 100_000)
		expect.NoError(t, errors.Join(driver.Send(t.Context(), []adapters.Message{m})...))
	}
	claim := adapters.Claim{Max: slots, Lease: time.Hour, Limits: jobLimit(adapters.Limit{Starts: 1, Period: time.Hour})}
	var reply adapters.Reply
	expect.Eventually(t, "a task of each key has run, and the other is in the store", func() bool {
		var err error
		reply, err = driver.Exchange(t.Context(), settles(adapters.Done, reply.Deliveries...), claim)
		expect.NoError(t, err)
		_, inStore := p.counts()
		return inStore[adapters.Waiting] == keys && inStore[adapters.Finished] == keys
	})
	if most := proc.most.Load(); most > slots {
		t.Errorf("a worker with %d slots had %d payloads in hand", slots, most)
	}
}

// A worker is cut off at each of its calls in turn, and never heard of again.
func TestACrashWhileMovingLosesNoTaskAndLeavesNoCopy(t *testing.T) {
	t.Parallel()
	const count = 4
	claim := adapters.Claim{Max: 10, Lease: 100 * time.Millisecond, Limits: jobLimit(adapters.Limit{Running: 2})}
	for calls, wasCut := int64(0), true; wasCut; calls++ {
		p := newPair(t)
		healthy, _ := p.start(neverCut)
		for i := range count {
			expect.NoError(t, errors.Join(healthy.Send(t.Context(), []adapters.Message{message(fmt.Sprint("task", i))})...))
		}
		succeeded := map[string]int{}
		work := func(driver adapters.Driver) error {
			claimed, err := driver.Exchange(t.Context(), nil, claim)
			if err != nil {
				return err
			}
			settled, err := driver.Exchange(t.Context(), settles(adapters.Done, claimed.Deliveries...), adapters.Claim{Lease: claim.Lease, Limits: claim.Limits})
			for i, d := range claimed.Deliveries {
				if err == nil && batch.At(settled.Errors, i) == nil {
					succeeded[d.ID]++
				}
			}
			return err
		}
		dying, proc := p.start(calls)
		_ = work(dying)
		wasCut = proc.calls.Swap(0) < 0

		expect.Eventually(t, fmt.Sprintf("all has run after a cut at call %d", calls), func() bool {
			expect.NoError(t, work(healthy))
			inBroker, inStore := p.counts()
			return inStore[adapters.Finished] == count && inBroker[adapters.Waiting]+inBroker[adapters.Running]+inBroker[adapters.Pending] == 0
		})
		for id, n := range succeeded {
			if n != 1 {
				t.Errorf("after a cut at call %d, %s succeeded %d times", calls, id, n)
			}
		}
	}
}
