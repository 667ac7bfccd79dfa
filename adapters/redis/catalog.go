package redis

import (
	"context"
	"time"
)

// relist is how often a queue in use is added to the catalog again. In a Cluster
// the catalog's node can restart empty while the queue's does not.
const relist = 30 * time.Second

// keepListed follows a push or a claim, which tells whether it found the queue new.
func (d *driver) keepListed(ctx context.Context, created bool) {
	listed := d.listed.Load()
	if created || listed == nil || time.Since(*listed) > relist {
		d.enlist(ctx)
	}
}

// enlist adds the queue to the catalog. That is in another slot, and no reason
// to fail a call: the next one tries again.
func (d *driver) enlist(ctx context.Context) {
	_, err := d.broker.run(ctx, &d.broker.catalog, append(d.broker.catalogScope().args(1), d.spec.Name))
	if err != nil {
		d.listed.Store(nil)
		return
	}
	d.listed.Store(new(time.Now()))
}
