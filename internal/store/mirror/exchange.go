package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// writeTimeout bounds a write that its exchange has stopped waiting for, if that had no deadline.
const writeTimeout = time.Minute

var errSlow = fmt.Errorf("%w: the store is slow to answer", adapters.ErrUnreachable)

// write is one call that tells the store of settles. It runs beside the exchange that
// began it, so that a store that hangs keeps no lease at the broker from being renewed.
type write struct {
	outcomes []*outcome
	done     chan struct{}
}

// storeTimeout is how long an exchange that renews leases at the broker waits for the store.
func storeTimeout(lease time.Duration) time.Duration {
	return min(max(lease/8, 50*time.Millisecond), 2*time.Second)
}

// Exchange implements [adapters.Driver].
func (d *Driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if len(settles) == 0 && claim.Max > 0 && claim.Wait > 0 {
		return d.wait(ctx, claim)
	}
	outcomes, prompt := d.tellStore(ctx, settles, claim)
	if !prompt {
		claim.Max = 0
	}

	var call sourceCall
	for _, o := range outcomes {
		if o.lease.source == d.broker {
			call.add(o)
		}
	}
	deliveries, err := d.claim(ctx, &call, claim)
	if len(settles) == 0 && len(deliveries) == 0 {
		return adapters.Reply{}, err
	}

	reply := adapters.Reply{Deliveries: deliveries}
	for i, o := range outcomes {
		err := o.answer()
		if o.fromWorker.Verb != adapters.Renew && (err == nil || errors.Is(err, adapters.ErrLeaseLost)) {
			d.leases.remove(o.fromWorker.Delivery)
		}
		reply.Errors = batch.Set(reply.Errors, len(settles), i, err)
	}
	return reply, nil
}

// answer merges the store's verdict with the source's, which is in err by now.
func (o *outcome) answer() error {
	switch {
	case o.fromWorker.Verb == adapters.Forget:
		return nil
	case o.err != nil && !errors.Is(o.err, adapters.ErrLeaseLost):
		return o.err // it is to be repeated
	case o.refusal != nil || o.stored:
		return o.refusal
	}
	return o.err
}

// tellStore returns an outcome for each settle, and whether the store answered in time.
// The outcomes of the local table's tasks are complete; the others are for the broker.
func (d *Driver) tellStore(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (outcomes []*outcome, prompt bool) {
	w, prompt := &write{done: make(chan struct{})}, true
	outcomes = make([]*outcome, len(settles))
	for i, s := range settles {
		l := d.leases.get(s.Delivery)
		if l == nil { // its end has been answered
			outcomes[i] = &outcome{fromWorker: s, lease: new(lease), refusal: adapters.ErrLeaseLost}
			continue
		}
		o := &outcome{fromWorker: s, toSource: s, lease: l}
		outcomes[i] = o
		l.mayBeRow = l.mayBeRow || o.addsChildren()
		switch earlier := l.write; {
		case earlier != nil && !closed(earlier.done):
			o.err, prompt = errSlow, false
		case earlier != nil && earlier.outcomes[l.entry].isFinalFor(s):
			*o = *earlier.outcomes[l.entry]
		case l.source == d.local || o.isMirrored():
			l.write, l.entry = w, len(w.outcomes)
			w.outcomes = append(w.outcomes, new(*o))
		}
	}
	if len(w.outcomes) == 0 {
		return outcomes, prompt
	}

	d.start(ctx, w, claim)
	select {
	case <-w.done:
	case <-time.After(storeTimeout(claim.Lease)):
	case <-ctx.Done():
	}
	finished := closed(w.done)
	for _, o := range outcomes {
		switch {
		case o.lease.write != w:
		case finished:
			*o = *w.outcomes[o.lease.entry]
		default:
			o.err = errSlow
		}
	}
	return outcomes, prompt && finished
}

// isFinalFor tells whether a settle is a repeat of this one, which the store has taken.
func (o *outcome) isFinalFor(s adapters.Settle) bool {
	return s.Verb == o.fromWorker.Verb && s.Verb != adapters.Renew && o.err == nil
}

func (d *Driver) start(ctx context.Context, w *write, claim adapters.Claim) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(writeTimeout)
	}
	d.background.Go(func() {
		defer close(w.done)
		ctx, cancel := context.WithDeadline(d.life, deadline)
		defer cancel()
		d.store(ctx, slices.DeleteFunc(slices.Clone(w.outcomes), func(o *outcome) bool { return !o.isMirrored() }), claim.Lease)

		var call sourceCall
		for _, o := range w.outcomes {
			if o.lease.source == d.local {
				call.add(o)
			}
		}
		_, _ = call.send(ctx, d.local, adapters.Claim{Lease: claim.Lease, Limits: claim.Limits}) // the outcomes have the errors
	})
}

// sourceCall is the settles that a source is to hear.
type sourceCall struct {
	outcomes  []*outcome
	settles   []adapters.Settle
	unwritten []error
}

func (c *sourceCall) add(o *outcome) {
	s, unwritten := o.toSource, o.err
	// With no attempt at stake, the record can catch up at the task's next delivery.
	if o.err != nil && o.fromWorker.Verb != adapters.Done && o.fromWorker.Verb != adapters.Bury && o.fromWorker.Error == "" {
		s, unwritten, o.refusal = o.fromWorker, nil, nil
	}
	if o.fromWorker.Verb == adapters.Forget && o.lease.mayBeRow && o.lease.source.can.Records {
		s = postponeAsLost(s.Delivery)
	}
	c.outcomes, c.settles, c.unwritten = append(c.outcomes, o), append(c.settles, s), append(c.unwritten, unwritten)
}

// renews tells whether leases depend on this call.
func (c *sourceCall) renews() bool {
	return batch.First(c.unwritten) != nil || slices.ContainsFunc(c.settles, func(s adapters.Settle) bool { return s.Verb == adapters.Renew })
}

// send sends the settles, unless that was done before, with a claim.
func (c *sourceCall) send(ctx context.Context, to *source, claim adapters.Claim) ([]*adapters.Delivery, error) {
	outcomes, settles, unwritten := c.outcomes, c.settles, batch.Part(c.unwritten, 0, len(c.unwritten))
	*c = sourceCall{}
	if len(settles) == 0 && claim.Max <= 0 {
		return nil, nil
	}
	to.deleteCopies(ctx, settles, unwritten)
	reply, err := to.relay.Exchange(ctx, settles, unwritten, claim)
	for i, o := range outcomes {
		o.err = cmp.Or(err, batch.At(reply.Errors, i))
	}
	return reply.Deliveries, err
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
