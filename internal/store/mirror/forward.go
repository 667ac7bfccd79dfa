package mirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// pushTime is how long a pusher has to send its root before a forwarder does.
	pushTime = 10 * time.Second

	forwardBatch = 100
	forwardLease = 15 * time.Second
	forwardWait  = 5 * time.Second
)

// copyOf returns the message that stands for a row at the broker.
func (d *Driver) copyOf(m adapters.Message) adapters.Message {
	if m.Error != "" && d.broker.can.Ordered {
		m.Dedup = rand.Text() // or an ordered queue would drop a retry as a repeat
	}
	m.Tracked, m.Plan, m.Tree, m.Tally = true, nil, "", adapters.Tally{}
	return m
}

// sendThroughOutbox stores the planned messages as rows, and then sends all messages in
// their order. A root that the broker does not take is deleted again.
func (d *Driver) sendThroughOutbox(ctx context.Context, messages []adapters.Message, planned []int) (errs []error) {
	stored := batch.Pick(messages, planned)
	for n := range stored {
		stored[n].Delay = max(stored[n].Delay, pushTime)
	}
	for n, err := range d.rows.Send(ctx, stored) {
		errs = batch.Set(errs, len(messages), planned[n], err)
	}
	var copies []adapters.Message
	for i, m := range messages {
		if batch.At(errs, i) != nil {
			continue
		}
		if d.needsRowOnlyForKey(m.Plan) {
			m.Plan = nil
		} else if m.Plan != nil {
			m = d.copyOf(m)
		}
		copies = append(copies, m)
	}
	if len(copies) == 0 {
		return errs
	}
	planned = slices.DeleteFunc(planned, func(i int) bool { return batch.At(errs, i) != nil })
	errs = batch.Merge(errs, d.sendPlain(ctx, copies))

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterSend)
	defer cancel()
	updates := make([]adapters.Update, len(planned))
	var undone []step
	for n, i := range planned {
		m, u := &messages[i], &updates[n]
		u.ID, u.From = m.ID, adapters.StateDelayed
		if batch.At(errs, i) != nil {
			u.FreeKey = m.Plan.Unique
		}
		switch {
		case d.needsRowOnlyForKey(m.Plan):
			u.Delete = true
		case batch.At(errs, i) != nil:
			// With this record, a copy that did reach the broker is dropped, and not buried as a stranger.
			deleted := Record{Message: adapters.Message{ID: m.ID}, State: Deleted}
			u.Delete, undone = true, append(undone, step{record: d.write(&deleted, 0, 0)})
		default:
			u.To, u.Delay = adapters.StateForwarded, &m.Delay
		}
	}
	d.commit(ctx, undone)
	for n, failure := range d.rows.Table().Update(ctx, updates) {
		switch err := batch.At(errs, planned[n]); {
		case err == nil || failure == nil:
		case errors.Is(failure, adapters.ErrWrongStatus): // it was sent before, or has run
			errs[planned[n]] = nil
		default:
			// Not wrapped, since neither a refusal nor "nothing was sent" is sure now.
			errs[planned[n]] = fmt.Errorf("%w: the task may yet run, as the store cannot be told that its push failed: %s", adapters.ErrUnreachable, err.Error())
		}
	}
	return batch.Part(errs, 0, len(messages))
}

// needsRowOnlyForKey tells whether a task goes on as a plain one once it has taken a key for a
// period. If another framework ran it, its row would wait for ever to hear of that.
func (d *Driver) needsRowOnlyForKey(plan *adapters.Plan) bool {
	return plan != nil && d.isShared() && plan.UniqueFor > 0 &&
		len(plan.Children) == 0 && plan.OnFinished == nil && plan.OnFailed == nil
}

// forwarder sends the outbox's rows to the broker as they become ready. Any number of
// processes may run one.
type forwarder struct {
	driver *Driver
	stop   context.CancelFunc
	done   chan struct{}
}

