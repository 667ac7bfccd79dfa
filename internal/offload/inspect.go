package offload

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/offload/blobname"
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
func (d *driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if change.Action != adapters.Delete {
		return d.Inspector.Change(ctx, change, ids)
	}
	errs := d.Inspector.Change(ctx, change, ids)
	deleted := map[string]bool{}
	for i, id := range ids {
		if batch.At(errs, i) == nil {
			deleted[blobname.TaskPrefix(d.queue, id)] = true
		}
	}
	if len(deleted) > 0 {
		names, _ := d.sent(ctx, func(name string) bool { return deleted[blobname.TaskOf(name)] })
		_ = d.deleteAll(ctx, names)
	}
	return errs
}

// Purge picks the blobs first: a message that was sent by then is one that the
// purge deletes.
func (d *driver) Purge(ctx context.Context) error {
	names, err := d.sent(ctx, func(string) bool { return true })
	if err != nil {
		return fmt.Errorf("listing the offloaded payloads: %w", err)
	}
	if err := d.Inspector.Purge(ctx); err != nil {
		return err
	}
	if err := d.deleteAll(ctx, names); err != nil {
		return fmt.Errorf("the queue is purged, but some offloaded payloads are left for a sweep: %w", err)
	}
	return nil
}

// sent returns the queue's blobs that are wanted and carry no mark.
func (d *driver) sent(ctx context.Context, wanted func(name string) bool) ([]string, error) {
	var names []string
	for blob, err := range d.store.List(ctx, blobname.QueuePrefix(d.queue)) {
		if err != nil {
			return names, err
		}
		if !blobname.Valid(blob.Name) || !wanted(blob.Name) {
			continue
		}
		// A listing is no snapshot, so it may hold a new blob and not its mark.
		if _, err := d.store.Get(ctx, blobname.Mark(blob.Name)); errors.Is(err, adapters.ErrNotFound) {
			names = append(names, blob.Name)
		} else if err != nil {
			return names, err
		}
	}
	return names, nil
}

func (d *driver) deleteAll(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := d.store.Delete(ctx, name); err != nil {
			return err
		}
	}
	return nil
}
