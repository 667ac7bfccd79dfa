package tracking

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// sendPlain sends messages that have no plan. If the broker keeps no records,
// the untracked ones then get theirs, unless a worker was quicker. A task runs
// without one, so a store that is down does not fail the push.
func (d *Driver) sendPlain(ctx context.Context, messages []adapters.Message) []error {
	errs := d.Driver.Send(ctx, messages)
	if d.broker.Records {
		return errs
	}
	now := instantOf(time.Now()) // the store's would cost a read, and these times only inform
	var txns []adapters.Txn
	for i, m := range messages {
		if batch.At(errs, i) == nil && !m.Tracked && d.keepsID(m) {
			w := newPlain(d.config.Queue, m, now).write(now, d.config.Queue)
			if _, shared := d.config.Format.(adapters.Shared); shared {
				w.TTL -= max(plainRetention-d.config.History.Age, 0) // the other framework may well run it
			}
			txns = append(txns, adapters.Txn{Part: treePart(m.ID), Writes: []adapters.Write{w}})
		}
	}
	if len(txns) == 0 {
		return errs
	}
	ctx, cancel := context.WithTimeout(ctx, afterSend)
	defer cancel()
	for _, err := range d.config.Store.Commit(ctx, txns) {
		if !errors.Is(err, adapters.ErrConflict) {
			d.warn("cannot record pushed tasks in the store; they will run, but have no status until then", err)
		}
	}
	return errs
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
