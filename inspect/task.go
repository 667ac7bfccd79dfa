package inspect

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

// Task returns a task with its payload, result and failures, or [adapters.ErrNotFound].
func (q *Queue) Task(ctx context.Context, id string) (adapters.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, longCall)
	defer cancel()
	task, err := q.broker.Find(ctx, id)
	if err != nil {
		return task, fmt.Errorf("task %.200q of queue %.200q: %w", id, q.name, err)
	}
	return task, nil
}

// Node is a task in a tree, without its payload.
type Node struct {
	adapters.Task
	Depth int // 1 for a child of the task that was asked for
}

// Descendants returns the first descendants of a task, up to limit of them, each
// after its parent. It also tells whether there are more.
func (q *Queue) Descendants(ctx context.Context, id string, limit int) (nodes []Node, more bool, err error) {
	if !q.trees {
		return nil, false, nil
	}
	depths := map[string]int{}
	for query := (adapters.Query{Tree: id, Limit: min(max(limit, 0), chunk) + 2}); ; {
		page, err := q.read(ctx, query)
		if err != nil {
			return nil, false, err
		}
		for _, task := range page.Tasks {
			if task.ID == id {
				continue
			}
			if len(nodes) >= limit {
				return nodes, true, nil
			}
			depths[task.ID] = depths[task.Parent] + 1
			nodes = append(nodes, Node{task, depths[task.ID]})
		}
		if query.Cursor = page.Next; page.Next == "" {
			return nodes, false, nil
		}
	}
}

// Children returns a page of a task's children, from a page's Next or from "".
func (q *Queue) Children(ctx context.Context, id, cursor string) (adapters.Page, error) {
	if !q.trees {
		return adapters.Page{}, nil
	}
	return q.read(ctx, adapters.Query{Parent: id, Cursor: cursor, Limit: 2 * defaultLimit})
}
