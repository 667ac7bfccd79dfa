package tracking

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Purge implements [adapters.Inspector]. The tasks that the broker had count as
// deleted, which fails their ancestors and frees their keys.
func (d *Driver) Purge(ctx context.Context) error {
	if err := d.inspector.Purge(ctx); err != nil {
		return err
	}
	for {
		records, err := d.config.Store.Due(ctx, brokerIndex(d.config.Queue), forever, adapters.MaxPage)
		if err != nil {
			return err
		}
		refs := refsOf(records)
		errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) error {
			if n := t.task(refs[i].number); n != nil && n.State != ran {
				n.Stopped = true
				t.remove(n)
				t.owe(deleting, n.Children...)
			}
			return nil
		})
		d.payOff(ctx, unpaid)
		if errs != nil || len(records) < adapters.MaxPage {
			return batch.First(errs)
		}
	}
}
