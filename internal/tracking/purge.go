package tracking

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Purge implements [adapters.Inspector]. The queue's tasks count as deleted, which
// deletes their descendants, fails their ancestors and frees their keys.
func (d *Driver) Purge(ctx context.Context) error {
	if err := d.inspector.Purge(ctx); err != nil {
		return err
	}
	err := d.discardIndex(ctx, brokerIndex(d.config.Queue))
	for _, r := range rolls {
		if err == nil {
			err = d.discard(ctx, func() ([]ref, error) { return d.readRoll(ctx, r, ref{}, adapters.Oldest, adapters.MaxPage) })
		}
	}
	return err
}

// Discard deletes the tasks that are parked on a shelf.
func (d *Driver) Discard(ctx context.Context, shelf string) error {
	return d.discardIndex(ctx, shelfIndex(d.config.Queue, shelf))
}

func (d *Driver) discardIndex(ctx context.Context, index string) error {
	return d.discard(ctx, func() ([]ref, error) {
		records, err := d.config.Store.Due(ctx, index, forever, adapters.MaxPage)
		return refsOf(records), err
	})
}

// discard deletes tasks that the broker does not have, for as long as next finds
// a full page of them.
func (d *Driver) discard(ctx context.Context, next func() ([]ref, error)) error {
	for {
		refs, err := next()
		if err != nil {
			return err
		}
		errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) error {
			if n := t.task(refs[i].number); n != nil && n.outcome() != finished {
				n.Stopped = true
				t.remove(n)
				t.owe(deleting, n.Children...)
			}
			return nil
		})
		d.payOff(ctx, unpaid)
		if errs != nil || len(refs) < adapters.MaxPage {
			return batch.First(errs)
		}
	}
}
