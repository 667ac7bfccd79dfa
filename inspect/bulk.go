package inspect

import (
	"context"
	"errors"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/listing"
)

// bulk is a change to many tasks that is under way. Each task is changed once, and
// only if it still has the status that it was selected by.
type bulk struct {
	Outcome
	queue    *Queue
	change   adapters.Change
	progress func(Outcome)
}

// selected is what must be remembered of a task that is changed after the listing.
type selected struct {
	id           string
	hasChildren  bool
	hasOwnStatus bool // its status is not that of a descendant
}

// run reads from the newest task back, so it never meets one that came later. A
// driver that holds the listing sees to that itself, and to the order.
//
// Some changes wait until the listing is complete, and are then made oldest first. Retried
// tasks thus run in the order of their push. And a tree is deleted from the top: the
// deletion of a child would fail its ancestors, and call for their follow-ups.
func (b *bulk) run(ctx context.Context, filter Filter) error {
	ctx, session := listing.Begin(ctx)
	defer session.End()
	retries, deletes := b.change.Action == adapters.Retry, b.change.Action == adapters.Delete
	skips := b.change.Action == adapters.Skip
	b.change.Status, b.change.Alone = filter.Status, true

	var later []selected
	for tasks, err := range b.queue.pages(ctx, filter, Newest) {
		if err != nil {
			return err
		}
		var now []string
		for _, task := range tasks {
			inTree := task.Parent != "" || task.Children > 0
			if retries && (inTree || !session.Holding()) || (deletes || skips) && inTree {
				later = append(later, selected{task.ID, task.Children > 0, task.OwnStatus == ""})
			} else {
				now = append(now, task.ID)
			}
		}
		if err := b.apply(ctx, now); err != nil {
			return err
		}
		if len(now) == 0 {
			b.report() // a long search is progress too
		}
	}
	slices.Reverse(later)
	if deletes {
		return b.deleteTrees(ctx, later)
	}
	return b.mend(ctx, later)
}

// mend retries or skips, once, each task that has failed by itself, among the selected and below them.
func (b *bulk) mend(ctx context.Context, tasks []selected) error {
	var ids []string
	seen := map[string]bool{}
	for _, task := range tasks {
		if seen[task.id] {
			continue
		}
		found := len(ids)
		if task.hasOwnStatus {
			ids = append(ids, task.id)
		}
		if !task.hasChildren || b.change.Status != adapters.Failed {
			continue
		}
		err := b.descendants(ctx, task.id, func(below *adapters.Task) {
			if below.Status == adapters.Failed && !seen[below.ID] {
				if seen[below.ID] = true; below.OwnStatus == "" {
					ids = append(ids, below.ID)
				}
			}
		})
		if err != nil {
			return err
		}
		if len(ids) == found {
			b.Skipped++ // what failed below it was deleted
		}
	}
	return b.apply(ctx, ids)
}

// deleteTrees deletes tasks with their descendants, and counts them all.
func (b *bulk) deleteTrees(ctx context.Context, tasks []selected) error {
	gone := map[string]bool{}
	for len(tasks) > 0 {
		// A chunk ends before a task that lies below another of it, whose fate decides its own.
		var ids []string
		var below [][]string
		covered := map[string]bool{}
		for ; len(tasks) > 0 && len(ids)+len(covered) < chunk && !covered[tasks[0].id]; tasks = tasks[1:] {
			task := tasks[0]
			if gone[task.id] {
				delete(gone, task.id)
				continue
			}
			var own []string
			if task.hasChildren {
				err := b.descendants(ctx, task.id, func(t *adapters.Task) { own, covered[t.ID] = append(own, t.ID), true })
				if err != nil {
					return err
				}
			}
			ids, below = append(ids, task.id), append(below, own)
		}
		if len(ids) == 0 {
			continue
		}

		errs := b.queue.apply(ctx, b.change, ids)
		for i := range ids {
			if batch.At(errs, i) == nil {
				b.Changed += len(below[i])
				for _, id := range below[i] {
					gone[id] = true
				}
			}
		}
		err := b.Add(ids, errs)
		if b.report(); err != nil {
			return b.queue.named(err)
		}
	}
	return nil
}

// descendants calls visit with each task below one, if that is still there.
func (b *bulk) descendants(ctx context.Context, id string, visit func(*adapters.Task)) error {
	for query := (adapters.Query{Tree: id, Limit: adapters.MaxPage}); ; {
		page, err := b.queue.read(ctx, query)
		if errors.Is(err, adapters.ErrNotFound) {
			return nil
		}
		for i := range page.Tasks {
			if page.Tasks[i].ID != id {
				visit(&page.Tasks[i])
			}
		}
		if query.Cursor = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}

func (b *bulk) apply(ctx context.Context, ids []string) error {
	for part := range slices.Chunk(ids, chunk) {
		err := b.Add(part, b.queue.apply(ctx, b.change, part))
		if b.report(); err != nil {
			return b.queue.named(err)
		}
	}
	return nil
}

func (b *bulk) report() {
	if b.progress != nil {
		b.progress(b.Outcome)
	}
}
