package tracking

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Exchange implements [adapters.Driver].
func (d *Driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	d.doChores(ctx, claim.Lease)
	s := d.record(ctx, settles, claim.Lease)

	switch paused, err := d.paused(ctx, claim, pauseLag); {
	case len(settles) == 0 && err != nil:
		return adapters.Reply{}, err
	case len(settles) == 0 && paused:
		d.sitOut(ctx, claim)
		return adapters.Reply{}, nil
	case paused || err != nil:
		claim.Max = 0
	}
	claim.Wait = min(claim.Wait, d.patience())

	reply, err := d.relay.Exchange(ctx, s.passed, s.unwritten, claim)
	if err != nil {
		return reply, err
	}
	reply.Errors = s.answer(reply.Errors)
	d.leases.end(settles, reply.Errors)
	reply.Deliveries = d.admit(ctx, reply.Deliveries, claim)
	return reply, nil
}

// patience is the longest that a claim may wait without holding up a debt.
func (d *Driver) patience() time.Duration {
	switch {
	case d.chores.behind():
		return 0
	case d.broker.LongPoll == 0 && d.leases.any():
		return choreInterval // a job that ends meanwhile may leave more than an instalment
	}
	return forever
}

// lease is a delivery's hold on its task's record.
type lease struct {
	ref
	holder token

	// founding means that the task has no record yet: its job added children.
	founding bool
}

// leases has an entry for each delivery that a record governs.
type leases struct {
	mu   sync.Mutex
	held map[*adapters.Delivery]*lease
}

func (l *leases) any() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.held) > 0
}

func (l *leases) get(d *adapters.Delivery) *lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[d]
}

// set with nil drops the entry.
func (l *leases) set(d *adapters.Delivery, held *lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held == nil {
		delete(l.held, d)
	} else {
		l.held[d] = held
	}
}

// end drops the entries of deliveries that will not be settled again.
func (l *leases) end(settles []adapters.Settle, errs []error) {
	if !l.any() {
		return
	}
	for i, s := range settles {
		if err := batch.At(errs, i); err == nil && s.Verb != adapters.Renew || errors.Is(err, adapters.ErrLeaseLost) {
			l.set(s.Delivery, nil)
		}
	}
}
