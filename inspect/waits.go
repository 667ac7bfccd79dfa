package inspect

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
)

// Waits is what keeps a task from being queued, other than a delay.
type Waits struct {
	// Tasks has the siblings that it waits for and that have yet to finish. If it names none, it waits for its parent.
	Tasks []adapters.Task

	More    int  // how many more such tasks there are than the limit
	Deleted int  // how many of the siblings were deleted unfinished, so that it can never run
	InGroup bool // it waits for an earlier task of its group, or with its debounce key
}

// WaitsFor returns what a task waits for, with up to limit tasks.
func (q *Queue) WaitsFor(ctx context.Context, task adapters.Task, limit int) (Waits, error) {
	waits := Waits{InGroup: task.InGroup}
	if task.Waits == 0 {
		return waits, nil
	}
	if task.Dependencies == 0 {
		parents, err := q.read(ctx, adapters.Query{Relation: adapters.ParentOf, Of: task.ID, Limit: 1})
		waits.Tasks = parents.Tasks[:min(len(parents.Tasks), max(limit, 0))]
		return waits, err
	}

	missing := task.Dependencies
	query := adapters.Query{Relation: adapters.DependenciesOf, Of: task.ID, Limit: adapters.MaxPage}
	for more := true; more && len(waits.Tasks) < min(limit, task.Waits); more = query.Cursor != "" {
		page, err := q.read(ctx, query)
		if err != nil {
			return Waits{}, err
		}
		missing -= len(page.Tasks)
		for _, dependency := range page.Tasks {
			if dependency.Status != adapters.Finished {
				waits.Tasks = append(waits.Tasks, dependency)
			}
		}
		query.Cursor = page.Next
	}

	if len(waits.Tasks) >= limit {
		waits.Tasks = waits.Tasks[:max(limit, 0)]
		waits.More = max(task.Waits-len(waits.Tasks), 0)
	} else {
		waits.Deleted = max(min(missing, task.Waits-len(waits.Tasks)), 0)
	}
	return waits, nil
}
