package mirror

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
)

const (
	// rest is how long a source that had nothing is left alone while the other has work.
	// The local table also tells whether the queue is paused, so that is known as soon.
	rest = 100 * time.Millisecond

	// probeEvery is how many claims pass before the source with the lower priorities goes first.
	probeEvery = 8

	// moveTime is how long a claim goes on moving tasks to the store without finding one that may run.
	moveTime = 250 * time.Millisecond

	// closedWait bounds a wait while the broker is not asked, since nothing tells when it may be again.
	closedWait = time.Second
)

// claims is what past claims have shown of the two sources.
type claims struct {
	mu            sync.Mutex
	count         int
	broker, local seen
	closed        bool  // the queue is paused, or at its limit, as of local.at
	poll          *poll // a wait at the broker that no claim has collected
}

type seen struct {
	at       time.Time
	empty    bool
	priority int32 // of the last task that it gave
}

func (s *seen) note(deliveries []*adapters.Delivery) {
	if s.at, s.empty = time.Now(), len(deliveries) == 0; !s.empty {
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
	case c.closed || time.Since(local.at) >= rest:
		return true, false
	case local.empty:
		return false, true
	case broker.empty:
		return true, time.Since(broker.at) < rest
	case local.priority == broker.priority:
		return c.count%2 == 0, false
	default:
		return local.priority > broker.priority != (c.count%probeEvery == 0), false
	}
}

func (c *claims) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

