package sqs

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// maxLease leaves room for renewals within [maxHidden].
const maxLease = time.Hour

// fifoReceives is how often a task of a FIFO queue may be received, or as often as
// it has attempts, before further receives count as lost leases. That is all that
// ends a task that kills its worker, since a crash looks like a retry.
const fifoReceives = 50

// grant returns the lease that SQS gives for the one asked for.
func grant(lease time.Duration) time.Duration {
	return time.Duration(max(seconds(min(lease, maxLease)), 1)) * time.Second
}

func (d *driver) claim(ctx context.Context, claim adapters.Claim) ([]*adapters.Delivery, error) {
	q, err := d.mainQueue(ctx)
	if err != nil {
		return nil, err
	}
	if claim.Wait > 0 {
		select {
		case <-claim.Interrupt:
			return nil, nil
		default:
			d.width.Store(0) // several polls would hold a task until the last returns
		}
	}

	lease, sizes := grant(claim.Lease), d.receiveSizes(claim.Max)
	batches, err := d.receive(ctx, q, sizes, lease, d.pollLength(ctx, q, claim.Wait))
	d.adaptWidth(sizes, batches)

	var due []*adapters.Delivery
	var early []adapters.Settle
	for _, r := range slices.Concat(batches...) {
		if delivery, left := d.deliver(r, lease); left > 0 {
			early = append(early, adapters.Settle{Delivery: delivery, Verb: adapters.Release, Tally: delivery.Tally, Delay: left})
		} else {
			due = append(due, delivery)
		}
	}
	// One that cannot be put back in time returns when its lease runs out.
	ctx, cancel := context.WithTimeout(ctx, max(lease/3, time.Second))
	defer cancel()
	d.settle(ctx, early, lease)
	return due, err
}

// receiveSizes splits a claim into receives. Those of a FIFO queue take one
// message each: a larger one could hold two of a group, which would run together,
// and one that was put back instead would lose an attempt.
func (d *driver) receiveSizes(wanted int) (sizes []int) {
	each := maxBatch
	if d.fifo {
		each = 1
	}
	for width := max(int(d.width.Load()), 1); wanted > 0 && len(sizes) < width; wanted -= each {
		sizes = append(sizes, min(wanted, each))
	}
	return sizes
}

// adaptWidth widens the next claim while receives come back full, and narrows it
// when they do not, since an empty receive is billed like any other.
func (d *driver) adaptWidth(sizes []int, batches [][]*receipt) {
	var full, fruitful int32
	for i, b := range batches {
		if len(b) == sizes[i] {
			full++
		}
		if len(b) > 0 {
			fruitful++
		}
	}
	if int(fruitful) == len(sizes) {
		d.width.Store(min(max(d.width.Load(), fruitful+full), maxCalls))
	} else {
		d.width.Store(fruitful)
	}
}

// pollLength ends a poll before the context does. One that is cancelled goes on
// at the server, and hides the next message from everyone for a whole lease.
func (d *driver) pollLength(ctx context.Context, q *queue, wait time.Duration) time.Duration {
	wait = min(wait, d.broker.wait)
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, (time.Until(deadline) - time.Second).Truncate(time.Second))
	}
	if wait <= 0 && q.waits {
		return time.Second // the SDK leaves out a zero, and the queue's own wait would apply
	}
	return wait
}

// deliver also returns how much of the task's delay is left.
func (d *driver) deliver(r *receipt, lease time.Duration) (*adapters.Delivery, time.Duration) {
	delivery := &adapters.Delivery{Lease: lease, Receipt: r}
	delivery.Message, delivery.Err = d.decode(r)
	age, delay := max(r.now.Sub(r.sent()), 0), delivery.Delay
	delivery.Delay = 0
	if age < delay {
		return delivery, delay - age
	}
	delivery.Waited = age - delay

	_, shared := d.format.(adapters.Shared)
	switch earlier := r.earlier(); {
	case d.fifo, !shared && d.copyRefusals.active():
		if delivery.Tally.Attempts == 0 && earlier > 0 {
			// No tally has the time of the earlier attempts, which counts towards a retry deadline.
			delivery.Waited = max(r.now.Sub(r.firstReceived()), 0)
		}
		delivery.Tally.Attempts += earlier
		if !shared {
			delivery.Tally.Lost += max(earlier-max(delivery.MaxAttempts, fifoReceives), 0)
		}
	case !shared: // there, an earlier receiver may well have left the task for us
		delivery.Tally.Lost += earlier
		delivery.Recovered = earlier > 0
	}
	return delivery, 0
}
