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
	if d.broker.can.Ordered {
		m.Dedup = rand.Text() // a dropped copy would strand its row, while a second one is turned away
	}
	m.Tracked, m.Plan, m.Tree, m.Tally = true, nil, "", adapters.Tally{}
	return m
}

// sendThroughOutbox stores the planned messages as rows, and then sends all messages in their order.
func (d *Driver) sendThroughOutbox(ctx context.Context, messages []adapters.Message, planned []int) []error {
	rows := batch.Pick(messages, planned)
	for n := range rows {
		rows[n].Delay = max(rows[n].Delay, pushTime)
	}
	errs := make([]error, len(messages))
	for n, err := range d.rows.Send(ctx, rows) {
		errs[planned[n]] = err
	}
	planned = slices.DeleteFunc(planned, func(i int) bool { return errs[i] != nil })
	repeats := d.dropRepeats(ctx, messages, planned)

	var copies []adapters.Message
	var sent, roots []int
	for i, m := range messages {
		if errs[i] != nil || slices.Contains(repeats, i) {
			continue
		}
		if m.Plan != nil {
			roots = append(roots, i)
		}
		if d.needsRowOnlyForKey(m.Plan) {
			m.Plan = nil
		} else if m.Plan != nil {
			m = d.copyOf(m)
		}
		copies, sent = append(copies, m), append(sent, i)
	}
	if len(copies) > 0 {
		for n, err := range d.sendPlain(ctx, copies) {
			errs[sent[n]] = err
		}
		d.endPushes(ctx, messages, roots, errs)
	}
	return batch.Part(errs, 0, len(messages))
}

// endPushes tells the roots' rows what the broker answered, and corrects errs where a row knows better.
// A root that the broker surely did not take is deleted again. One that it may have taken is left to a forwarder.
func (d *Driver) endPushes(ctx context.Context, messages []adapters.Message, roots []int, errs []error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterSend)
	defer cancel()
	var updates []adapters.Update
	var positions []int
	for _, i := range roots {
		m := &messages[i]
		u := adapters.Update{ID: m.ID, From: adapters.StateDelayed}
		if errs[i] != nil {
			u.FreeKey = m.Plan.Unique
		}
		switch {
		case d.needsRowOnlyForKey(m.Plan):
			u.Delete = true
		case errs[i] == nil:
			u.To, u.Delay = adapters.StateForwarded, &m.Delay
		case mayHaveHappened(errs[i]):
			continue
		case d.freeDedup(ctx, m) != nil:
			errs[i] = mayYetRun(errs[i])
			continue
		default:
			u.Delete = true
		}
		updates, positions = append(updates, u), append(positions, i)
	}
	if len(updates) == 0 {
		return
	}
	for n, failure := range d.rows.Table().Update(ctx, updates) {
		switch i := positions[n]; {
		case errs[i] == nil || failure == nil:
		case errors.Is(failure, adapters.ErrWrongStatus): // it was sent before, or has run
			errs[i] = nil
		default:
			errs[i] = mayYetRun(errs[i])
		}
	}
}

// mayHaveHappened tells whether a call that failed may have had its effect.
func mayHaveHappened(err error) bool {
	return errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent)
}

// mayYetRun does not wrap a push's error, since neither a refusal nor "nothing was sent" is sure now.
func mayYetRun(err error) error {
	return fmt.Errorf("%w: the task may yet run, as the store cannot be told that its push failed: %s", adapters.ErrUnreachable, err.Error())
}

// needsRowOnlyForKey tells whether a task goes on as a plain one once it has taken a key for a
// period. If another framework ran it, its row would wait for ever to hear of that.
func (d *Driver) needsRowOnlyForKey(plan *adapters.Plan) bool {
	return plan != nil && d.isShared() && plan.UniqueFor > 0 && !plan.IsTree()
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
	if mayHaveHappened(err) && d.broker.can.Ordered {
		return nil, err // rows may be leased unseen, and the slot keeps the next batch from overtaking them
	}
	return append(reply.Deliveries, rest.Deliveries...), nil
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
