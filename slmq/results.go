package slmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/internal/worker"
)

var (
	// ErrSkipped means that a task has no result because it failed, and a person skipped it.
	ErrSkipped = errors.New("it failed and was skipped, so it has no result")

	// ErrNoResult means that a task has saved no result.
	ErrNoResult = errors.New("it has saved no result")

	errOutsideJob = errors.New("only a job can read the results of other tasks, with the context that it was given")
)

// Result returns, to a job, the result of a task that it has waited for: one that it names with [After], or
// that a [Graph] around it does. Any other name is [ErrNotFound]. It fails as [ResultOf] does.
//
// The first call reads up to a thousand of those tasks, and later calls of the same run use what was read.
func Result[T any](ctx context.Context, name string) (result T, err error) {
	run := Current(ctx)
	if run == nil {
		return result, errOutsideJob
	}
	task, err := run.dependency(ctx, name)
	if err != nil {
		return result, err
	}
	return ResultOf[T](task)
}

// ParentResult returns, to a job, the result of its parent or, if that is a [Graph], of the nearest ancestor
// that has a job. Without one it is [ErrNotFound]. It fails as [ResultOf] does.
func ParentResult[T any](ctx context.Context) (result T, err error) {
	run := Current(ctx)
	if run == nil {
		return result, errOutsideJob
	}
	for id := run.ID(); ; {
		parents, err := run.listAll(ctx, adapters.Query{Relation: adapters.ParentOf, Of: id})
		switch {
		case err != nil:
			return result, err
		case len(parents) == 0:
			return result, fmt.Errorf("%w: task %s has no parent with a job", ErrNotFound, run.ID())
		case parents[0].Job != adapters.GraphJob:
			return ResultOf[T](parents[0])
		}
		id = parents[0].ID
	}
}

// ResultOf decodes what a task's job gave to [Run.SetResult]. It may fail with [ErrSkipped] or [ErrNoResult].
func ResultOf[T any](task TaskInfo) (result T, err error) {
	switch {
	case task.Skipped:
		err = ErrSkipped
	case len(task.Result) == 0:
		err = ErrNoResult
	default:
		err = codec.JSON{}.Unmarshal(task.Result, &result)
	}
	if err != nil {
		return result, fmt.Errorf("reading the result of task %s (%s) as %T: %w", task.ID, cmp.Or(task.Name, task.Job), result, err)
	}
	return result, nil
}

// Dependencies returns the tasks that this one names with [After], with their results.
func (r *Run) Dependencies(ctx context.Context) ([]TaskInfo, error) {
	return r.listAll(ctx, adapters.Query{Relation: adapters.DependenciesOf, Of: r.run.ID})
}

// WaitedFor returns all the tasks that [Result] knows, by name, without their payloads.
func (r *Run) WaitedFor(ctx context.Context) (map[string]TaskInfo, error) {
	w := &r.waited
	w.mu.Lock()
	defer w.mu.Unlock()
	w.begin(r)
	for w.next.Of != "" {
		if err := w.readMore(ctx, r); err != nil {
			return nil, err
		}
	}
	return maps.Clone(w.byName), nil
}

// ChildrenOf returns the children, with their results, of a task that this one has waited for.
// It knows the same names as [Result].
func (r *Run) ChildrenOf(ctx context.Context, name string) ([]TaskInfo, error) {
	task, err := r.dependency(ctx, name)
	if err != nil {
		return nil, err
	}
	return r.listAll(ctx, adapters.Query{Parent: task.ID})
}

// Tree returns, to a follow-up, the task that it follows and all of that task's
// descendants, with their statuses, errors and results.
func (r *Run) Tree(ctx context.Context) ([]TaskInfo, error) {
	if r.run.Follows == "" {
		return nil, errors.New("this task is no follow-up, so it has no tree to read")
	}
	return r.listAll(ctx, adapters.Query{Tree: r.run.Follows})
}

// waitedFor is what a run has read of the tasks that it waited for. They have finished, and so do not change.
type waitedFor struct {
	mu     sync.Mutex
	byName map[string]TaskInfo
	next   *adapters.Query // the page to read next; it has no Of after the last
}

func (w *waitedFor) begin(r *Run) {
	if w.byName == nil {
		w.byName, w.next = map[string]TaskInfo{}, &adapters.Query{Relation: adapters.DependenciesOf, Of: r.run.ID}
	}
}

// dependency reads the tasks that this one has waited for until it meets a name.
func (r *Run) dependency(ctx context.Context, name string) (TaskInfo, error) {
	w := &r.waited
	w.mu.Lock()
	defer w.mu.Unlock()
	w.begin(r)
	for {
		if task, found := w.byName[name]; found {
			return task, nil
		}
		if w.next.Of == "" {
			return TaskInfo{}, fmt.Errorf("%w: task %s has no %.200q in its After, or that task was deleted", ErrNotFound, r.run.ID, name)
		}
		if err := w.readMore(ctx, r); err != nil {
			return TaskInfo{}, err
		}
	}
}

// endOfTask is the cursor after the last page of one task's dependencies.
const endOfTask = "end"

// readMore reads a page of dependencies, or else moves on to the graph around the task whose they were.
func (w *waitedFor) readMore(ctx context.Context, r *Run) error {
	if w.next.Cursor == endOfTask {
		parents, err := r.listAll(ctx, adapters.Query{Relation: adapters.ParentOf, Of: w.next.Of})
		if err != nil {
			return err
		}
		w.next.Of, w.next.Cursor = "", ""
		if len(parents) > 0 && parents[0].Job == adapters.GraphJob {
			w.next.Of = parents[0].ID
		}
		return nil
	}
	page, err := r.list(ctx, *w.next)
	if err != nil {
		return err
	}
	for _, task := range page.Tasks {
		if _, nearer := w.byName[task.Name]; !nearer {
			task.Payload = nil // the run keeps these until it ends
			w.byName[task.Name] = newTaskInfo(task)
		}
	}
	w.next.Cursor = cmp.Or(page.Next, endOfTask)
	return nil
}

// mayBeInTree is false for a task that surely has no relatives, and so perhaps no store to ask about them.
func (r *Run) mayBeInTree() bool {
	return r.run.Tree != "" || r.run.Tracked || r.run.Follows != "" || r.run.ListInline != nil
}

func (r *Run) listAll(ctx context.Context, query adapters.Query) (tasks []TaskInfo, err error) {
	for {
		page, err := r.list(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, task := range page.Tasks {
			tasks = append(tasks, newTaskInfo(task))
		}
		if page.Next == "" {
			return tasks, nil
		}
		query.Cursor = page.Next
	}
}

// list reads a page of the tasks of this one's tree.
func (r *Run) list(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	if !r.mayBeInTree() {
		return adapters.Page{}, nil
	}
	if r.run.ListInline != nil {
		tasks := r.run.ListInline(query)
		return adapters.Page{Tasks: tasks}, worker.ApplyReadLimit(ctx, tasks)
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	query.Limit = adapters.MaxPage
	page, err := adapters.Inspect(r.route.Driver).List(ctx, query)
	if err == nil {
		err = r.openTasks(ctx, page.Tasks)
	}
	if err == nil {
		err = worker.ApplyReadLimit(ctx, page.Tasks)
	}
	if err != nil {
		return page, fmt.Errorf("reading the tree of task %s: %w", cmp.Or(query.Tree, query.Parent, query.Of), err)
	}
	return page, nil
}
