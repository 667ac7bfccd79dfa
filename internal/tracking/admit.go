package tracking

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/relay"
)

// earliness is how far ahead of its record an ordered queue may find a task due,
// as their clocks do not tick alike. To put the task back there uses an attempt.
const earliness = 100 * time.Millisecond

const noRecord = "the store has no record of this task: either its tree was deleted or has expired, " +
	"or this worker's store is not the one that the task was pushed with"

// admission is the store's answer to a delivery. With no settle, the task runs.
type admission struct {
	settle    *adapters.Settle
	lease     *lease
	attempts  int
	recovered bool
}

// governs tells whether a delivery has a record, or is to get one. A plain task
// that lost a lease may have founded a tree just before.
func (d *Driver) governs(delivery *adapters.Delivery) bool {
	return delivery.Err == nil && (delivery.Tracked || !d.broker.Records || delivery.Tally.Lost > 0)
}

// admit returns the deliveries that their records allow to run, and settles the rest.
func (d *Driver) admit(ctx context.Context, deliveries []*adapters.Delivery, claim adapters.Claim) []*adapters.Delivery {
	if !slices.ContainsFunc(deliveries, d.governs) {
		return deliveries
	}
	governed := where(deliveries, d.governs)
	answers, errs := d.consult(ctx, governed, claim)

	var diverted []adapters.Settle
	refused := map[*adapters.Delivery]bool{}
	for i, delivery := range governed {
		a := answers[i]
		if batch.At(errs, i) != nil {
			a = admission{settle: new(relay.Postpone(delivery))}
		}
		if a.settle != nil {
			diverted, refused[delivery] = append(diverted, *a.settle), true
		} else if a.lease != nil {
			delivery.Tally.Attempts, delivery.Recovered = a.attempts, a.recovered
			d.leases.set(delivery, a.lease)
		}
	}
	d.warn("cannot check tasks against the store; they wait", batch.First(errs))
	spareBlobs(diverted)
	d.relay.Divert(ctx, diverted, claim.Lease)
	return where(deliveries, func(delivery *adapters.Delivery) bool { return !refused[delivery] })
}

func (d *Driver) consult(ctx context.Context, deliveries []*adapters.Delivery, claim adapters.Claim) ([]admission, []error) {
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	answers := make([]admission, len(deliveries))
	if claim.Wait > 0 { // the queue may have been paused during the wait
		if paused, err := d.paused(ctx, claim, 0); paused || err != nil {
			for i, delivery := range deliveries {
				answers[i].settle = new(putBack(delivery, 0))
			}
			return answers, batch.Fail(len(deliveries), err)
		}
	}
	refs := locateDeliveries(deliveries)
	return answers, d.each(ctx, refs, func(t *tree, i int) error {
		answers[i] = t.admit(refs[i].number, deliveries[i], cmp.Or(deliveries[i].Lease, claim.Lease))
		return nil
	})
}

// locateDeliveries does not take a dot in another producer's id for a child's.
func locateDeliveries(deliveries []*adapters.Delivery) []ref {
	refs := make([]ref, len(deliveries))
	for i, delivery := range deliveries {
		if refs[i].root = delivery.ID; delivery.Tracked {
			refs[i] = parseID(delivery.ID)
		}
	}
	return refs
}

func (t *tree) admit(number int, d *adapters.Delivery, length time.Duration) admission {
	queue, records := t.driver.config.Queue, t.driver.broker.Records
	n := t.task(number)
	switch {
	case n == nil && d.Tracked:
		return admission{settle: &adapters.Settle{Delivery: d, Verb: adapters.Bury, Tally: d.Tally, Error: noRecord}}
	case n == nil && !records: // from another producer, or quicker than its push
		n = newPlain(queue, d.Message, t.now)
		t.add(n)
	case n == nil, n.Queue != queue && !d.Tracked: // or another producer used one id in two queues
		return admission{}
	case n.State == failed && n.isPlain() && n.Stopped && !n.Cancelled && !n.Deleted && n.retriedAs(d):
		t.revive(n)
	}
	if settle := t.objection(n, d); settle != nil {
		return admission{settle: settle}
	}

	// A copy that had to wait out its dead holder's lease has lost the mark.
	a := admission{recovered: d.Recovered || n.State == running && d.Tally.Lost > 0}
	a.attempts = max(n.message.Tally.Attempts, d.Tally.Attempts)
	a.lease = &lease{ref: ref{root: t.id, number: number, nearby: n.neighbours()}, holder: newToken()}
	n.State, n.Stopped, n.Holder, n.LeaseEnd = running, false, a.lease.holder, t.now.add(length)
	n.message.Tally = d.Tally
	n.message.Tally.Attempts = a.attempts
	t.handOver(n)
	t.save(n)
	return a
}

// retriedAs tells whether a delivery is the buried task, which someone has retried
// with the broker's own tools. That keeps or resets its tally, while of two copies
// that a fault has left, the older has lost one more lease.
func (n *node) retriedAs(d *adapters.Delivery) bool {
	return !d.Recovered && (d.Tally.Lost == n.message.Tally.Lost || d.Tally == adapters.Tally{})
}

// objection returns what to do with a delivery instead of running it, or nil.
func (t *tree) objection(n *node, d *adapters.Delivery) *adapters.Settle {
	switch {
	case n.Deleted:
		n.Stopped = true
		t.save(n)
		return new(turnAway(d, "deleted"))
	case n.State == ran:
		return &adapters.Settle{Delivery: d, Verb: adapters.Done, Tally: n.message.Tally, Result: n.Result}
	case n.State == parked:
		return new(turnAway(d, string(parked)))
	case n.State == failed:
		if d.Recovered { // so that retriedAs knows this copy again
			n.message.Tally.Lost = d.Tally.Lost
		}
		return new(t.bury(n, d))
	case n.State == running && n.LeaseEnd > t.now && !t.driver.broker.Records:
		// Another copy runs, or its worker has died. This one may be the last, so it
		// stays. A broker with records has but one copy, and its word is enough.
		return new(t.keepVigil(n, d))
	case n.State == queued && t.premature(n, d):
		return new(putBack(d, t.now.until(n.DueAt))) // a second copy does not cut a backoff short
	}
	return nil
}

// keepVigil puts a copy back until the task's lease has run out. The broker calls
// that pending, so a note, which expires soon after, has Stats count it as running.
func (t *tree) keepVigil(n *node, d *adapters.Delivery) adapters.Settle {
	const rounding = 2 * time.Second // of the delay, by the broker
	wait := t.now.until(n.LeaseEnd)
	t.tx.Put(adapters.Write{Name: vigilName(n.number), Value: encode(true), TTL: wait + rounding, Index: vigilIndex(n.Queue)})
	return putBack(d, wait)
}

// premature tells whether a delivery has come before its record is due. Until a
// plain task has been leased, that time is by its producer's clock, and only informs.
func (t *tree) premature(n *node, d *adapters.Delivery) bool {
	wait := t.now.until(n.DueAt)
	return (d.Tracked || n.Holder != 0) && (wait > earliness || wait > 0 && !t.driver.broker.Ordered)
}

func putBack(d *adapters.Delivery, delay time.Duration) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Release, Tally: d.Tally, Delay: delay}
}

// neighbours lists the nodes that the task's success is likely to touch.
func (n *node) neighbours() []int {
	numbers := append(slices.Clip(n.Up), n.Top)
	if len(n.Children) > 0 && n.Children[0].To-n.Children[0].From <= minInstalment {
		numbers = append(numbers, n.Children[0].first(minInstalment)...)
	}
	return numbers
}
