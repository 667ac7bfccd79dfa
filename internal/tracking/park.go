package tracking

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Park moves delivered tasks out of a broker that cannot pass over them, and
// onto a shelf in the store. Their status is waiting. It returns nil or an error
// for each; a delivery with an error is still the caller's to settle.
func (d *Driver) Park(ctx context.Context, shelf string, deliveries []*adapters.Delivery) []error {
	errs := d.each(ctx, locateDeliveries(deliveries), func(t *tree, i int) error {
		return t.park(d.leases.get(deliveries[i]), deliveries[i], shelf)
	})

	var settles []adapters.Settle
	for i, delivery := range deliveries {
		if batch.At(errs, i) == nil {
			d.leases.set(delivery, nil)
			settles = append(settles, turnAway(delivery, string(parked)))
		}
	}
	spareBlobs(settles)
	if len(settles) > 0 {
		d.relay.Divert(ctx, settles, settles[0].Delivery.Lease)
	}
	return errs
}

// spareBlobs keeps the offloaded payloads of parked plain tasks, whose records
// hold only the reference, from being deleted with the broker's copy.
func spareBlobs(settles []adapters.Settle) {
	for _, s := range settles {
		if s.Verb == adapters.Done && s.Error == string(parked) && !s.Delivery.Tracked {
			s.Delivery.Blob = ""
		}
	}
}

func (t *tree) park(l *lease, d *adapters.Delivery, shelf string) error {
	if l == nil {
		return errors.New("a task without a record cannot be parked")
	}
	n := t.task(l.number)
	if n == nil || n.Holder != l.holder || n.State != running {
		return adapters.ErrLeaseLost
	}
	if !n.Kept {
		n.message = d.Message
		t.keep(n, d.Payload)
	}
	n.State, n.Shelf = parked, shelf
	t.save(n)
	return nil
}

// handOver forgets the payload of a plain task that was parked, now that the
// broker has it again.
func (t *tree) handOver(n *node) {
	if n.message.Tracked {
		return
	}
	if n.Apart > 0 {
		t.tx.Put(adapters.Write{Name: payloadName(n.number), Delete: true})
	}
	n.Kept, n.Apart = false, 0
}

// Unpark sends up to max of a shelf's parked tasks back to the broker, the
// longest parked first, and returns how many it found.
func (d *Driver) Unpark(ctx context.Context, shelf string, max int) (int, error) {
	records, err := d.config.Store.Due(ctx, shelfIndex(d.config.Queue, shelf), forever, max)
	if err != nil {
		return 0, err
	}
	refs := refsOf(records)
	errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) error {
		if n := t.task(refs[i].number); n != nil && n.State == parked {
			n.State, n.Shelf = queued, ""
			t.save(n)
			t.owe(sending, only(n.number))
		}
		return nil
	})
	d.chores.putOff(unpaid)
	return len(refs), batch.First(errs)
}
