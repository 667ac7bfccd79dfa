package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/internal/worker"
	"github.com/slmq/go-slmq/slmq"
)

// MaxGraph is the most bytes of results that a job is given.
const MaxGraph = 64 << 20

// ErrGraphTooLarge buries a task, since the results do not change from one attempt to the next.
var ErrGraphTooLarge = slmq.Bury(fmt.Errorf("the results that the task's graph gives it are over the limit of %d MiB "+
	"in all; store them elsewhere and save references, or split the graph", MaxGraph>>20))

// Graph holds the results that a task's place in a tree gives it.
type Graph struct {
	After  map[string]Finished `json:"after,omitempty"` // the tasks that it has waited for, by name
	Parent *Finished           `json:"parent,omitempty"`
}

// Finished is what a job is told of a task that has run before it.
type Finished struct {
	Job  string `json:"job,omitempty"` // these two only in a list of children
	Name string `json:"name,omitempty"`

	Result       json.RawMessage `json:"result,omitempty"`
	ResultBase64 []byte          `json:"result_base64,omitempty"`
	Skipped      bool            `json:"skipped,omitempty"`
	Children     []Finished      `json:"children,omitempty"`
}

func newFinished(result []byte, skipped bool) Finished {
	f := Finished{Skipped: skipped}
	f.Result, f.ResultBase64 = jsonOrBytes(result)
	return f
}

// IsEmpty tells whether there is nothing to tell.
func (g Graph) IsEmpty() bool { return len(g.After) == 0 && g.Parent == nil }

// ReadGraph reads the results for the task of a job's context. If the store or a key cannot be had,
// the error uses no attempt, since the job has not begun. It stops with [ErrGraphTooLarge] once the
// results pass the limit, which is [MaxGraph] or less.
func ReadGraph(ctx context.Context, limit int) (graph Graph, err error) {
	run := slmq.Current(ctx)
	if run == nil {
		return graph, nil
	}
	ctx = worker.WithReadLimit(ctx, limit)
	graph.After, err = readAfter(ctx, run)
	if err == nil {
		graph.Parent, err = readParent(ctx)
	}
	if errors.Is(err, worker.ErrReadLimit) {
		return Graph{}, ErrGraphTooLarge
	}
	outage := errors.Is(err, slmq.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded)
	if outage && ctx.Err() == nil {
		err = worker.PutBack(err)
	}
	return graph, err
}

func readAfter(ctx context.Context, run *slmq.Run) (map[string]Finished, error) {
	tasks, err := run.WaitedFor(ctx)
	if err != nil || len(tasks) == 0 {
		return nil, err
	}
	after := make(map[string]Finished, len(tasks))
	for name, task := range tasks {
		finished := newFinished(task.Result, task.Skipped)
		if task.Children > 0 {
			if finished.Children, err = readChildren(ctx, run, name); err != nil {
				return nil, err
			}
		}
		after[name] = finished
	}
	return after, nil
}

func readChildren(ctx context.Context, run *slmq.Run, name string) ([]Finished, error) {
	tasks, err := run.ChildrenOf(ctx, name)
	children := make([]Finished, len(tasks))
	for i, task := range tasks {
		children[i] = newFinished(task.Result, task.Skipped)
		children[i].Job, children[i].Name = task.Job, task.Name
	}
	return children, err
}

func readParent(ctx context.Context) (*Finished, error) {
	result, err := slmq.ParentResult[[]byte](ctx)
	switch {
	case err == nil || errors.Is(err, slmq.ErrSkipped):
		return new(newFinished(result, err != nil)), nil
	case errors.Is(err, slmq.ErrNoResult), errors.Is(err, slmq.ErrNotFound):
		return nil, nil
	}
	return nil, err
}
