// Package donelog keeps a task that has succeeded from running again, by a log
// that the application supplies. A queue with a store needs none: its record of
// each task is such a log.
package donelog

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/decorator/relay"
)

type driver struct {
	adapters.Driver
	adapters.Inspector

	relay *relay.Relay
	log   adapters.DoneLog
	queue string
}

// Wrap returns a driver that logs a task before acknowledging it, and
// acknowledges a logged task instead of delivering it.
func Wrap(inner adapters.Driver, log adapters.DoneLog, queue string) adapters.Driver {
	return &driver{Driver: inner, Inspector: adapters.Inspect(inner), relay: relay.New(inner), log: log, queue: queue}
}

func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	unlogged := d.write(ctx, settles)
	if unlogged != nil {
		claim.Max = 0 // what is claimed now could not be checked
	}
	reply, err := d.relay.Exchange(ctx, settles, unlogged, claim)
	if err != nil {
		return reply, err
	}
	reply.Deliveries, err = d.screen(ctx, reply.Deliveries, claim)
	if len(settles) > 0 {
		return reply, nil // an error would have the settles repeated; the next claim meets it
	}
	return reply, err
}

// write logs the tasks that succeeded, and returns nil or an error for each settle.
func (d *driver) write(ctx context.Context, settles []adapters.Settle) (errs []error) {
	var ids []string
	for _, s := range settles {
		if succeeded(s) {
			ids = append(ids, s.Delivery.ID)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	if err := d.log.Log(ctx, d.queue, ids); err != nil {
		for i, s := range settles {
			if succeeded(s) {
				errs = batch.Set(errs, len(settles), i, unreachable(err))
			}
		}
	}
	return errs
}

func succeeded(s adapters.Settle) bool { return s.Verb == adapters.Done && !s.Unrun }

// screen returns the deliveries that may run, and settles the others.
func (d *driver) screen(ctx context.Context, deliveries []*adapters.Delivery, claim adapters.Claim) (fresh []*adapters.Delivery, err error) {
	if len(deliveries) == 0 {
		return nil, nil
	}
	logged, err := d.read(ctx, deliveries)
	var diverted []adapters.Settle
	for i, delivery := range deliveries {
		switch {
		case delivery.Tracked: // its row knows whether it ran
			fresh = append(fresh, delivery)
		case err != nil:
			diverted = append(diverted, relay.Postpone(delivery))
		case logged[i]:
			diverted = append(diverted, adapters.Settle{Delivery: delivery, Verb: adapters.Done, Tally: delivery.Tally})
		default:
			fresh = append(fresh, delivery)
		}
	}
	d.relay.Divert(ctx, diverted, claim.Lease)
	if len(fresh) > 0 {
		return fresh, nil
	}
	return nil, err
}

func (d *driver) read(ctx context.Context, deliveries []*adapters.Delivery) ([]bool, error) {
	ids := make([]string, len(deliveries))
	for i, delivery := range deliveries {
		ids[i] = delivery.ID
	}
	ctx, cancel := relay.Half(ctx)
	defer cancel()
	logged, err := d.log.Logged(ctx, d.queue, ids)
	if err == nil && len(logged) != len(ids) {
		err = fmt.Errorf("its Logged method gave %d answers for %d tasks", len(logged), len(ids))
	}
	if err != nil {
		return nil, unreachable(err)
	}
	return logged, nil
}

func unreachable(err error) error {
	return fmt.Errorf("%w: done log: %w", adapters.ErrUnreachable, err)
}
