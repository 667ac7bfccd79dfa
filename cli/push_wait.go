package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/slmq"
)

// maxReported is how many failed tasks are named one by one.
const maxReported = 10

// await blocks until every task that was pushed with --wait has ended.
func (c *pushCommand) await(ctx context.Context) error {
	if len(c.awaited) == 0 {
		return nil
	}
	var current atomic.Int64
	defer c.console.showProgress(ctx, func(ctx context.Context) (float64, string) { return c.waitProgress(ctx, current.Load()) })()

	var failures []error
	for i, r := range c.awaited {
		current.Store(int64(i))
		task, err := c.outcome(ctx, r)
		if errors.Is(err, slmq.ErrTaskFailed) {
			failures = append(failures, fmt.Errorf("task %s failed: %s", r.ID, task.Error))
			r.Error = task.Error
		} else if ctx.Err() != nil {
			return fmt.Errorf("interrupted while waiting for task %s; whatever was pushed stays queued", r.ID)
		} else if err != nil {
			return err
		}
		if r.Status = task.Status; c.out.json {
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

func (c *pushCommand) outcome(ctx context.Context, r receipt) (slmq.TaskInfo, error) {
	backend, err := c.app.queues.Resolve(r.Queue)
	if err != nil {
		return slmq.TaskInfo{}, err
	}
	if c.ranOffline[r.ID] || backend.Driver.Capabilities().Inline {
		return slmq.TaskInfo{Status: slmq.StatusFinished}, nil
	}
	return c.app.queues.Pusher().Queue(r.Queue).Wait(ctx, r.ID)
}

func (c *pushCommand) waitProgress(ctx context.Context, current int64) (float64, string) {
	r, total := c.awaited[current], int64(len(c.awaited))
	task, err := c.app.queues.Pusher().Queue(r.Queue).Status(ctx, r.ID)
	label := string(task.Status)
	switch {
	case err != nil:
		label = "no answer from the broker"
	case total > 1:
		label = fmt.Sprintf("%s of %s ended", humanize.Comma(current), humanize.Comma(total))
	case task.Status == slmq.StatusWaiting:
		label = "waiting for a worker"
	case task.Status == slmq.StatusSuccess:
		label = "waiting for its descendants"
	case task.Status == slmq.StatusPending && task.Error != "":
		label = fmt.Sprintf("attempt %d failed; the next is at %s", task.Tally.Attempts, task.DueAt.Local().Format("15:04:05"))
	}
	return (float64(current) + task.Progress) / float64(total), label
}
