package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// ledger keeps track of the leases that a loop holds, from the claim until the
// broker has confirmed the outcome.
type ledger struct {
	capacity int
	batch    int // tasks are best claimed and settled in multiples of this

	// Each of these wakes one goroutine.
	freed  signal // the fetcher: a slot may be free
	urgent signal // the settler: the outbox should go now
	opened signal // the heartbeat: there are leases again

	mu      sync.Mutex
	held    []*Run
	running int    // of the held, those that have not ended
	outbox  []*Run // those with something to tell the broker
	away    bool   // the fetcher will not be taking the outbox soon
	flowing bool   // whole batches have left the outbox since the last review
	changed chan struct{}
}

// lease is the ledger's part of a [Run].
type lease struct {
	index   int // in held
	renewed time.Time
	posted  bool // in the outbox or in a call
	lost    bool
	ended   bool
	outcome adapters.Settle
}

// letter is a settle on its way to the broker.
type letter struct {
	run *Run
	adapters.Settle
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

func newLedger(capacity, batch int) *ledger {
	return &ledger{capacity: capacity, batch: batch, freed: make(signal, 1), urgent: make(signal, 1), opened: make(signal, 1)}
}

// open enters new leases.
func (g *ledger) open(runs []*Run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, run := range runs {
		run.index = len(g.held)
		g.held = append(g.held, run)
	}
	g.running += len(runs)
	g.opened.send()
}

// end frees a run's slot and posts its outcome.
func (g *ledger) end(run *Run, outcome adapters.Settle) {
	run.cancel(nil)
	g.mu.Lock()
	defer g.mu.Unlock()
	run.ended, run.outcome = true, outcome
	g.running--
	g.post(run)
	g.freed.send()
	g.notify()
}

// lose marks a lease as gone, and tells whether that is news to a running job.
func (g *ledger) lose(run *Run) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	news := !run.lost && !run.ended
	run.lost = true
	return news
}

func (g *ledger) post(run *Run) {
	if !run.posted {
		run.posted = true
		g.outbox = append(g.outbox, run)
	}
	if g.away {
		g.urgent.send()
	}
}

func (g *ledger) setAway(away bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.away = away
	if away && len(g.outbox) > 0 {
		g.urgent.send()
	}
}

// take takes whole batches from the outbox; the rest go with the next exchange or
// the next review. The caller passes the letters to confirm.
func (g *ledger) take(batch int) []letter {
	now := time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	n := len(g.outbox) - len(g.outbox)%batch
	letters := make([]letter, 0, n)
	for _, run := range g.outbox[:n] {
		gone := run.lost || run.overdue(now)
		switch {
		case run.ended && gone:
			letters = append(letters, letter{run, adapters.Settle{Delivery: run.Delivery, Verb: adapters.Forget}})
		case run.ended:
			letters = append(letters, letter{run, run.outcome})
		case gone:
			run.posted = false
		default:
			letters = append(letters, letter{run, adapters.Settle{Delivery: run.Delivery, Verb: adapters.Renew, Progress: run.Progress()}})
		}
	}
	g.outbox = slices.Delete(g.outbox, 0, n)
	g.flowing = g.flowing || batch > 1 && n > 0
	return letters
}

// confirm enters the broker's answers. What failed waits for the next review.
func (g *ledger) confirm(letters []letter, errs []error, sent time.Time) {
	if len(letters) == 0 {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, letter := range letters {
		run, err := letter.run, batch.At(errs, i)
		run.posted = false
		switch {
		case letter.Verb == adapters.Renew:
			if err == nil {
				run.renewed = sent
			}
			if run.ended {
				g.post(run)
			}
		case err == nil || letter.Verb == adapters.Forget || errors.Is(err, adapters.ErrLeaseLost):
			g.remove(run)
		}
	}
	g.freed.send()
	g.notify()
}

func (g *ledger) remove(run *Run) {
	last := len(g.held) - 1
	g.held[run.index] = g.held[last]
	g.held[run.index].index = run.index
	g.held[last], g.held = nil, g.held[:last]
}

// review posts the renewals that are due and the outcomes that failed to arrive,
// if it is time to call the broker. It returns the runs whose lease is overdue.
func (g *ledger) review(now time.Time, renewAfter func(lease time.Duration) time.Duration, call bool) (overdue []*Run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, run := range g.held {
		switch {
		case run.ended:
			if call || run.overdue(now) {
				g.post(run)
			}
		case run.lost:
		case run.overdue(now):
			overdue = append(overdue, run)
		case call && now.Sub(run.renewed) >= renewAfter(run.Lease):
			g.post(run)
		}
	}
	if len(g.outbox) > 0 && !g.flowing {
		g.urgent.send()
	}
	g.flowing = false
	return overdue
}

// overdue errs on the early side, so that a job hears of it before the broker
// gives its task to someone else.
func (r *Run) overdue(now time.Time) bool {
	return now.Sub(r.renewed) > r.Lease-r.Lease/10
}

// room is how many tasks may be claimed. A task that has ended leaves its slot at
// once, since its outcome travels with the claim; but outcomes that the broker
// does not take must not pile up.
func (g *ledger) room() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return min(g.capacity-g.running, 2*g.capacity-len(g.held))
}

func (g *ledger) awaitRoom(ctx context.Context) {
	for g.room() <= 0 && g.freed.receive(ctx) {
	}
}

// awaitWork waits until there is a lease, and tells whether there is.
func (g *ledger) awaitWork(ctx context.Context) bool {
	return g.size() > 0 || g.opened.receive(ctx)
}

// await waits until the condition holds, which it checks under the lock.
func (g *ledger) await(ctx context.Context, condition func() bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for !condition() && ctx.Err() == nil {
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.mu.Unlock()
		signal(changed).receive(ctx)
		g.mu.Lock()
	}
}

func (g *ledger) notify() {
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}

func (g *ledger) size() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.held)
}

func (g *ledger) unended() (runs []*Run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, run := range g.held {
		if !run.ended {
			runs = append(runs, run)
		}
	}
	return runs
}
