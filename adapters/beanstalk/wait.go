package beanstalk

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// waitStep is the length of one blocking reserve, and the least there is.
	waitStep = time.Second

	// pollStep paces a worker whose every connection holds jobs.
	pollStep = 20 * time.Millisecond

	// ringTimeout is how long a wait gets to end before its connection is closed.
	ringTimeout = 2*waitStep + waitStep/2
)

// wait claims until there is a task, the time is up, or it is interrupted.
func (d *driver) wait(ctx context.Context, f *fetch, claim adapters.Claim) ([]*adapters.Delivery, error) {
	end := time.Now().Add(claim.Wait)
	for left := claim.Wait; left > 0; left = time.Until(end) {
		select {
		case <-claim.Interrupt:
			return nil, nil
		default:
		}
		step := *f
		if deliveries, err := d.waitOnce(ctx, &step, left, claim.Interrupt); err != nil || len(deliveries) > 0 {
			return deliveries, err
		}
		if claim.Wait >= waitStep && time.Until(end) < waitStep*9/10 {
			break // returning early is cheaper than ringing
		}
	}
	return nil, nil
}

func (d *driver) waitOnce(ctx context.Context, f *fetch, left time.Duration, interrupt <-chan struct{}) (_ []*adapters.Delivery, err error) {
	if f.h, err = d.holders.take(ctx, true); err != nil {
		return nil, err
	}
	if f.h == nil {
		return d.poll(ctx, f, interrupt)
	}

	var timeUp <-chan time.Time
	if left < waitStep*9/10 {
		timeUp = time.After(left)
	}
	over, gone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(gone)
		select {
		case <-over:
			return
		case <-interrupt:
		case <-timeUp:
		case <-ctx.Done():
		}
		d.ring(f.h, over)
	}()
	f.max, f.block = 1, waitStep
	deliveries, err := d.exchange(ctx, f.h, nil, f)
	close(over)
	<-gone
	return deliveries, err
}

// ring ends a blocking reserve by giving it a job in a tube of its own. To close
// the connection instead would count as a crash for a task that is on its way.
func (d *driver) ring(h *holder, over <-chan struct{}) {
	ctx, cancel := context.WithTimeout(context.Background(), ringTimeout)
	defer cancel()
	await := func() {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
	// If the bell cannot be put, the reserve still ends by itself.
	_ = d.pool.with(ctx, func(c *conn) error {
		bell := c.call(ctx, put(place{tube: h.bell, ttr: waitStep}, []byte(h.bell), 0))
		if bell.err != nil {
			return bell.err
		}
		await()
		return c.call(ctx, remove(bell.id)).err // in case a task came first
	})
	await()
	select {
	case <-over:
	default:
		h.close()
	}
}

func (d *driver) poll(ctx context.Context, f *fetch, interrupt <-chan struct{}) (_ []*adapters.Delivery, err error) {
	select {
	case <-time.After(pollStep):
	case <-ctx.Done():
	case <-interrupt:
		return nil, nil
	}
	if f.h, err = d.holders.take(ctx, false); err != nil {
		return nil, err
	}
	return d.exchange(ctx, f.h, nil, f)
}
