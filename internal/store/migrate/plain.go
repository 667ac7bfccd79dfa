package migrate

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/mirror"
)

// mirrorTTL is for a mirror record whose old one had no expiry. It counts from the due time.
const mirrorTTL = 30 * 24 * time.Hour

// copyPlain copies the record of a task without a tree or a key, whose queue is at another broker.
func (c *copier) copyPlain(ctx context.Context, root *node) error {
	if root.Deleted {
		return c.mirror(ctx, root, mirror.Deleted)
	}
	state := mirror.Moved // a limit took it out of the broker, which may not have it back
	switch {
	case root.State == ran:
		state = mirror.Done
	case root.State == running:
		return c.mirror(ctx, root, mirror.Running)
	case root.State == queued && (!root.Kept || !root.unsent):
		return c.mirror(ctx, root, mirror.Queued)
	case root.State == failed && !root.Kept:
		return c.mirror(ctx, root, mirror.Failed)
	}
	if err := c.mirror(ctx, root, state); err != nil {
		return err
	}
	return c.addTask(ctx, root.message.ID, root, root.row(root.Queue))
}

// mirror writes the record by which a worker knows the task's message when the broker delivers it.
func (c *copier) mirror(ctx context.Context, n *node, state mirror.State) error {
	r := mirror.Record{Message: adapters.Message{ID: n.message.ID}, State: state}
	switch state {
	case mirror.Done:
		r.Result = n.Result
	case mirror.Queued, mirror.Running, mirror.Failed:
		r.Message, r.Cancelled, r.CopyBuried = n.message, n.Cancelled, n.Stopped
		r.Holder, r.LeaseEnd = int64(n.Holder>>12), n.LeaseEnd // a token has 52 bits now
		r.PushedAt, r.DueAt, r.EndedAt = n.PushedAt, n.DueAt, n.EndedAt
		for _, f := range n.Failures {
			r.Failures = append(r.Failures, mirror.Failure{Attempt: f.Attempt, At: f.At.UnixMilli(), Error: f.Error})
		}
	}
	ttl := max(n.expires.Sub(c.now), time.Millisecond)
	if n.expires.IsZero() {
		ttl = max(time.UnixMilli(n.DueAt).Sub(c.now), 0) + mirrorTTL
	}
	return c.addRecord(ctx, adapters.QueuePart+n.Queue, r.Write(ttl))
}
