package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/listing"
)

// bulk works out which tasks a change to many reaches, and hands each to an executor once.
// A preview and the change itself differ only in the executor, so they agree.
type bulk struct {
	queue    *Queue
	change   adapters.Change
	filter   Filter
	executor executor

	inTrees  []target        // selected tasks that wait until the selection is complete
	selected map[string]bool // the ids of those
}

// executor makes a change, or counts what it would do.
type executor interface {
	// execute takes at most a chunk, and tells which of the targets changed.
	execute(ctx context.Context, targets []target) (done []bool, err error)

	// saw is called with each task that the filter has admitted.
	saw(task *adapters.Task)

	// skip counts a selected task for which there is nothing to do.
	skip(reason error)

	// report is called after each step, with what that step could not search.
	report(Unsearched)
}

// target is what must be remembered of a task until it is changed.
type target struct {
	id, queue string
	root      string // if it has a parent
	status    adapters.Status

	admitted    bool // the change can work on the task itself
	indirect    bool // it is not selected, but below a task that is
	hasChildren bool
	inherited   bool // it has failed only because a descendant has

	// only, if set, picks the descendants for whose error the task was selected.
	only func(*adapters.Task) bool

	below []target // what a deletion takes with it
}

// descendants counts the tasks that a change of the target reaches although they are not selected.
func (t target) descendants() (n int) {
	if t.indirect {
		n++
	}
	for _, below := range t.below {
		n += below.descendants()
	}
	return n
}

func newBulk(q *Queue, change adapters.Change, executor executor) *bulk {
	change.Alone = true
	return &bulk{queue: q, change: change, executor: executor, selected: map[string]bool{}}
}

func (b *bulk) newTarget(task *adapters.Task) target {
	t := target{
		id: task.ID, queue: task.Queue, status: task.Status, hasChildren: task.Children > 0, inherited: task.OwnStatus != "",
		admitted: b.queue.offers.OwnActions(task).admits(b.change) && cmp.Or(b.change.Status, task.Status) == task.Status,
	}
	if task.Parent != "" {
		t.root = task.RootID()
	}
	return t
}

func (b *bulk) mends() bool {
	return b.change.Action == adapters.Retry || b.change.Action == adapters.Skip
}

// runFilter reads from the newest task back, so it never meets one that came later. A
// driver that holds the listing sees to that itself, and to the order.
//
// Some changes wait until the listing is complete, and are then made oldest first. Retried
// tasks thus run in the order of their push. And a tree is deleted from the top: the
// deletion of a child would fail its ancestors, and call for their follow-ups.
func (b *bulk) runFilter(ctx context.Context, filter Filter) error {
	ctx, session := listing.Begin(ctx)
	defer session.End()
	b.filter, b.change.Status = filter, filter.Status
	_, counting := b.executor.(*dryRun)
	clearsHistory := b.change.Action == adapters.Delete && filter.Status == adapters.Finished
	unfinished := b.queue.newUnfinishedTrees()

	for page, err := range b.queue.pages(ctx, filter, Newest) {
		if err != nil {
			return err
		}
		keepOrder := b.change.Action == adapters.Retry && !session.Holding() && !counting
		var now []target
		for i := range page.Tasks {
			task := &page.Tasks[i]
			b.executor.saw(task)
			if clearsHistory {
				if needed, err := unfinished.have(ctx, task); err != nil {
					return err
				} else if needed {
					b.executor.skip(errTreeGoesOn)
					continue
				}
			}
			inTree := task.Parent != "" || task.Children > 0
			if keepOrder || inTree && (b.mends() || b.change.Action == adapters.Delete) {
				b.putOff(task)
			} else {
				now = append(now, b.newTarget(task))
			}
		}
		if err := b.execute(ctx, now); err != nil {
			return err
		}
		if len(now) == 0 || page.Unsearched != (Unsearched{}) {
			b.executor.report(page.Unsearched) // a long search is progress too
		}
	}
	slices.Reverse(b.inTrees)
	return b.finish(ctx)
}

