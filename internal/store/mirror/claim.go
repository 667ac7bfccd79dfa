package mirror

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// emptySourceBackoff is how long a source that had nothing is left alone while the other has work.
	// The local table also tells whether the queue is paused, so that is known as soon.
	emptySourceBackoff = 100 * time.Millisecond

	// probeEvery is how many claims pass before the source with the lower priorities goes first.
	probeEvery = 8

	// moveTime is how long a claim goes on moving tasks to the store without finding one that may run.
	moveTime = 250 * time.Millisecond

	// moveBatch is how many tasks a fair claim moves at once.
	moveBatch = 100
)

// claims is what past claims have shown of the two sources.
type claims struct {
	mu            sync.Mutex
	count         int
	broker, local lastClaim
	suspended     bool  // the queue is paused, or at its limit, as of local.at
	poll          *poll // a wait at the broker that no claim has collected
}

type lastClaim struct {
	at       time.Time
	empty    bool
	priority int32 // of the last task that it gave
}

func (s *lastClaim) note(deliveries []*adapters.Delivery, at time.Time) {
	s.at, s.empty = at, len(deliveries) == 0
	if !s.empty {
		s.priority = deliveries[len(deliveries)-1].Priority
	}
}

// order tells which source to ask first, and whether the other is resting. A broker's
// next priority cannot be seen without taking the task, so it goes by the last ones.
func (c *claims) order() (localFirst, otherRests bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count++
	switch local, broker := c.local, c.broker; {
	case c.suspended || time.Since(local.at) >= emptySourceBackoff:
		return true, false
	case local.empty:
		return false, true
	case broker.empty:
		return true, time.Since(broker.at) < emptySourceBackoff
	case local.priority == broker.priority:
		return c.count%2 == 0, false
	case c.count%probeEvery == 0:
		return local.priority < broker.priority, false
	default:
		return local.priority > broker.priority, false
	}
}

// brokerIsDue tells whether a fair claim should look for new tasks at the broker.
func (c *claims) brokerIsDue() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.broker.empty || c.local.empty || time.Since(c.broker.at) >= emptySourceBackoff
}

func (c *claims) isSuspended() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.suspended
}

// claim takes tasks from both sources without waiting, and sends the broker its settles.
func (d *Driver) claim(ctx context.Context, call *sourceCall, claim adapters.Claim) (deliveries []*adapters.Delivery, err error) {
	storeCtx := ctx
	if call.renews() {
		var cancel context.CancelFunc
		storeCtx, cancel = context.WithTimeout(ctx, storeTimeout(claim.Lease))
		defer cancel()
	}
	room := func() adapters.Claim {
		left := claim
		left.Max, left.Wait = claim.Max-len(deliveries), 0
		return left
	}
	fromLocal := func() {
		more, failure := d.claimLocal(storeCtx, room())
		deliveries, err = append(deliveries, more...), cmp.Or(err, failure)
	}

	if claim.Fair {
		deliveries, err = d.moveBacklog(ctx, storeCtx, call, claim)
		fromLocal()
		return deliveries, err
	}
	localFirst, otherRests := d.claims.order()
	if localFirst {
		fromLocal()
	}
	for start := time.Now(); ; {
		ask := room()
		if err != nil || d.claims.isSuspended() || localFirst && otherRests && len(deliveries) > 0 {
			ask.Max = 0
		}
		taken, failure := d.claimBroker(ctx, call, ask)
		admitted := d.admit(ctx, storeCtx, d.broker, taken, claim)
		deliveries, err = append(deliveries, admitted...), cmp.Or(err, failure)

		moved := claim.Limits != nil && len(admitted) < len(taken.deliveries)
		if moved || !localFirst && (!otherRests || len(deliveries) == 0) {
			fromLocal()
		}
		// Tasks that may run can lie behind those that were moved and held back.
		if !moved || err != nil || len(deliveries) > 0 || storeCtx != ctx || time.Since(start) > moveTime {
			return deliveries, err
		}
	}
}

// moveBacklog moves what the broker has into the local table, since only there can a task pass those
// before it. It returns the deliveries that may not be moved.
func (d *Driver) moveBacklog(ctx, storeCtx context.Context, call *sourceCall, claim adapters.Claim) (left []*adapters.Delivery, err error) {
	ask := claim
	ask.Max, ask.Wait = 0, 0
	if claim.Max > 0 && d.claims.brokerIsDue() && !d.isPaused(storeCtx, claim) {
		ask.Max = moveBatch
	}
	for start := time.Now(); ; {
		taken, err := d.claimBroker(ctx, call, ask)
		left = d.admit(ctx, storeCtx, d.broker, taken, claim)
		if len(left) > claim.Max {
			return left[:claim.Max], cmp.Or(err, d.handBackAdmitted(ctx, left[claim.Max:], claim.Lease))
		}
		if len(taken.deliveries) == 0 || len(left) > 0 || err != nil || storeCtx != ctx || time.Since(start) > moveTime {
			return left, err
		}
	}
}

// handBackAdmitted puts back deliveries that the worker has no room for.
func (d *Driver) handBackAdmitted(ctx context.Context, deliveries []*adapters.Delivery, lease time.Duration) error {
	settles := make([]adapters.Settle, len(deliveries))
	for i, delivery := range deliveries {
		settles[i] = putBack(delivery, 0)
	}
	_, err := d.Exchange(ctx, settles, adapters.Claim{Lease: lease})
	return err
}

func (d *Driver) claimLocal(ctx context.Context, claim adapters.Claim) ([]*adapters.Delivery, error) {
	if claim.Max <= 0 {
		return nil, nil
	}
	asked := time.Now()
	reply, err := d.local.Exchange(ctx, nil, claim)
	d.claims.mu.Lock()
	d.claims.local.note(reply.Deliveries, asked) // a late answer may have missed a pause
	d.claims.suspended = err != nil || reply.Paused || reply.AtLimit
	d.claims.mu.Unlock()
	return d.admit(ctx, ctx, d.local, arrivals{reply.Deliveries, asked}, claim), err
}

func (d *Driver) claimBroker(ctx context.Context, call *sourceCall, claim adapters.Claim) (taken arrivals, err error) {
	claim.Limits, claim.Fair = nil, false
	if p := d.claims.currentPoll(); p != nil && claim.Max > 0 { // a driver takes one claim at a time
		_, err = call.send(ctx, d.broker, adapters.Claim{Lease: claim.Lease})
		if !closed(p.done) {
			return taken, err
		}
		taken, err = d.collect(ctx, p, claim.Max)
	} else {
		taken.asked = time.Now()
		taken.deliveries, err = call.send(ctx, d.broker, claim)
	}
	if claim.Max > 0 {
		d.claims.mu.Lock()
		d.claims.broker.note(taken.deliveries, time.Now())
		d.claims.mu.Unlock()
	}
	return taken, err
}
