package limits

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/txn"
)

// verdict is what becomes of the deliveries of one round.
type verdict struct {
	admitted []*adapters.Delivery
	held     []*adapters.Delivery // by their gates
	surplus  []*adapters.Delivery // to go back to the broker, though no lane is to blame
	errands  []*errand
}

// admit tells the store the ledger's news, and returns those of the deliveries
// that may run, up to a number. It sees to the others.
func (d *driver) admit(ctx context.Context, deliveries []*adapters.Delivery, most int, due ...label) ([]*adapters.Delivery, error) {
	v, err := d.consult(ctx, deliveries, most, due)
	switch {
	case err != nil:
		d.handBack(ctx, deliveries)
		return nil, fmt.Errorf("limits: %w", err)
	case d.parker == nil:
		d.handBack(ctx, append(v.surplus, v.held...))
		return v.admitted, nil
	}
	unparked, err := d.runErrands(ctx, v.errands)
	d.handBack(ctx, append(v.surplus, unparked...))
	if err != nil && most > 0 && len(v.admitted) == 0 {
		return nil, fmt.Errorf("limits: %w", err) // or the same tasks would be claimed again at once
	}
	return v.admitted, nil
}

// consult makes the round's one transaction on the store.
func (d *driver) consult(ctx context.Context, deliveries []*adapters.Delivery, most int, due []label) (v verdict, err error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return v, fmt.Errorf("%w: %w", adapters.ErrUnreachable, ctx.Err())
	}

	news := d.ledger.takeNews()
	scopes := maps.Clone(news.scopes)
	for _, delivery := range deliveries {
		include(scopes, d.gateOf(delivery).scopes(d.whole))
	}
	visits := d.visits(deliveries, news.gates, due)
	var reads []string
	for name, visit := range visits {
		include(scopes, visit.gate.scopes())
		reads = append(reads, name)
	}
	if reads = append(reads, names(scopes)...); len(reads) == 0 {
		return d.judge(books{}, deliveries, most), nil
	}

	var b books
	asked := time.Now()
	err = batch.First(txn.Run(ctx, d.store, txn.Job{Part: partition, Reads: reads, Do: func(tx *txn.Tx) error {
		b = d.openBooks(tx, scopes, asked)
		maps.Copy(b.changed, news.scopes)
		v = d.judge(b, deliveries, most)
		v.errands = d.planErrands(tx, b, visits, v.held)
		b.write(tx)
		asked = time.Now() // a repeat reads later than this
		return nil
	}}))
	if err != nil {
		news.scopes = scopes // the write may have landed, with shares that are not taken up
		d.ledger.keepNews(news)
		return v, err
	}
	d.enter(b, v)
	return v, nil
}

// judge enters in the books the deliveries that it admits.
func (d *driver) judge(b books, deliveries []*adapters.Delivery, most int) (v verdict) {
	for _, delivery := range deliveries {
		g := d.gateOf(delivery)
		switch scopes := g.scopes(d.whole); {
		case b.full(g.scopes()) && !backoff.Suspect(delivery):
			v.held = append(v.held, delivery)
			b.askTurn(g.scopes())
		case len(v.admitted) == most || b.full(scopes):
			v.surplus = append(v.surplus, delivery)
			b.askTurn(gate{}.scopes(d.whole))
		default:
			v.admitted = append(v.admitted, delivery)
			include(b.changed, scopes)
			for _, s := range scopes {
				b.usage[s.name].start(s.Limit, b.party, d.worker, b.now, delivery.Lease)
			}
		}
	}
	return v
}

// enter notes a verdict that the store has accepted.
func (d *driver) enter(b books, v verdict) {
	for _, delivery := range v.admitted {
		d.ledger.add(delivery, d.gateOf(delivery), d.whole)
	}
	if d.can.Lanes {
		for _, delivery := range v.held {
			d.holdLanes(b, delivery)
		}
	}
	d.sights.note(b)
}

// holdLanes has later claims pass over a held-back task's lane or, if its key is
// not to blame, over the lanes of all the keys that share its limit.
func (d *driver) holdLanes(b books, delivery *adapters.Delivery) {
	scopes, named := d.gateOf(delivery).scopes(), d.rules.namedKeys(delivery.Job)
	shared := slices.DeleteFunc(slices.Clone(scopes), func(s scope) bool { return s.keyed })
	if delivery.Key == "" || !b.full(shared) || slices.Contains(named, delivery.Key) {
		d.sights.hold(delivery.Lane(), heldLane{scopes: scopes})
		return
	}
	lanes := heldLane{scopes: shared, many: true}
	for _, key := range named {
		lanes.except = append(lanes.except, (&adapters.Message{Job: delivery.Job, Key: key}).Lane())
	}
	d.sights.hold(adapters.OtherLanes(delivery.Job), lanes)
}

func (d *driver) gateOf(delivery *adapters.Delivery) gate {
	if delivery.Err != nil {
		return gate{} // it goes straight to burial
	}
	return d.rules.gate(d.queue, delivery.Job, delivery.Key)
}
