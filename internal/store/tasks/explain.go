package tasks

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

// The children of one task are searched for a failure in chunks, and only so far.
const (
	searchChunk         = 250
	maxSearchedChildren = 2000
)

// explain tells why an ancestor of a failed task has failed.
func explain(task *adapters.Task, cause adapters.Cause) {
	task.FailedDescendant, task.DeletedDescendant = "", ""
	switch {
	case cause.ID == "":
		task.Error = "a descendant failed"
	case cause.Error == "":
		task.Error, task.DeletedDescendant = fmt.Sprintf("descendant %s was deleted", cause.ID), cause.ID
	default:
		task.Error, task.FailedDescendant = fmt.Sprintf("descendant %s failed: %s", cause.ID, cause.Error), cause.ID
	}
}

// explainAncestors gives each task that has failed through a descendant the whole error of one that is still buried.
// Its row has only the start of an error, while a traceback says what went wrong at its end. And the task that
// the row names may have been retried or deleted since.
func (d *Driver) explainAncestors(ctx context.Context, rows []adapters.Row, tasks []adapters.Task) error {
	var ancestors []int
	var ids []string
	for i := range rows {
		if tasks[i].OwnStatus == "" {
			continue
		}
		ancestors = append(ancestors, i)
		if rows[i].Cause.ID != "" {
			ids = append(ids, rows[i].Cause.ID)
		}
	}
	found, err := d.Lookup(ctx, ids, false)
	if err != nil {
		return err
	}
	named := map[string]*adapters.Row{}
	for i, id := range ids {
		named[id] = &found[i]
	}

	search := failureSearch{driver: d, found: map[string]adapters.Cause{}}
	for _, i := range ancestors {
		id := rows[i].Cause.ID
		if id != "" && named[id].State == adapters.StateBuried {
			explain(&tasks[i], adapters.Cause{ID: id, Error: named[id].Error})
			continue
		}
		cause, err := search.below(ctx, &rows[i])
		if err != nil {
			return err
		}
		if cause.ID == "" && id != "" && named[id].State == 0 {
			cause.ID = id
		}
		explain(&tasks[i], cause)
	}
	return nil
}

// failureSearch remembers what it has found below each task, so that a deep tree is read once.
type failureSearch struct {
	driver *Driver
	found  map[string]adapters.Cause
}

// below returns the first buried descendant of a row, or no cause.
func (s failureSearch) below(ctx context.Context, row *adapters.Row) (adapters.Cause, error) {
	cause, known := s.found[row.ID]
	if known {
		return cause, nil
	}
	w := s.driver.newWalk(searchChunk, childrenOf(row)...)
	for n := 0; cause.ID == "" && len(w.rest) > 0 && n < maxSearchedChildren; n++ {
		child, err := w.next(ctx)
		switch {
		case err == nil && child.State == adapters.StateBuried:
			cause = adapters.Cause{ID: child.ID, Error: child.Error}
		case err == nil && child.Failed > 0:
			cause, err = s.below(ctx, &child)
		}
		if err != nil {
			return adapters.Cause{}, err
		}
	}
	s.found[row.ID] = cause
	return cause, nil
}
