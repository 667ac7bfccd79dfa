package offload

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/decorator/offload/blobname"
)

// Find returns a task whose blob is gone as it is, with its reference: the blob
// of a finished task is deleted, and a missing one is a reason for burial.
func (d *driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	task, err := d.Inspector.Find(ctx, id)
	if err != nil || task.Blob == "" {
		return task, err
	}
	task.Payload, err = d.load(ctx, task.Blob)
	if errors.Is(err, adapters.ErrNotFound) {
		return task, nil
	}
	return task, err
}

// Change deletes a task even while the blob store is down, and leaves its blob.
//
// A blob goes only if a deleted message names it. Its own name is not enough: two
// queues may have one URL and name on different machines, and a repeated push leaves
// two messages with one ID.
func (d *driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if change.Action != adapters.Delete && change.Action != adapters.Skip {
		return d.Inspector.Change(ctx, change, ids)
	}
	var orphans blobNames
	var errs []error
	if reporter, ok := d.Inspector.(adapters.DeletionReporter); ok && change.Action == adapters.Delete {
		errs = reporter.DeleteAndReport(ctx, ids, orphans.add)
	} else {
		offloaded, err := d.findOffloaded(ctx, ids)
		if err != nil {
			return batch.Fail(len(ids), err)
		}
		errs = d.Inspector.Change(ctx, change, ids)
		for i, id := range ids {
			if batch.At(errs, i) == nil {
				orphans.add(offloaded[id])
			}
		}
	}
	_ = d.deleteAll(ctx, orphans)
	return errs
}

// findOffloaded returns the messages of those tasks that may have a blob. It asks the broker, and does not go by the
// blobs' names: those depend on the URL, which a producer and an operator may write differently.
func (d *driver) findOffloaded(ctx context.Context, ids []string) (map[string]adapters.Message, error) {
	found := map[string]adapters.Message{}
	switch {
	case len(ids) == 0:
	case d.inner.Tracking:
		page, err := d.List(ctx, adapters.Query{IDs: ids, Limit: len(ids)})
		for _, task := range page.Tasks {
			found[task.ID] = task.Message
		}
		return found, err
	case d.mayHaveBlobs(ctx):
		for _, id := range ids {
			if task, err := d.Inspector.Find(ctx, id); err == nil {
				found[id] = task.Message
			}
		}
	}
	return found, nil
}

// Purge leaves the blobs to a sweep if the broker cannot tell what it deleted.
func (d *driver) Purge(ctx context.Context) error {
	reporter, ok := d.Inspector.(adapters.DeletionReporter)
	if !ok || !d.mayHaveBlobs(ctx) {
		return d.Inspector.Purge(ctx)
	}
	var orphans blobNames
	purgeErr := reporter.PurgeAndReport(ctx, orphans.add)
	if err := d.deleteAll(ctx, orphans); err != nil && purgeErr == nil {
		return fmt.Errorf("the queue is purged, but some offloaded payloads are left for a sweep: %w", err)
	}
	return purgeErr
}

// mayHaveBlobs is false if the store has no blob of any queue. A purge that need not report is quicker.
func (d *driver) mayHaveBlobs(ctx context.Context) bool {
	for range d.store.List(ctx, blobname.Prefix) {
		return true
	}
	return false
}

// blobNames collects the blobs that messages refer to.
type blobNames []string

func (names *blobNames) add(m adapters.Message) {
	if m.Blob == "" {
		return
	}
	if name, _, err := parseReference(m.Blob); err == nil {
		*names = append(*names, name)
	}
}

func (d *driver) deleteAll(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := d.store.Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
