package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// leaseTable keeps track of the leases that a loop holds, from the claim until the
// broker has confirmed the outcome.
type leaseTable struct {
	capacity    int
	maxHeld     int // see mostHeld
	requestSize int // tasks are best claimed and settled in multiples of this

	// Each of these wakes one goroutine.
	freed  signal // the fetcher: a slot may be free
	urgent signal // the settler: the unsent settles should go now
	opened signal // the heartbeat: there are leases again

	apart      atomic.Bool // the last claim has left the outcomes to the settler
	apartTimer *time.Timer

	mu             sync.Mutex
	held           []*Run
	running        int    // of the held, those that have not ended
	busy           int    // slots: one for each of those, or for each closed batch of them
	settled        int    // leases that have left the table
	unsent         []*Run // those with something to tell the broker
	fetcherBlocked bool   // the fetcher will not be taking them soon
	sentRequests   bool   // full requests have been sent since the last review
	changed        chan struct{}
}

// lease is the lease table's part of a [Run].
type lease struct {
	index   int // in held
	renewed time.Time
	queued  bool // among the unsent, or in a call
	batched bool // it has no slot of its own
	lost    bool
	ended   bool
	outcome adapters.Settle
}

// pendingSettles are settles on their way to the broker, each with its run.
type pendingSettles struct {
	runs    []*Run
	settles []adapters.Settle
}

func (p *pendingSettles) add(run *Run, settle adapters.Settle) {
	p.runs, p.settles = append(p.runs, run), append(p.settles, settle)
}

type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) receive(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

func newLeaseTable(capacity, maxHeld, requestSize int) *leaseTable {
	return &leaseTable{
		capacity: capacity, maxHeld: maxHeld, requestSize: requestSize,
		freed: make(signal, 1), urgent: make(signal, 1), opened: make(signal, 1),
	}
}

// open enters new leases.
func (t *leaseTable) open(runs []*Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, run := range runs {
		run.index = len(t.held)
		t.held = append(t.held, run)
	}
	t.running += len(runs)
	t.busy += len(runs)
	t.opened.send()
}

// shareSlot frees the slot of a run that joins a batch.
func (t *leaseTable) shareSlot(run *Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	run.batched = true
	t.busy--
}

// takeSlot counts a slot for a batch, even if none is free.
func (t *leaseTable) takeSlot() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.busy++
}

// freeSlot frees the slot of a batch.
func (t *leaseTable) freeSlot() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.busy--
	t.freed.send()
}

// freeSlots is negative if the loop holds more than it has slots for.
func (t *leaseTable) freeSlots() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.capacity - t.busy
}

// end frees a run's slot and queues its outcome.
func (t *leaseTable) end(run *Run, outcome adapters.Settle) {
	run.cancel(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	run.ended, run.outcome = true, outcome
	t.running--
	t.queueSettle(run)
	if !run.batched {
		t.busy--
		t.freed.send()
	}
	t.notify()
}

// lose marks a lease as gone, and tells whether that is news to a running job.
func (t *leaseTable) lose(run *Run) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	news := !run.lost && !run.ended
	run.lost = true
	return news
}

func (t *leaseTable) queueSettle(run *Run) {
	if !run.queued {
		run.queued = true
		t.unsent = append(t.unsent, run)
	}
	if t.fetcherBlocked {
		t.urgent.send()
	}
}

func (t *leaseTable) setFetcherBlocked(blocked bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fetcherBlocked = blocked
	if blocked && len(t.unsent) > 0 {
		t.urgent.send()
	}
}

