package inspect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

var errTreeGoesOn = fmt.Errorf("%w: the rest of its tree, or a follow-up, has yet to finish and may read its result", adapters.ErrWrongStatus)

// unfinishedTrees tells which finished tasks are still needed. It reads each parent once, so that a tree
// which finishes meanwhile is treated as a whole.
type unfinishedTrees struct {
	queue *Queue
	known map[string]bool // by the id of a parent
}

func (q *Queue) newUnfinishedTrees() unfinishedTrees { return unfinishedTrees{q, map[string]bool{}} }

// have tells whether a task is in a tree that has not finished, or whose follow-ups have not.
func (u unfinishedTrees) have(ctx context.Context, task *adapters.Task) (bool, error) {
	if unfinished, known := u.known[cmp.Or(task.Parent, task.ID)]; known {
		return unfinished, nil
	}
	if task.Parent == "" {
		return task.Status != adapters.Finished || task.Held, nil
	}
	parent, err := u.queue.brief(ctx, task.Parent)
	if err != nil {
		return false, orEmpty(err) // the tree has gone
	}
	u.known[task.Parent], err = u.have(ctx, &parent)
	return u.known[task.Parent], err
}
