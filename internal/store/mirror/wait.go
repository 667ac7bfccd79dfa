package mirror

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// suspendedWait bounds a wait while the broker is not asked, since nothing tells when it may be again.
const suspendedWait = time.Second

// poll is a claim that waits at the broker while another waits at the store. If it cannot be
// interrupted, it outlasts the exchange that began it.
type poll struct {
	interrupt context.CancelFunc
	abort     context.CancelFunc // it may strand a task for the length of a lease
	done      chan struct{}
	lease     time.Duration
	arrivals
	err error
}

func (c *claims) currentPoll() *poll {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.poll
}

// wait is a claim that waits for either source.
func (d *Driver) wait(ctx context.Context, claim adapters.Claim) (adapters.Reply, error) {
	p := d.claims.currentPoll()
	if d.claims.isSuspended() {
		claim.Wait = min(claim.Wait, suspendedWait)
	} else if p == nil {
		p = d.startPoll(ctx, claim)
	}

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var polled <-chan struct{}
	if p != nil {
		polled = p.done
		defer context.AfterFunc(ctx, p.abort)()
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
	deliveries = append(deliveries, d.admit(ctx, ctx, d.broker, taken, claim)...)
	if len(deliveries) > 0 {
		return adapters.Reply{Deliveries: deliveries}, nil
	}
	if len(taken.deliveries) > 0 && (claim.Limits != nil || claim.Fair) { // they were moved
		deliveries, err = d.claim(ctx, new(sourceCall), claim)
	}
	return adapters.Reply{Deliveries: deliveries}, cmp.Or(err, failure)
}

// isPaused asks afresh, since the queue may have been paused during a wait.
func (d *Driver) isPaused(ctx context.Context, claim adapters.Claim) bool {
	reply, err := d.local.Exchange(ctx, nil, adapters.Claim{Lease: claim.Lease, Limits: claim.Limits})
	d.claims.mu.Lock()
	defer d.claims.mu.Unlock()
	d.claims.suspended = d.claims.suspended || err != nil || reply.Paused
	return err != nil || reply.Paused
}

func (d *Driver) startPoll(ctx context.Context, claim adapters.Claim) *poll {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(claim.Wait + writeTimeout)
	}
	p := &poll{done: make(chan struct{}), lease: claim.Lease, arrivals: arrivals{asked: time.Now()}}
	var interrupted context.Context
	interrupted, p.interrupt = context.WithCancel(d.life)
	claim.Limits, claim.Fair, claim.Interrupt = nil, false, interrupted.Done()
	ctx, p.abort = context.WithDeadline(d.life, deadline)
	d.claims.mu.Lock()
	d.claims.poll = p
	d.claims.mu.Unlock()

	d.background.Go(func() {
		defer p.abort()
		reply, err := d.broker.Exchange(ctx, nil, claim)
		p.deliveries, p.err = reply.Deliveries, err
		close(p.done)
		// Nobody renews these leases, so they go back unless a claim comes for them soon.
		if backoff.Sleep(d.life, min(claim.Lease/20, time.Second)) {
			d.handBack(p)
		}
	})
	return p
}

// collect takes up to most of the deliveries of a poll that has ended, and hands the rest
// back. Only the first call gets any.
func (d *Driver) collect(ctx context.Context, p *poll, most int) (arrivals, error) {
	d.claims.mu.Lock()
	first := d.claims.poll == p
	if first {
		d.claims.poll = nil
	}
	d.claims.mu.Unlock()
	if !first {
		return arrivals{}, nil
	}
	p.interrupt()
	most = min(most, len(p.deliveries))
	var surplus []adapters.Settle
	for _, delivery := range p.deliveries[most:] {
		surplus = append(surplus, putBack(delivery, 0))
	}
	d.broker.relay.Divert(ctx, surplus, p.lease)
	return arrivals{slices.Clip(p.deliveries[:most]), p.asked}, p.err
}

// endPoll waits for a poll that is under way, so that it strands no task.
func (d *Driver) endPoll() {
	if p := d.claims.currentPoll(); p != nil {
		p.interrupt()
		<-p.done
		d.handBack(p)
	}
}

func (d *Driver) handBack(p *poll) {
	ctx, cancel := context.WithTimeout(d.life, afterSend)
	defer cancel()
	_, _ = d.collect(ctx, p, 0)
}