// claim takes tasks from both sources without waiting, and sends the broker its settles.
func (d *Driver) claim(ctx context.Context, call *sourceCall, claim adapters.Claim) (deliveries []*adapters.Delivery, err error) {
	storeCtx := ctx
	if call.renews() {
		var cancel context.CancelFunc
		storeCtx, cancel = context.WithTimeout(ctx, patience(claim.Lease))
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

	localFirst, otherRests := d.claims.order()
	if localFirst {
		fromLocal()
	}
	for start := time.Now(); ; {
		ask := room()
		if err != nil || d.claims.isClosed() || localFirst && otherRests && len(deliveries) > 0 {
			ask.Max = 0
		}
		taken, failure := d.claimBroker(ctx, call, ask)
		admitted := d.admit(ctx, storeCtx, d.broker, taken, claim)
		deliveries, err = append(deliveries, admitted...), cmp.Or(err, failure)

		moved := claim.Limits != nil && len(admitted) < len(taken)
		if moved || !localFirst && (!otherRests || len(deliveries) == 0) {
			fromLocal()
		}
		// Tasks that may run can lie behind those that were moved and held back.
		if !moved || err != nil || len(deliveries) > 0 || storeCtx != ctx || time.Since(start) > moveTime {
			return deliveries, err
		}
	}
}

func (d *Driver) claimLocal(ctx context.Context, claim adapters.Claim) ([]*adapters.Delivery, error) {
	if claim.Max <= 0 {
		return nil, nil
	}
	reply, err := d.local.Exchange(ctx, nil, claim)
	d.claims.mu.Lock()
	d.claims.local.note(reply.Deliveries)
	d.claims.closed = err != nil || reply.Paused || reply.AtLimit
	d.claims.mu.Unlock()
	return d.admit(ctx, ctx, d.local, reply.Deliveries, claim), err
}

// claimBroker returns deliveries that are yet to be admitted.
func (d *Driver) claimBroker(ctx context.Context, call *sourceCall, claim adapters.Claim) (deliveries []*adapters.Delivery, err error) {
	claim.Limits = nil
	if p := d.claims.currentPoll(); p != nil && claim.Max > 0 { // a driver takes one claim at a time
		_, err = call.make(ctx, d.broker, adapters.Claim{Lease: claim.Lease})
		if !closed(p.done) {
			return nil, err
		}
		deliveries, err = d.collect(ctx, p, claim.Max)
	} else {
		deliveries, err = call.make(ctx, d.broker, claim)
	}
	if claim.Max > 0 {
		d.claims.mu.Lock()
		d.claims.broker.note(deliveries)
		d.claims.mu.Unlock()
	}
	return deliveries, err
}

// poll is a claim that waits at the broker while another waits at the store. If it cannot be
// interrupted, it outlasts the exchange that began it.
type poll struct {
	interrupt  context.CancelFunc
	done       chan struct{}
	lease      time.Duration
	deliveries []*adapters.Delivery
	err        error
}

func (c *claims) currentPoll() *poll {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.poll
}

// wait is a claim that waits for either source.
func (d *Driver) wait(ctx context.Context, claim adapters.Claim) (adapters.Reply, error) {
	p := d.claims.currentPoll()
	if d.claims.isClosed() {
		claim.Wait = min(claim.Wait, closedWait)
	} else if p == nil {
		p = d.startPoll(ctx, claim)
	}

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var polled <-chan struct{}
	if p != nil {
		polled = p.done
	}
	go func() {
		defer stop()
		select {
		case <-claim.Interrupt:
		case <-polled:
		case <-waiting.Done():
		}
	}()
	local := claim
	local.Interrupt = waiting.Done()
	deliveries, err := d.claimLocal(ctx, local)
	if p == nil {
		return adapters.Reply{Deliveries: deliveries}, err
	}

	// A long poll goes on for the next claim, unless the worker is stopping and will make none.
	if d.broker.can.LongPoll > 0 && !closed(p.done) && (len(deliveries) > 0 || !closed(claim.Interrupt)) {
		return adapters.Reply{Deliveries: deliveries}, err
	}
	p.interrupt()
	<-p.done
	room := claim.Max - len(deliveries)
	if len(p.deliveries) > 0 && (err != nil || d.isPaused(ctx, claim)) {
		room = 0
	}
	taken, failure := d.collect(ctx, p, room)
	if deliveries = append(deliveries, d.admit(ctx, ctx, d.broker, taken, claim)...); len(deliveries) > 0 {
		return adapters.Reply{Deliveries: deliveries}, nil
	}
	if len(taken) > 0 && claim.Limits != nil { // they were moved
		deliveries, err = d.claim(ctx, new(sourceCall), claim)
	}
	return adapters.Reply{Deliveries: deliveries}, cmp.Or(err, failure)
}

// isPaused asks afresh, since the queue may have been paused during a wait.
func (d *Driver) isPaused(ctx context.Context, claim adapters.Claim) bool {
	reply, err := d.local.Exchange(ctx, nil, adapters.Claim{Lease: claim.Lease, Limits: claim.Limits})
	d.claims.mu.Lock()
	defer d.claims.mu.Unlock()
	d.claims.closed = d.claims.closed || err != nil || reply.Paused
	return err != nil || reply.Paused
}

func (d *Driver) startPoll(ctx context.Context, claim adapters.Claim) *poll {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(claim.Wait + writeTimeout)
	}
	p := &poll{done: make(chan struct{}), lease: claim.Lease}
	var interrupted context.Context
	interrupted, p.interrupt = context.WithCancel(d.life)
	claim.Limits, claim.Interrupt = nil, interrupted.Done()
	d.claims.mu.Lock()
	d.claims.poll = p
	d.claims.mu.Unlock()

	d.background.Go(func() {
		ctx, cancel := context.WithDeadline(d.life, deadline)
		defer cancel()
		reply, err := d.broker.Exchange(ctx, nil, claim)
		p.deliveries, p.err = reply.Deliveries, err
		close(p.done)
		// Nobody renews these leases, so they go back unless a claim comes for them soon.
		if backoff.Sleep(d.life, min(claim.Lease/20, time.Second)) {
			_, _ = d.collect(ctx, p, 0)
		}
	})
	return p
}

// collect takes up to most of the deliveries of a poll that has ended, and hands the rest
// back. Only the first call gets any.
func (d *Driver) collect(ctx context.Context, p *poll, most int) ([]*adapters.Delivery, error) {
	d.claims.mu.Lock()
	first := d.claims.poll == p
	if first {
		d.claims.poll = nil
	}
	d.claims.mu.Unlock()
	if !first {
		return nil, nil
	}
	p.interrupt()
	most = min(most, len(p.deliveries))
	var surplus []adapters.Settle
	for _, delivery := range p.deliveries[most:] {
		surplus = append(surplus, putBack(delivery, 0))
	}
	d.broker.relay.Divert(ctx, surplus, p.lease)
	return slices.Clip(p.deliveries[:most]), p.err
}

// endPoll waits for a poll that is under way, so that it strands no task.
func (d *Driver) endPoll() {
	if p := d.claims.currentPoll(); p != nil {
		p.interrupt()
		<-p.done
		ctx, cancel := context.WithTimeout(d.life, afterSend)
		defer cancel()
		_, _ = d.collect(ctx, p, 0)
	}
}
