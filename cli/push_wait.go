package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/slmq"
)

// maxReported is how many failed tasks are named one by one.
const maxReported = 10

// taskRef names a task among those of several queues.
type taskRef struct{ queue, id string }

// outcome is how the wait for a task ended.
type outcome struct {
	taskRef
	status    slmq.Status
	taskError string // of a failed task
	err       error
}

// await blocks until every task that was pushed with --wait has ended. It
// watches them all together, and reports them in the order of their pushes.
func (c *pushCommand) await(ctx context.Context) error {
	if len(c.awaited) == 0 {
		return nil
	}
	outcomes, stop, err := c.watch(ctx)
	if err != nil {
		return err
	}
	defer stop()
	var ended atomic.Int64
	defer c.console.showProgress(ctx, func(ctx context.Context) (float64, string) {
		return c.waitProgress(ctx, ended.Load())
	})()

	var failures []error
	known := map[taskRef]outcome{}
	for _, r := range c.awaited {
		o, found := known[taskRef{r.Queue, r.ID}]
		for !found {
			o = <-outcomes
			known[o.taskRef], found = o, o.taskRef == taskRef{r.Queue, r.ID}
			ended.Add(1)
		}
		switch {
		case o.err == nil:
		case errors.Is(o.err, slmq.ErrTaskFailed):
			r.Error = o.taskError
			failures = append(failures, fmt.Errorf("task %s failed: %s", r.ID, r.Error))
		case errors.Is(o.err, slmq.ErrNotFound):
			r.Error = "not found: it was deleted, or has left the queue's history"
			failures = append(failures, fmt.Errorf("task %s: %s", r.ID, r.Error))
		case ctx.Err() != nil:
			return fmt.Errorf("interrupted while waiting for task %s; whatever was pushed stays queued", r.ID)
		default:
			return o.err
		}
		r.Status = o.status
		if c.out.json {
			if err := errors.Join(c.out.object(r), c.out.Flush()); err != nil {
				return err
			}
		}
	}
	if more := len(failures) - maxReported; more > 0 {
		failures = append(failures[:maxReported], fmt.Errorf("%d more tasks failed", more))
	}
	return errors.Join(failures...)
}

// watch sends the outcome of each awaited task as it becomes known. The channel
// has room for all, so a slow reader of the output does not hold up the watching.
func (c *pushCommand) watch(ctx context.Context) (_ <-chan outcome, stop func(), _ error) {
	outcomes := make(chan outcome, len(c.awaited))
	byQueue := map[string][]string{}
	for _, r := range c.awaited {
		backend, err := c.app.queues.Resolve(r.Queue)
		if err != nil {
			return nil, nil, err
		}
		if c.ranOffline[r.ID] || backend.Driver.Capabilities().Inline {
			outcomes <- outcome{taskRef: taskRef{r.Queue, r.ID}, status: slmq.StatusFinished}
		} else {
			byQueue[r.Queue] = append(byQueue[r.Queue], r.ID)
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	for queue, ids := range byQueue {
		watchers.Go(func() {
			for task, err := range c.app.queues.Pusher().Queue(queue).WaitEach(ctx, ids...) {
				outcomes <- outcome{taskRef{queue, task.ID}, task.Status, task.Error, err}
			}
		})
	}
	return outcomes, func() { cancel(); watchers.Wait() }, nil
}

// waitProgress counts the tasks that have ended, or describes the task if there is only one.
func (c *pushCommand) waitProgress(ctx context.Context, ended int64) (float64, string) {
	r, total := c.awaited[0], int64(len(c.awaited))
	task, err := c.app.queues.Pusher().Queue(r.Queue).Status(ctx, r.ID)
	fraction, label := task.Progress, string(task.Status)
	if total > 1 {
		fraction = float64(ended) / float64(total)
	}
	switch {
	case err != nil && !errors.Is(err, slmq.ErrNotFound):
		label = "no answer from the broker"
	case total > 1:
		label = fmt.Sprintf("%s of %s ended", humanize.Comma(ended), humanize.Comma(total))
	case task.Status == slmq.StatusWaiting:
		label = "waiting for a worker"
	case task.Status == slmq.StatusSuccess:
		label = "waiting for its descendants"
	case task.Status == slmq.StatusPending && task.Error != "":
		label = fmt.Sprintf("attempt %d failed; the next is at %s", task.Tally.Attempts, task.DueAt.Local().Format("15:04:05"))
	}
	return fraction, label
}
