// Package limits bounds how many tasks run at once, and how many start in a
// period, across all the workers that share a store.
//
// A worker claims first and asks the store afterwards, in one transaction that
// also gives back what its ended tasks held. A task that finds no room goes back
// at once. If the broker has lanes, later claims pass over that task's lane; if
// not, the task is parked in the store until there is room.
package limits

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
)

const (
	// maxSweep is what a claim grows to while it finds only held-back tasks.
	maxSweep = 256

	// sweepTime is how long a claim that does not wait goes on through held-back
	// tasks. The answers to its settles wait meanwhile.
	sweepTime = 250 * time.Millisecond
)

type driver struct {
	adapters.Driver
	adapters.Inspector
	can    adapters.Capabilities
	store  adapters.Store
	parker Parker // nil if the broker has lanes
	queue  string
	rules  Rules
	whole  scope

	profiles atomic.Pointer[string] // those of the worker's claims, if it has any

	worker string        // names this driver's shares
	turn   chan struct{} // held while they are written, so that writes land in order
	ledger *ledger
	sights *sights
	look   look
	owed   owed
}

// Wrap applies rules to a queue, or returns inner if there is nothing to do. A queue
// without lanes must come from [WithShelves], and has something to do even without
// rules: tasks that were parked under an earlier rule must come back. The store
// may be nil.
func Wrap(inner adapters.Driver, store adapters.Store, queue string, rules Rules) (adapters.Driver, error) {
	if err := rules.validate(); err != nil {
		return nil, fmt.Errorf("limit: %w", err)
	}
	can := inner.Capabilities()
	var park Parker
	if shelves, ok := inner.(*shelved); ok {
		park = shelves.parker
	}
	switch {
	case rules.none() && park == nil:
		return inner, nil
	case can.Ordered:
		return nil, adapters.Unsupported("a task that a limit holds back would lose its place on an ordered queue; remove the limit, or use a standard queue")
	case store == nil || !can.Lanes && park == nil:
		return nil, adapters.Unsupported(`a limit needs a store; set "store" on the queue`)
	}
	return &driver{
		Driver: inner, Inspector: adapters.Inspect(inner), can: can, store: store, parker: park,
		queue: queue, rules: rules, whole: rules.wholeQueue(queue),
		worker: newID(), turn: make(chan struct{}, 1), ledger: newLedger(), sights: newSights(),
	}, nil
}

func newID() string { return rand.Text()[:13] }

// party names the workers that take the same tasks as this one.
func (d *driver) party() string {
	if profiles := d.profiles.Load(); profiles != nil {
		return d.queue + "\n" + *profiles
	}
	return d.queue
}

func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if d.rules.none() {
		return d.passOn(ctx, settles, claim)
	}
	if len(claim.Profiles) > 0 && d.profiles.Load() == nil {
		d.profiles.Store(new(strings.Join(slices.Sorted(slices.Values(claim.Profiles)), ",")))
	}
	d.ledger.settle(settles, claim.Lease)
	deadline := time.Now().Add(cmp.Or(claim.Wait, sweepTime))
	reply, found, err := d.round(ctx, settles, claim, claim.Max)

	// Tasks that may run can lie behind those that were held back.
	for size := claim.Max; err == nil && found && len(reply.Deliveries) == 0; {
		left := time.Until(deadline)
		if left <= 0 || closed(claim.Interrupt) {
			break
		}
		claim.Wait, size = min(claim.Wait, left), max(claim.Max, min(2*size, maxSweep))
		var next adapters.Reply
		next, found, err = d.round(ctx, nil, claim, size)
		reply.Deliveries = next.Deliveries
	}
	return reply, err
}

// passOn is the exchange of a queue without rules, which costs nothing per task.
func (d *driver) passOn(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (reply adapters.Reply, err error) {
	recheck := forever
	if claim.Max > 0 {
		if recheck, err = d.lookAtShelves(ctx); err != nil {
			return reply, err
		}
	}
	return d.exchange(ctx, settles, claim, recheck)
}

// round makes one exchange with the broker, for up to size tasks, and admits up
// to the number claimed. It tells whether the broker had any.
func (d *driver) round(ctx context.Context, settles []adapters.Settle, claim adapters.Claim, size int) (reply adapters.Reply, found bool, err error) {
	narrowed, recheck := claim, forever
	if claim.Max > 0 {
		narrowed.Max = size
		if narrowed, recheck, err = d.narrow(ctx, narrowed); err != nil {
			return reply, false, err
		}
	}
	if reply, err = d.exchange(ctx, settles, narrowed, recheck); err != nil {
		return reply, false, err
	}
	for i, refusal := range reply.Errors {
		if errors.Is(refusal, adapters.ErrLeaseLost) {
			d.ledger.end(settles[i].Delivery)
		}
	}
	if found = len(reply.Deliveries) > 0; len(reply.Deliveries) < narrowed.Max {
		d.sights.fellShort(narrowed)
	}
	reply.Deliveries, err = d.admit(ctx, reply.Deliveries, claim.Max)
	return reply, found, err
}

// narrow leaves out of a claim what is known to be held back. It also returns how
// soon that may change.
func (d *driver) narrow(ctx context.Context, claim adapters.Claim) (adapters.Claim, time.Duration, error) {
	d.handBack(ctx, nil)
	if err := d.refresh(ctx); err != nil {
		return claim, 0, err
	}
	look, err := d.lookAtShelves(ctx)
	room, quota, recheck := d.allowance(claim.Quota)
	claim.Max, claim.Quota = min(claim.Max, room), quota
	return claim, min(recheck, look), err
}

// exchange calls the broker, and ends a wait when a limit may have made room.
func (d *driver) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim, recheck time.Duration) (adapters.Reply, error) {
	if len(settles) == 0 && claim.Max == 0 && claim.Wait == 0 {
		return adapters.Reply{}, nil
	}
	if claim.Wait == 0 || recheck == forever {
		return d.Driver.Exchange(ctx, settles, claim)
	}
	if d.can.LongPoll > 0 && claim.Max > 0 {
		recheck = max(recheck, time.Second) // a long poll counts in seconds
	}
	claim.Wait = min(claim.Wait, max(recheck, time.Millisecond))

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func(interrupt <-chan struct{}) {
		defer stop()
		select {
		case <-interrupt:
		case <-d.ledger.freed:
		case <-waiting.Done():
		}
	}(claim.Interrupt)

	if claim.Max == 0 {
		backoff.Sleep(waiting, claim.Wait)
		return adapters.Reply{}, ctx.Err()
	}
	claim.Interrupt = waiting.Done()
	return d.Driver.Exchange(ctx, nil, claim)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