// runIDs takes parents before their children, whose ids are longer or have a higher number.
func (b *bulk) runIDs(ctx context.Context, ids []string) error {
	ids = slices.SortedFunc(slices.Values(ids), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	holders := b.queue.newKeyHolders()
	for _, id := range slices.Compact(ids) {
		if !b.queue.trees { // nothing is below it, and finding it may take a scan of the queue
			b.inTrees = append(b.inTrees, target{id: id, admitted: true})
			continue
		}
		task, err := b.queue.brief(ctx, id)
		holder := ""
		if err == nil && b.mends() {
			holder, err = holders.of(ctx, &task)
		}
		switch {
		case errors.Is(err, adapters.ErrNotFound):
			b.executor.skip(fmt.Errorf("task %.200q: %w", id, err))
		case err != nil:
			return err
		case holder != "":
			b.executor.skip(fmt.Errorf("task %.200q: %w: task %q has taken its unique key", id, adapters.ErrDuplicate, holder))
		default:
			b.putOff(&task)
		}
	}
	return b.finish(ctx)
}

func (b *bulk) putOff(task *adapters.Task) {
	t := b.newTarget(task)
	if t.hasChildren && b.mends() {
		t.only = b.filter.descendantsOf(task)
	}
	if task.Parent != "" {
		b.selected[task.ID] = true
	}
	b.inTrees = append(b.inTrees, t)
}

func (b *bulk) finish(ctx context.Context) error {
	switch {
	case b.change.Action == adapters.Delete:
		return b.deleteTrees(ctx, b.inTrees)
	case b.mends():
		return b.mend(ctx, b.inTrees)
	}
	return b.execute(ctx, b.inTrees)
}

func (b *bulk) descendant(task *adapters.Task) target {
	t := b.newTarget(task)
	t.indirect = !b.selected[task.ID]
	return t
}

var errNothingBelow = fmt.Errorf("%w: the descendant that failed was deleted, so the task can never finish", adapters.ErrWrongStatus)

// mend retries or skips, once, each task that has failed by itself, among the selected and below them.
func (b *bulk) mend(ctx context.Context, tasks []target) error {
	var targets []target
	taken := map[string]bool{}  // descendants that are among the targets
	walked := map[string]bool{} // those that were searched with an ancestor: true if for any error
	for _, task := range tasks {
		if !task.inherited && !taken[task.id] {
			targets = append(targets, task)
		}
		if task.root != "" {
			taken[task.id] = true
		}
		forAny, searched := walked[task.id]
		if !task.hasChildren || task.status != adapters.Failed || forAny || searched && task.only != nil {
			continue
		}
		found := !task.inherited
		for below, err := range b.queue.below(ctx, task.id) {
			if err != nil {
				return err
			}
			if below.Status != adapters.Failed {
				continue
			}
			if below.Children > 0 {
				walked[below.ID] = task.only == nil
			}
			if below.OwnStatus != "" || task.only != nil && !task.only(below) || b.filter.isLate(below) {
				continue
			}
			if found = true; !taken[below.ID] {
				taken[below.ID] = true
				b.executor.saw(below)
				targets = append(targets, b.descendant(below))
			}
		}
		if !found {
			b.executor.skip(errNothingBelow)
		}
	}
	return b.execute(ctx, targets)
}

// deleteTrees deletes tasks with their descendants, and counts them all.
func (b *bulk) deleteTrees(ctx context.Context, tasks []target) error {
	gone := map[string]bool{}
	for len(tasks) > 0 {
		// A chunk ends before a task that lies below another of it, whose fate decides its own.
		var targets []target
		covered := map[string]bool{}
		for ; len(tasks) > 0 && len(targets)+len(covered) < chunk && !covered[tasks[0].id]; tasks = tasks[1:] {
			task := tasks[0]
			if gone[task.id] {
				continue
			}
			if err := b.readBelow(ctx, &task); err != nil {
				return err
			}
			for _, below := range task.below {
				covered[below.id] = true
			}
			targets = append(targets, task)
		}

		done, err := b.executeChunk(ctx, targets)
		if err != nil {
			return err
		}
		for i, task := range targets {
			for _, below := range task.below {
				gone[below.id] = done[i]
			}
		}
	}
	return nil
}

func (b *bulk) readBelow(ctx context.Context, task *target) error {
	if !task.hasChildren {
		return nil
	}
	for below, err := range b.queue.below(ctx, task.id) {
		if err != nil {
			return err
		}
		task.below = append(task.below, b.descendant(below))
	}
	return nil
}

func (b *bulk) execute(ctx context.Context, targets []target) error {
	for part := range slices.Chunk(targets, chunk) {
		if _, err := b.executeChunk(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (b *bulk) executeChunk(ctx context.Context, targets []target) (done []bool, err error) {
	if err := context.Cause(ctx); err != nil || len(targets) == 0 {
		return nil, b.queue.named(err)
	}
	done, err = b.executor.execute(ctx, targets)
	b.executor.report(Unsearched{})
	return done, b.queue.named(err)
}
