package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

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

// brief returns a task of a queue that has trees, without its payload.
func (q *Queue) brief(ctx context.Context, id string) (adapters.Task, error) {
	if id == "" {
		return adapters.Task{}, adapters.ErrNotFound // an empty query would select every task
	}
	page, err := q.read(ctx, adapters.Query{Tree: id, Limit: 1})
	if err != nil || len(page.Tasks) == 0 {
		return adapters.Task{}, cmp.Or(err, adapters.ErrNotFound)
	}
	return page.Tasks[0], nil
}

// below yields each task below one, if that is still there. An error ends it.
func (q *Queue) below(ctx context.Context, id string) iter.Seq2[*adapters.Task, error] {
	return func(yield func(*adapters.Task, error) bool) {
		for query := (adapters.Query{Tree: id, Limit: adapters.MaxPage}); ; {
			page, err := q.read(ctx, query)
			if err != nil && !errors.Is(err, adapters.ErrNotFound) {
				yield(nil, err)
			}
			for i := range page.Tasks {
				if page.Tasks[i].ID != id && !yield(&page.Tasks[i], nil) {
					return
				}
			}
			if query.Cursor = page.Next; err != nil || page.Next == "" {
				return
			}
		}
	}
}

// Node is a task in a tree, without its payload.
type Node struct {
	adapters.Task
	Depth int // 1 for a child of the task that was asked for
}

// Descendants returns the first descendants of a task, up to limit of them, each
// after its parent. It also tells whether there are more.
func (q *Queue) Descendants(ctx context.Context, id string, limit int) (nodes []Node, more bool, err error) {
	tree, err := q.readTree(ctx, adapters.Query{Tree: id}, limit)
	return tree.Descendants, tree.More, err
}

// Tree is what lies below a task.
type Tree struct {
	Descendants []Node // each after its parent

	// FollowUps are those of the task, of its descendants and of each other. One that can no longer be
	// called for is left out, and so is one that has left the history.
	FollowUps []adapters.Task

	More bool // there are more than the limit
}

// FailuresFirst returns the descendants with those that have failed before their siblings,
// and each still followed by its own.
func (t Tree) FailuresFirst() []Node {
	children := map[string][]Node{}
	var tops []Node
	for _, node := range t.Descendants {
		if node.Depth == 1 {
			tops = append(tops, node)
		} else {
			children[node.Parent] = append(children[node.Parent], node)
		}
	}
	ordered := make([]Node, 0, len(t.Descendants))
	var add func(siblings []Node)
	add = func(siblings []Node) {
		for _, failed := range []bool{true, false} {
			for _, node := range siblings {
				if failed == (node.Status == adapters.Failed) {
					ordered = append(ordered, node)
					add(children[node.ID])
				}
			}
		}
	}
	add(tops)
	return ordered
}

// Tree is [Queue.Descendants] with the follow-ups, which count towards the limit.
func (q *Queue) Tree(ctx context.Context, id string, limit int) (Tree, error) {
	return q.readTree(ctx, adapters.Query{Tree: id, FollowUps: true}, limit)
}

func (q *Queue) readTree(ctx context.Context, query adapters.Query, limit int) (tree Tree, err error) {
	if !q.trees {
		return Tree{}, nil
	}
	depths := map[string]int{}
	for query.Limit = min(max(limit, 0), chunk) + 2; ; {
		page, err := q.read(ctx, query)
		if err != nil {
			return Tree{}, err
		}
		for _, task := range page.Tasks {
			switch {
			case task.ID == query.Tree:
			case len(tree.Descendants)+len(tree.FollowUps) >= limit:
				tree.More = true
				return tree, nil
			case task.Follows != "":
				tree.FollowUps = append(tree.FollowUps, task)
			default:
				depths[task.ID] = depths[task.Parent] + 1
				tree.Descendants = append(tree.Descendants, Node{task, depths[task.ID]})
			}
		}
		if query.Cursor = page.Next; page.Next == "" {
			return tree, nil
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
