package dashboard

import (
	"context"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// shows tells whether [Options.Queues] admits a queue.
func (d *dashboard) shows(queue string) bool {
	return len(d.Queues) == 0 || slices.Contains(d.Queues, queue)
}

// checkShown refuses a task unless its queue, or that of its tree's root, is shown. Checking the queue that a request
// names is not enough, since a store finds a task by its id from any of its queues.
func (d *dashboard) checkShown(ctx context.Context, q *inspect.Queue, ids ...string) error {
	if len(d.Queues) == 0 {
		return nil
	}
	tasks, err := q.Peek(ctx, ids...)
	if err != nil {
		return err
	}
	isShown := func(task adapters.Task) bool { return task.Queue == "" || d.shows(task.Queue) }
	shownRoots := map[string]bool{}
	for _, task := range tasks {
		rootID := task.RootID()
		if isShown(task) || shownRoots[rootID] {
			continue
		}
		roots, err := q.Peek(ctx, rootID)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(roots, isShown) {
			return fmt.Errorf("task %.200q of queue %.200q: %w", task.ID, q.Name(), adapters.ErrNotFound)
		}
		shownRoots[rootID] = true
	}
	return nil
}