// take takes a multiple of size of the unsent settles; the rest go with the next exchange or
// the next review. The caller passes the settles to confirm.
func (t *leaseTable) take(size int) pendingSettles {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	n := len(t.unsent) - len(t.unsent)%size
	pending := pendingSettles{make([]*Run, 0, n), make([]adapters.Settle, 0, n)}
	for _, run := range t.unsent[:n] {
		gone := run.lost || run.overdue(now)
		switch {
		case run.ended && gone:
			pending.add(run, adapters.Settle{Delivery: run.Delivery, Verb: adapters.Forget})
		case run.ended:
			pending.add(run, run.outcome)
		case gone:
			run.queued = false
		default:
			pending.add(run, adapters.Settle{Delivery: run.Delivery, Verb: adapters.Renew, Progress: run.Progress()})
		}
	}
	t.unsent = slices.Delete(t.unsent, 0, n)
	t.sentRequests = t.sentRequests || size > 1 && n > 0
	return pending
}

// confirm enters the broker's answers. What failed waits for the next review.
func (t *leaseTable) confirm(pending pendingSettles, errs []error, sent time.Time) {
	if len(pending.runs) == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, run := range pending.runs {
		verb, err := pending.settles[i].Verb, batch.At(errs, i)
		run.queued = false
		switch {
		case verb == adapters.Renew:
			if err == nil {
				run.renewed = sent
			}
			if run.ended {
				t.queueSettle(run)
			}
		case err == nil || verb == adapters.Forget || errors.Is(err, adapters.ErrLeaseLost):
			t.remove(run)
		}
	}
	t.freed.send()
	t.notify()
}

func (t *leaseTable) remove(run *Run) {
	last := len(t.held) - 1
	t.held[run.index] = t.held[last]
	t.held[run.index].index = run.index
	t.held[last], t.held = nil, t.held[:last]
	t.settled++
}

// review queues the renewals that are due and the outcomes that failed to arrive,
// if it is time to call the broker. It returns the runs whose lease is overdue.
func (t *leaseTable) review(now time.Time, renewAfter func(lease time.Duration) time.Duration, call bool) (overdue []*Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, run := range t.held {
		switch {
		case run.ended:
			if call || run.overdue(now) {
				t.queueSettle(run)
			}
		case run.lost:
		case run.overdue(now):
			overdue = append(overdue, run)
		case call && now.Sub(run.renewed) >= renewAfter(run.Lease):
			t.queueSettle(run)
		}
	}
	if len(t.unsent) > 0 && !t.sentRequests {
		t.urgent.send()
	}
	t.sentRequests = false
	return overdue
}

// overdue errs on the early side, so that a job hears of it before the broker
// gives its task to someone else.
func (r *Run) overdue(now time.Time) bool {
	return now.Sub(r.renewed) > r.Lease-r.Lease/10
}

// room is how many tasks may be claimed. A task that has ended leaves its slot at
// once, since its outcome travels with the claim or beside it; but outcomes that
// the broker does not take must not pile up.
func (t *leaseTable) room() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return min(t.capacity-t.busy, t.mostHeld()-len(t.held))
}

func (t *leaseTable) awaitRoom(ctx context.Context) {
	for t.room() <= 0 && t.freed.receive(ctx) {
	}
}

// awaitWork waits until there is a lease, and tells whether there is.
func (t *leaseTable) awaitWork(ctx context.Context) bool {
	return t.size() > 0 || t.opened.receive(ctx)
}

// await waits until the condition holds, which it checks under the lock.
func (t *leaseTable) await(ctx context.Context, condition func() bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for !condition() && ctx.Err() == nil {
		if t.changed == nil {
			t.changed = make(chan struct{})
		}
		changed := t.changed
		t.mu.Unlock()
		signal(changed).receive(ctx)
		t.mu.Lock()
	}
}

func (t *leaseTable) notify() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

func (t *leaseTable) size() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.held)
}

func (t *leaseTable) counts() (held, settled int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.held), t.settled
}

func (t *leaseTable) countExecuting() (n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, run := range t.held {
		if run.executing.Load() {
			n++
		}
	}
	return n
}

func (t *leaseTable) unended() (runs []*Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, run := range t.held {
		if !run.ended {
			runs = append(runs, run)
		}
	}
	return runs
}
