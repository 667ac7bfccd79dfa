package tracking

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// bill names a tree in which a payer has more to pay.
type bill struct {
	root  string
	payer token
}

// transact takes a step for each ref, and pays the first instalment of what that
// leaves owing. It returns the steps' errors: a debt is safe whether paid or not.
func (d *Driver) transact(ctx context.Context, refs []ref, do step) (errs []error, unpaid []bill) {
	payer := newToken()
	trees, errs := d.update(ctx, refs, payer, maxInstalment, do)
	trees = slices.DeleteFunc(trees, func(t *tree) bool { return t.instalment.rest == nil })

	var orders []*order
	roots := make([]ref, len(trees))
	for i, t := range trees {
		orders, roots[i] = append(orders, t.instalment.orders...), ref{root: t.id}
	}
	d.dispatch(ctx, orders)

	trees, failures := d.update(ctx, roots, payer, 0, func(t *tree, i int) error {
		t.book(trees[i].instalment)
		return nil
	})
	d.warn("cannot note in the store that tasks were sent; they may be sent again, and run once", batch.First(failures))
	for _, t := range trees {
		if t.owes() {
			unpaid = append(unpaid, bill{t.id, payer})
		}
	}
	return errs, unpaid
}

// resume pays the next instalment of some bills.
func (d *Driver) resume(ctx context.Context, bills []bill) (unpaid []bill, err error) {
	refs := make([]ref, len(bills))
	for i, b := range bills {
		refs[i].root = b.root
	}
	errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) error {
		if t.root != nil {
			t.takeOver(bills[i].payer)
		}
		return nil
	})
	return unpaid, batch.First(errs)
}

// payOff pays bills to the end, for callers that make no further exchange.
func (d *Driver) payOff(ctx context.Context, bills []bill) {
	for len(bills) > 0 {
		var err error
		bills, err = d.resume(ctx, bills)
		d.warn("cannot complete a change to a tree; a worker will", err)
	}
}

// book notes what came of an instalment. Orders that may yet succeed go back
// into their debt, which then rests until its grace is over.
func (t *tree) book(paid instalment) {
	if t.root == nil {
		return
	}
	again := map[token][]span{}
	for _, o := range paid.orders {
		switch {
		case o.err == nil:
		case passing(o.err):
			again[o.debt] = append(again[o.debt], only(o.node.number))
		case o.duty.sends():
			if n := t.task(o.node.number); n != nil && n.State == queued {
				n.Unsent = true
				t.fail(n, fmt.Sprintf("queue %q refused the task: %v", n.Queue, o.err))
			}
		}
	}
	for i := range t.root.Ledger.Debts {
		owed := &t.root.Ledger.Debts[i]
		if rest, ok := paid.rest[owed.ID]; ok && owed.Payer == t.payer {
			owed.Rest, owed.Until = slices.Clone(rest), t.now.add(grace)
			if spans := again[owed.ID]; spans != nil {
				owed.Rest.push(spans...)
				owed.Payer = 0
			}
		}
	}
	t.strikeOut(func(owed debt) bool { return len(owed.Rest) == 0 })
}

// passing tells a failure that may pass from a refusal.
func passing(err error) bool {
	return errors.Is(err, adapters.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// dispatch gives each order to its broker, and notes the error in it.
func (d *Driver) dispatch(ctx context.Context, orders []*order) {
	for _, group := range groupBy(len(orders), func(i int) string { return orders[i].node.Queue }) {
		own := pick(orders, group)
		target, err := d.driverOf(own[0].node.Queue)
		if err == nil {
			target.carryOut(ctx, own)
		}
		for _, o := range own {
			if err != nil {
				o.err = err
			}
			d.warn("cannot pass a task of a tree to its queue", o.err)
		}
	}
}

// carryOut executes orders for this queue. A broker without records is spared
// those for tasks that it has not buried, which are turned away on delivery.
func (d *Driver) carryOut(ctx context.Context, orders []*order) {
	d.order(ctx, adapters.Cancel, where(orders, func(o *order) bool {
		return o.duty == cancelling && d.broker.Records
	}))
	d.order(ctx, adapters.Delete, where(orders, func(o *order) bool {
		return (o.duty == deleting || o.duty == replacing) && (d.broker.Records || o.node.Stopped)
	}))

	sends := where(orders, func(o *order) bool { return o.duty.sends() && o.err == nil })
	if len(sends) == 0 {
		return
	}
	messages := make([]adapters.Message, len(sends))
	for i, o := range sends {
		messages[i] = o.message
		if !d.broker.Delays {
			messages[i].Delay = 0 // what is left of a backoff is served on delivery
		}
		if d.broker.Ordered && o.duty == replacing {
			messages[i].Dedup = fmt.Sprintf("%d-%d", o.debt, o.node.number) // or it is dropped as a repeat
		}
	}
	for i, err := range d.Driver.Send(ctx, messages) {
		sends[i].err = err
	}
}

func (d *Driver) order(ctx context.Context, action adapters.Action, orders []*order) {
	ids := make([]string, len(orders))
	for i, o := range orders {
		ids[i] = o.node.message.ID
	}
	for i, err := range d.changeCopies(ctx, action, ids) {
		orders[i].err = err
	}
}

// changeCopies applies an action to the broker's copies, if it has them and can.
func (d *Driver) changeCopies(ctx context.Context, action adapters.Action, ids []string) (errs []error) {
	for first := 0; first < len(ids); first += adapters.MaxPage {
		chunk := ids[first:min(first+adapters.MaxPage, len(ids))]
		for i, err := range d.inspector.Change(ctx, adapters.Change{Action: action}, chunk) {
			if !errors.Is(err, adapters.ErrNotFound) && !errors.Is(err, adapters.ErrWrongStatus) && !errors.Is(err, errors.ErrUnsupported) {
				errs = batch.Set(errs, len(ids), first+i, err)
			}
		}
	}
	return errs
}

// where returns the items for which keep is true.
func where[T any](items []T, keep func(T) bool) (kept []T) {
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// pick returns the items at these positions.
func pick[T any](items []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, position := range positions {
		picked[i] = items[position]
	}
	return picked
}
