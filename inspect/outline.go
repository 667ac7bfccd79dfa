package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
)

// minReadCost is the least that one read counts against the limit of an outline, since a deep tree takes a read
// for each level, however few tasks that has.
const minReadCost = 40

// Outline is the shape of a tree, with the status of each task. It has no follow-ups. A large one is read in
// several steps, so its tasks are not all from one moment.
type Outline struct {
	Tasks []OutlineTask // the one that was asked for, and then its descendants, level by level

	Deleted int // children that are gone
	Unread  int // children that the limit left out, not counting their descendants
}

// OutlineTask is a task in an [Outline]. It knows the others by their indexes there.
type OutlineTask struct {
	ID, Job, Name string

	Status    adapters.Status
	OwnStatus adapters.Status // the same, but for the failures of its descendants
	Progress  float64         // its own

	Parent int   // -1 for the first
	After  []int // the siblings that it waits for, or has waited for
}

// Outline reads a task and its descendants, about limit of them at most. The cost grows in step with their number.
func (q *Queue) Outline(ctx context.Context, id string, limit int) (Outline, error) {
	r := outlineReader{indexes: map[string]int{}, dependencies: map[int][]adapters.IDRange{}}
	for ids := []string{id}; len(ids) > 0; ids = r.nextIDs(min(limit, adapters.MaxPage)) {
		tasks, err := q.Peek(ctx, ids...)
		if err != nil {
			return Outline{}, err
		}
		for i := range tasks {
			r.add(&tasks[i])
		}
		r.Deleted += len(ids) - len(tasks)
		limit -= max(len(ids), minReadCost)
	}
	if len(r.Tasks) == 0 {
		return Outline{}, q.named(fmt.Errorf("the tree of task %.200q: %w", id, adapters.ErrNotFound))
	}
	for _, ids := range r.unread {
		r.Unread += ids.Last - ids.First + 1
	}
	r.linkSiblings()
	return r.Outline, nil
}

// outlineReader reads a tree breadth first.
type outlineReader struct {
	Outline
	unread       []adapters.IDRange
	indexes      map[string]int             // by id
	dependencies map[int][]adapters.IDRange // by index
}

// nextIDs takes up to n of the unread ids.
func (r *outlineReader) nextIDs(n int) (ids []string) {
	for len(r.unread) > 0 && len(ids) < n {
		next := &r.unread[0]
		ids = append(ids, next.Prefix+"."+strconv.Itoa(next.First))
		next.First++
		if next.First > next.Last {
			r.unread = r.unread[1:]
		}
	}
	return ids
}

func (r *outlineReader) add(task *adapters.Task) {
	if _, known := r.indexes[task.ID]; known {
		return // the ranges of a migrated tree may overlap
	}
	index := len(r.Tasks)
	parent, hasParent := r.indexes[task.Parent]
	if index == 0 {
		parent = -1
	} else if !hasParent {
		return
	}
	r.indexes[task.ID] = index
	r.Tasks = append(r.Tasks, OutlineTask{
		ID: task.ID, Job: task.Job, Name: task.Name, Progress: task.Progress, Parent: parent,
		Status: task.Status, OwnStatus: cmp.Or(task.OwnStatus, task.Status),
	})
	r.unread = append(r.unread, task.ChildIDs...)
	if index > 0 && len(task.DependencyIDs) > 0 {
		r.dependencies[index] = task.DependencyIDs
	}
}

// linkSiblings comes last, because a task may wait for one with a higher number.
func (r *outlineReader) linkSiblings() {
	var id []byte
	for index, ranges := range r.dependencies {
		task := &r.Tasks[index]
		for _, ids := range ranges {
			id = append(append(id[:0], ids.Prefix...), '.')
			for number := ids.First; number <= ids.Last; number++ {
				sibling, known := r.indexes[string(strconv.AppendInt(id, int64(number), 10))]
				if known {
					task.After = append(task.After, sibling)
				}
			}
		}
	}
}

// Peek returns tasks of trees by their ids, without payloads, results or the progress of their descendants.
// It leaves out those that are gone, and follow-ups that are not queued yet.
func (q *Queue) Peek(ctx context.Context, ids ...string) (tasks []adapters.Task, err error) {
	if !q.trees {
		return nil, nil
	}
	for part := range slices.Chunk(ids, adapters.MaxPage) {
		page, err := q.read(ctx, adapters.Query{IDs: part, Limit: len(part)})
		if err != nil && !errors.Is(err, adapters.ErrNotFound) { // then nobody has used the store yet
			return nil, err
		}
		tasks = append(tasks, page.Tasks...)
	}
	return tasks, nil
}

// TaskAlone is [Queue.Task], but quick for a task inside a tree however many lie below it: such a
// task has only its own progress.
func (q *Queue) TaskAlone(ctx context.Context, id string) (adapters.Task, error) {
	tasks, err := q.Peek(ctx, id)
	if err != nil {
		return adapters.Task{}, err
	}
	if len(tasks) == 1 && tasks[0].Parent != "" && tasks[0].Children > 0 {
		page, err := q.read(ctx, adapters.Query{IDs: []string{id}, Whole: true, Limit: 1})
		if err != nil {
			return adapters.Task{}, err
		}
		if len(page.Tasks) == 1 {
			return page.Tasks[0], nil
		}
	}
	return q.Task(ctx, id)
}
