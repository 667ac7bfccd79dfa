package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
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
	tree := &inlineTree{Inline: in}
	return tree.run(ctx, adapters.Node{Queue: queue, Message: m}, "", 1, nil)
}

type inlineTree struct {
	Inline
	size  int
	tasks []adapters.Task // each is followed by its descendants
}

func (t *inlineTree) run(ctx context.Context, node adapters.Node, parent string, depth int, follows []adapters.Task) error {
	if t.size++; t.size > adapters.MaxTreeSize || depth > adapters.MaxTreeDepth {
		return fmt.Errorf("the tree grew past %d tasks or %d levels", adapters.MaxTreeSize, adapters.MaxTreeDepth)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if node.ID == "" {
		node.ID = xid.New().String()
	}
	var plan adapters.Plan
	if node.Plan != nil {
		plan = *node.Plan
	}

	at := len(t.tasks)
	outcome, err := t.execute(ctx, node, follows)
	t.tasks = append(t.tasks, adapters.Task{Message: node.Message, Queue: node.Queue, Parent: parent, Result: outcome.Result})
	if err == nil {
		var errs []error
		for _, child := range slices.Concat(plan.Children, outcome.Children) {
			errs = append(errs, t.run(ctx, child, node.ID, depth+1, nil))
		}
		err = errors.Join(errs...)
	}

	next, task := plan.OnFinished, &t.tasks[at]
	task.Status, task.Progress = adapters.Finished, 1
	if err != nil {
		next, task.Status, task.Progress, task.Error = plan.OnFailed, adapters.Failed, 0, err.Error()
	}
	if next == nil {
		return err
	}
	followUp, end := *next, len(t.tasks)
	followUp.Follows = node.ID
	err = errors.Join(err, t.run(ctx, followUp, "", depth+1, slices.Clone(t.tasks[at:])))
	t.tasks = t.tasks[:end] // a follow-up is no part of the tree
	return err
}

func (t *inlineTree) execute(ctx context.Context, node adapters.Node, follows []adapters.Task) (adapters.Settle, error) {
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
	run.Followed = follows
	defer run.cancel(nil)
	ctx = run.ctx
	if timeout := run.TimeLimit(job); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = withTimeout(ctx, timeout)
		defer cancel()
	}
	if err := run.call(ctx, job); err != nil {
		return adapters.Settle{}, fmt.Errorf("job %q: %w", node.Job, withoutVerdict(err))
	}
	return run.done(), nil
}
