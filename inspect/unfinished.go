package inspect

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

var errTreeGoesOn = fmt.Errorf("%w: the rest of its tree, or a follow-up, has yet to finish and may read its result", adapters.ErrWrongStatus)

// unfinishedTrees tells which finished tasks are still needed. It reads each root once, so that a tree
// which finishes meanwhile is treated as a whole.
type unfinishedTrees struct {
	queue *Queue
	known map[string]bool // by root
}

func (q *Queue) newUnfinishedTrees() unfinishedTrees { return unfinishedTrees{q, map[string]bool{}} }

// have tells whether a task is in a tree that has not finished, or whose follow-ups have not.
func (u unfinishedTrees) have(ctx context.Context, task *adapters.Task) (bool, error) {
	id := task.RootID()
	if unfinished, known := u.known[id]; known {
		return unfinished, nil
	}
	if task.ID == id {
		return task.Held, nil
	}
	root, err := u.queue.brief(ctx, id)
	if err != nil {
		return false, orEmpty(err) // the root has gone
	}
	u.known[id] = root.Status != adapters.Finished || root.Held
	return u.known[id], nil
}
