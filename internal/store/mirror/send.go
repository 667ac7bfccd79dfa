package mirror

import (
	"context"
	"errors"
	"fmt"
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

// sendPlain sends messages to the broker. If that keeps no records, they get theirs in the store.
//
// The copy of a row gets its record first: should the row be deleted while the copy is on its way, only
// the record tells the copy from a task of another store. A plain task gets its record afterwards, unless
// a worker was quicker. It runs without one, so the store cannot fail its push.
func (d *Driver) sendPlain(ctx context.Context, messages []adapters.Message) []error {
	if d.broker.can.Records {
		return d.broker.Send(ctx, messages)
	}
	ofCopies := d.newRecords(messages, func(i int) bool { return messages[i].Tracked })
	if err := d.create(ctx, ofCopies); err != nil {
		return batch.Fail(len(messages), fmt.Errorf("%w: the store cannot record the task: %s", adapters.ErrNotSent, err.Error()))
	}
	errs := d.broker.Send(ctx, messages)
	d.recordPushes(ctx, d.newRecords(messages, func(i int) bool { return !messages[i].Tracked && batch.At(errs, i) == nil }))
	return errs
}

// newRecords returns the writes that create the records of the messages at the chosen positions.
func (d *Driver) newRecords(messages []adapters.Message, chosen func(i int) bool) (txns []adapters.Txn) {
	now := time.Now().UnixMilli() // the store's would cost a read, and these times only inform
	for i, m := range messages {
		if chosen(i) && d.keepsID(m) {
			r := newRecord(m, now)
			txns = append(txns, adapters.Txn{Part: d.part(), Writes: []adapters.Write{*d.write(&r, now, 0)}})
		}
	}
	return txns
}

// create commits new records. It is no error if a task has one already.
func (d *Driver) create(ctx context.Context, txns []adapters.Txn) error {
	if len(txns) == 0 {
		return nil
	}
	for _, err := range d.config.Store.Commit(ctx, txns) {
		if err != nil && !errors.Is(err, adapters.ErrConflict) {
			return err
		}
	}
	return nil
}

func (d *Driver) recordPushes(ctx context.Context, txns []adapters.Txn) {
	const trouble = "cannot record pushed tasks in the store; they will run, but have no status until then"
	if len(txns) == 0 {
		return
	}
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
		d.warn(trouble, d.create(ctx, txns))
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
