package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/dag"
)

// Inline runs tasks in the caller's goroutine, with no broker. Each gets one
// attempt.
type Inline struct {
	Jobs   func(queue string) (Jobs, error)
	Logger *zap.Logger
}

// Run runs a task, its descendants and their follow-ups, depth first, and
// returns the errors of those that failed.
func (in Inline) Run(ctx context.Context, queue string, m adapters.Message) error {
	tree := &inlineTree{Inline: in, byID: map[string]*inlineTask{}}
	tree.root = tree.add(adapters.Node{Queue: queue, Message: m}, "")
	return tree.run(ctx, tree.root, 1)
}

type inlineTree struct {
	Inline
	root *inlineTask
	byID map[string]*inlineTask
}

type inlineTask struct {
	adapters.Task
	children, dependencies []*inlineTask
}

func (t *inlineTree) add(node adapters.Node, parent string) *inlineTask {
	task := &inlineTask{Task: adapters.Task{Message: node.Message, Queue: node.Queue, Parent: parent, Status: adapters.Pending}}
	if task.ID == "" {
		task.ID = xid.New().String()
	}
	if task.Plan == nil {
		task.Plan = &adapters.Plan{}
	}
	t.byID[task.ID] = task
	return task
}

func (t *inlineTree) run(ctx context.Context, task *inlineTask, depth int) error {
	if len(t.byID) > adapters.MaxTreeSize || depth > adapters.MaxTreeDepth {
		return fmt.Errorf("the tree grew past %d tasks or %d levels", adapters.MaxTreeSize, adapters.MaxTreeDepth)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	outcome, err := t.execute(ctx, task)
	if err == nil {
		task.Status, task.Result = adapters.Success, outcome.Result
		err = t.runChildren(ctx, task, depth+1, task.Plan.Children, outcome.Children)
	}

	next := task.Plan.OnFinished
	task.Status, task.Progress = adapters.Finished, 1
	if err != nil {
		next, task.Status, task.Progress, task.Error = task.Plan.OnFailed, adapters.Failed, 0, err.Error()
	}
	return errors.Join(err, t.follow(ctx, task, next, depth+1), t.follow(ctx, task, task.Plan.OnEnded, depth+1))
}

// runChildren runs the children that a task was pushed with, and then those that its job added.
// One that waits for a sibling that has not finished stays pending.
func (t *inlineTree) runChildren(ctx context.Context, parent *inlineTask, depth int, families ...[]adapters.Node) error {
	var order []*inlineTask
	for _, nodes := range families {
		graph, err := dag.Resolve(nodes)
		if err != nil {
			return fmt.Errorf("job %q: %w", parent.Job, err)
		}
		siblings := make([]*inlineTask, len(nodes))
		for _, i := range graph.Order(len(nodes)) {
			siblings[i] = t.add(nodes[i], parent.ID)
			siblings[i].dependencies = batch.Pick(siblings, graph.Dependencies(i))
			order = append(order, siblings[i])
		}
		parent.children = append(parent.children, siblings...)
		parent.Children = len(parent.children)
	}

	var errs []error
	for _, child := range order {
		if slices.ContainsFunc(child.dependencies, func(d *inlineTask) bool { return d.Status != adapters.Finished }) {
			errs = append(errs, t.follow(ctx, child, child.Plan.OnEnded, depth+1))
		} else {
			errs = append(errs, t.run(ctx, child, depth))
		}
	}
	return errors.Join(errs...)
}

// follow runs a follow-up of a task, if it has that one.
func (t *inlineTree) follow(ctx context.Context, followed *inlineTask, node *adapters.Node, depth int) error {
	if node == nil {
		return nil
	}
	task := t.add(*node, "")
	task.Follows = followed.ID
	return t.run(ctx, task, depth)
}

// list answers a query about the tree, in one page.
func (t *inlineTree) list(query adapters.Query) (tasks []adapters.Task) {
	task := t.byID[query.Tree+query.Parent+query.Of]
	var found []*inlineTask
	switch {
	case query.Tree != "":
		found = task.appendSubtree(nil)
	case query.Parent != "":
		found = task.children
	case query.Relation == adapters.DependenciesOf:
		found = task.dependencies
	case query.Relation == adapters.RootOf:
		found = append(found, t.root)
	case task.Parent != "":
		found = append(found, t.byID[task.Parent])
	}
	for _, task := range found {
		tasks = append(tasks, task.Task)
	}
	return tasks
}

func (task *inlineTask) appendSubtree(tasks []*inlineTask) []*inlineTask {
	tasks = append(tasks, task)
	for _, child := range task.children {
		tasks = child.appendSubtree(tasks)
	}
	return tasks
}

func (t *inlineTree) execute(ctx context.Context, task *inlineTask) (adapters.Settle, error) {
	if task.Job == adapters.GraphJob {
		return adapters.Settle{}, nil
	}
	node := adapters.Node{Queue: task.Queue, Message: task.Message}
	jobs, err := t.Jobs(node.Queue)
	if err != nil {
		return adapters.Settle{}, err
	}
	job := jobs.find(node.Job)
	if job == nil {
		return adapters.Settle{}, fmt.Errorf("job %q is not registered in this process, so it cannot run offline", node.Job)
	}
	if node.Delay > 0 {
		return adapters.Settle{}, adapters.Unsupported("job %q cannot be delayed offline; use a broker", node.Job)
	}

	node.MaxAttempts = 1
	run := newRun(ctx, &adapters.Delivery{Message: node.Message}, node.Queue, t.Logger.With(zap.String("queue", node.Queue)))
	run.ListInline = t.list
	defer run.cancel(nil)
	ctx = run.ctx
	if job.Pool != nil {
		var release func()
		ctx, release, err = run.reserve(ctx, job.Pool)
		if err != nil {
			return adapters.Settle{}, fmt.Errorf("job %q: %w", node.Job, withoutVerdict(err))
		}
		defer release()
	}
	if timeout := run.TimeLimit(job); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, timeout)
		defer cancel()
	}
	if err := run.call(ctx, job, node.Payload); err != nil {
		return adapters.Settle{}, fmt.Errorf("job %q: %w", node.Job, withoutVerdict(err))
	}
	return run.done(), nil
}