// StartForwarding has this process forward the queue's outbox, if it has one, until the driver is closed.
func (d *Driver) StartForwarding() {
	if d.outbox == "" {
		return
	}
	stopped, stop := context.WithCancel(d.life)
	d.forwarder = &forwarder{driver: d, stop: stop, done: make(chan struct{})}
	go func() {
		defer close(d.forwarder.done)
		for failures := 0; stopped.Err() == nil; {
			ctx, cancel := context.WithTimeout(d.life, forwardWait+forwardLease)
			_, err := d.forward(ctx, adapters.Claim{Wait: forwardWait, Interrupt: stopped.Done()})
			cancel()
			if err == nil {
				failures = 0
				continue
			}
			failures++
			d.warn("cannot forward tasks from the store to the broker; trying again", err)
			backoff.Sleep(stopped, backoff.Reconnect(failures))
		}
	}()
}

// close also forwards what this process has just released, since no other may be running.
func (f *forwarder) close() {
	ctx, cancel := context.WithTimeout(f.driver.life, afterSend)
	defer cancel()
	f.stop()
	select {
	case <-f.done:
		f.driver.flush(ctx)
	case <-ctx.Done():
		f.driver.stop()
		<-f.done
	}
}

// flush forwards all that is ready. What is left goes with the next forwarder.
func (d *Driver) flush(ctx context.Context) {
	for d.outbox != "" {
		if n, err := d.forward(ctx, adapters.Claim{}); n == 0 || err != nil {
			return
		}
	}
}

// claimBatch leases the rows that are next. Its first row takes the one slot of a limit, and is
// leased for longest, so only one batch is under way at a time, which keeps the order.
func (d *Driver) claimBatch(ctx context.Context, first adapters.Claim) ([]*adapters.Delivery, error) {
	first.Max, first.Lease, first.Limits = 1, forwardLease+time.Second, d.oneBatch()
	reply, err := d.rows.Table().Exchange(ctx, nil, first)
	if err != nil || len(reply.Deliveries) == 0 {
		return nil, err
	}
	rest, err := d.rows.Table().Exchange(ctx, nil, adapters.Claim{Max: forwardBatch - 1, Lease: forwardLease})
	return append(reply.Deliveries, rest.Deliveries...), err
}

func (d *Driver) oneBatch() *adapters.Limits {
	one, _ := limits.New(d.outbox, &adapters.Rule{Limit: adapters.Limit{Running: 1}}, nil, nil) // the rule is valid
	return one
}

// forward sends one batch, and returns its size.
func (d *Driver) forward(ctx context.Context, claim adapters.Claim) (int, error) {
	deliveries, err := d.claimBatch(ctx, claim)
	if err != nil || len(deliveries) == 0 {
		return 0, err
	}
	copies := make([]adapters.Message, len(deliveries))
	for i, delivery := range deliveries {
		copies[i] = d.copyOf(delivery.Message)
	}
	errs := d.sendPlain(ctx, copies)

	var updates []adapters.Update
	var settles []adapters.Settle
	for i, delivery := range deliveries {
		settle := forget(delivery)
		switch failure := batch.At(errs, i); {
		case failure == nil:
			updates = append(updates, adapters.Update{ID: delivery.ID, From: adapters.StateLeased, To: adapters.StateForwarded})
		case errors.Is(failure, adapters.ErrUnreachable) || ctx.Err() != nil:
			settle, err = putBack(delivery, 0), failure
		default:
			settle.Verb, settle.Error = adapters.Bury, fmt.Sprintf("queue %q refused the task: %v", d.config.Queue, failure)
		}
		settles = append(settles, settle)
	}
	// A row that stays leased is sent again when its lease runs out, and runs once.
	ctx, cancel := context.WithTimeout(d.life, afterSend)
	defer cancel()
	_ = d.rows.Table().Update(ctx, updates)
	_, failure := d.rows.Table().Exchange(ctx, settles, adapters.Claim{Lease: forwardLease, Limits: d.oneBatch()})
	return len(copies), errors.Join(err, failure)
}
