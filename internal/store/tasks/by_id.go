package tasks

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

// listByID reads some rows and no others, and tells where their children and dependencies are.
func (d *Driver) listByID(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	if len(query.IDs) > query.Limit {
		return adapters.Page{}, fmt.Errorf("a page of %d tasks has no room for %d ids", query.Limit, len(query.IDs))
	}
	rows, err := d.Lookup(ctx, query.IDs, query.Whole)
	if err != nil {
		return adapters.Page{}, err
	}
	tasks := make([]adapters.Task, 0, len(rows))
	for i := range rows {
		row := &rows[i]
		if row.State == 0 {
			continue
		}
		task := d.describe(row)
		task.Progress = ownProgress(row)
		task.ChildIDs, task.DependencyIDs = idRanges(childrenOf(row)), idRanges(dependenciesOf(row))
		if !query.Whole {
			task.Result = nil
		}
		tasks = append(tasks, task)
	}
	return adapters.Page{Tasks: tasks}, nil
}

func idRanges(spans []span) (ranges []adapters.IDRange) {
	for _, s := range spans {
		ranges = append(ranges, adapters.IDRange{Prefix: s.Prefix, First: s.First, Last: s.Last})
	}
	return ranges
}
