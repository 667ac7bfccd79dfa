package mirror

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

const (
	// afterSend bounds what a push still does once the broker has answered. It goes
	// on even if the caller's time is up.
	afterSend = 3 * time.Second

	// A push waits so long for the records of its plain tasks, and no more than so many
	// such writes go on without a push that waits for them.
	recordWait      = 500 * time.Millisecond
	maxRecordWrites = 16
)

// Send implements [adapters.Driver].
func (d *Driver) Send(ctx context.Context, messages []adapters.Message) []error {
	return batch.Split(messages, func(m *adapters.Message) bool { return !d.waitsInTable(m) },
		func(toBroker []adapters.Message) []error { return d.sendToBroker(ctx, toBroker) },
		func(toTable []adapters.Message) []error { return d.sender.Send(ctx, toTable) })
}

// waitsInTable tells whether a push only stores a task as a row, for a worker or a forwarder to claim.
func (d *Driver) waitsInTable(m *adapters.Message) bool {
	switch {
	case m.Group != "" && !d.broker.can.Ordered: // the table keeps its group
		return true
	case m.Plan == nil:
		return false
	}
	// With an outbox, the pusher sends a root's copy itself, unless that may yet be replaced or has no job.
	return d.outbox == "" || m.Plan.Debounce != "" || m.Job == adapters.GraphJob
}

func (d *Driver) sendToBroker(ctx context.Context, messages []adapters.Message) []error {
	var planned []int
	for i := range messages {
		if messages[i].Plan != nil {
			planned = append(planned, i)
		}
	}
	if len(planned) == 0 {
		return d.sendPlain(ctx, messages)
	}
	return d.sendThroughOutbox(ctx, messages, planned)
}

// sendPlain sends messages to the broker. If that keeps no records, they then get theirs,
// unless a worker was quicker. A task runs without one, so the store cannot fail the push.
func (d *Driver) sendPlain(ctx context.Context, messages []adapters.Message) []error {
	errs := d.broker.Send(ctx, messages)
	if d.broker.can.Records {
		return errs
	}
	now := time.Now().UnixMilli() // the store's would cost a read, and these times only inform
	var txns []adapters.Txn
	for i, m := range messages {
		if batch.At(errs, i) == nil && d.keepsID(m) {
			r := newRecord(m, now)
			txns = append(txns, adapters.Txn{Part: d.part(), Writes: []adapters.Write{*d.write(&r, now, 0)}})
		}
	}
	if len(txns) > 0 {
		d.recordPushes(ctx, txns)
	}
	return errs
}

func (d *Driver) recordPushes(ctx context.Context, txns []adapters.Txn) {
	const trouble = "cannot record pushed tasks in the store; they will run, but have no status until then"
	select {
	case d.pushes <- struct{}{}:
	default:
		d.warn(trouble, errSlow)
		return
	}
	done := make(chan struct{})
	d.background.Go(func() {
		defer close(done)
		defer func() { <-d.pushes }()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), afterSend) // Close waits for it
		defer cancel()
		for _, err := range d.config.Store.Commit(ctx, txns) {
			if !errors.Is(err, adapters.ErrConflict) {
				d.warn(trouble, err)
			}
		}
	})
	select {
	case <-done:
	case <-time.After(recordWait):
	case <-ctx.Done():
	}
}

// keepsID tells whether a message will be delivered under the id that it has.
func (d *Driver) keepsID(m adapters.Message) bool {
	if d.config.Format == nil {
		return true
	}
	body, err := d.config.Format.Encode(m, false)
	if err != nil {
		return false
	}
	delivered, err := d.config.Format.Decode(body)
	return err == nil && delivered.ID == m.ID
}
