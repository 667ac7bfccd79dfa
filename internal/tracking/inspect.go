package tracking

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// errNoRecord means that the store has nothing to say, and the broker may.
var errNoRecord = fmt.Errorf("task %w", adapters.ErrNotFound)

// errGone means that the task was deleted, whatever the broker still has.
var errGone = fmt.Errorf("task %w", adapters.ErrNotFound)

// Find implements [adapters.Inspector]. It finds a task of a tree from any of
// the tree's queues.
func (d *Driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	var row adapters.Task
	rowErr := errNoRecord
	if d.broker.Records { // first, or a task that founds a tree in between would seem finished
		row, rowErr = d.inspector.Find(ctx, id)
	}
	var task adapters.Task
	var kept bool
	err := batch.First(d.visit(ctx, []string{id}, func(t *tree, n *node, _ int) error {
		task, kept = t.describe(n), n.Kept
		task.Payload = t.messageOf(n).Payload
		return nil
	}))
	lacksPayload := err == nil && !kept && len(task.Payload) == 0
	if !d.broker.Records && (errors.Is(err, errNoRecord) || lacksPayload && task.Status == adapters.Failed) {
		row, rowErr = d.inspector.Find(ctx, id)
	}
	switch {
	case errors.Is(err, errNoRecord) && !errors.Is(rowErr, errors.ErrUnsupported):
		return row, rowErr
	case lacksPayload:
		task.Payload = row.Payload
	}
	return task, err
}

// describe returns what is known of a task, but for its payload.
func (t *tree) describe(n *node) adapters.Task {
	task := adapters.Task{
		Message: n.message, Status: n.status(t.now), Progress: n.progress(), Result: n.Result, Failures: n.Failures,
		PushedAt: n.PushedAt.time(), DueAt: n.DueAt.time(), EndedAt: n.EndedAt.time(),
	}
	task.Payload, task.Delay = nil, 0
	if n.State != failed && n.Broken > 0 {
		task.Error = n.cause()
	}
	if t.root.Ledger.Last > 0 {
		task.Queue = n.Queue
	}
	if !n.isTop() {
		task.Parent = ref{root: t.id, number: n.Up[0]}.id()
	}
	for _, children := range n.Children {
		task.Children += children.To - children.From
	}
	return task
}

// visit calls do with the record of each task that people may see, and completes
// whatever that leaves owing. It returns nil or an error for each.
func (d *Driver) visit(ctx context.Context, ids []string, do func(t *tree, n *node, i int) error) []error {
	refs := make([]ref, len(ids))
	for i, id := range ids {
		refs[i] = parseID(id)
	}
	errs := d.visitRefs(ctx, refs, do)

	// An id from another producer may only look like a child's.
	var doubtful []int
	for i, err := range errs {
		if errors.Is(err, errNoRecord) && refs[i].number > 0 {
			refs[i], doubtful = ref{root: ids[i]}, append(doubtful, i)
		}
	}
	again := d.visitRefs(ctx, pick(refs, doubtful), func(t *tree, n *node, i int) error { return do(t, n, doubtful[i]) })
	for i, position := range doubtful {
		errs[position] = batch.At(again, i)
	}
	return batch.Part(errs, 0, len(ids))
}

func (d *Driver) visitRefs(ctx context.Context, refs []ref, do func(t *tree, n *node, i int) error) []error {
	errs, unpaid := d.transact(ctx, refs, func(t *tree, i int) error {
		n := t.task(refs[i].number)
		switch {
		case n == nil || t.root.Queue != d.config.Queue && t.root.Ledger.Queues[d.config.Queue] == nil:
			return errNoRecord
		case n.Deleted || n.State == dormant || t.root.Ledger.Expiring || t.root.Ledger.Withdrawn:
			return errGone
		}
		return do(t, n, i)
	})
	d.payOff(ctx, unpaid)
	return errs
}
