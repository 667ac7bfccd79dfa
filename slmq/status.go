package slmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
	"github.com/slmq/go-slmq/internal/batch"
)

// TaskInfo is what is known of a task: its status, progress, error and result
// among the rest. The result is JSON, or the bytes that the job saved.
type TaskInfo = adapters.Task

// Status is where a task stands.
type Status = adapters.Status

// The statuses, in the order of a task's life.
const (
	StatusPending  = adapters.Pending  // delayed, backing off, or waiting for its parent
	StatusWaiting  = adapters.Waiting  // ready for a worker
	StatusRunning  = adapters.Running  // held by a worker
	StatusSuccess  = adapters.Success  // ran; descendants are outstanding
	StatusFinished = adapters.Finished // it and all its descendants ran
	StatusFailed   = adapters.Failed   // buried or cancelled
)

// lookTimeout bounds one look at a task.
const lookTimeout = 30 * time.Second

// Status returns a task by its id, or [ErrNotFound]. It needs a store.
func (q Queue) Status(ctx context.Context, id string) (TaskInfo, error) {
	r, err := q.pusher.route(q.name)
	if err != nil {
		return TaskInfo{}, err
	}
	if !r.can.Records {
		return TaskInfo{}, r.needsStore("statuses and results")
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	task, err := adapters.Inspect(r.Driver).Find(ctx, id)
	if err != nil {
		return task, fmt.Errorf("task %.200q of queue %q: %w", id, q.name, err)
	}
	return task, nil
}

// Wait blocks until a task and its descendants have finished, or returns
// [ErrTaskFailed] with the task. It sits out an outage, and needs a store.
func (q Queue) Wait(ctx context.Context, id string) (TaskInfo, error) {
	poll := backoff.Curve{First: 2 * time.Millisecond, Max: 250 * time.Millisecond, Factor: 1.5}
	for looks := 1; ; looks++ {
		task, err := q.Status(ctx, id)
		switch {
		case err == nil && task.Status == StatusFinished:
			return task, nil
		case err == nil && task.Status == StatusFailed:
			return task, fmt.Errorf("%w: %s", ErrTaskFailed, task.Error)
		case err == nil && !task.Awaited:
			err = q.keep(ctx, id)
		}
		if err != nil && !errors.Is(err, ErrUnreachable) {
			return task, err
		}
		if !backoff.Sleep(ctx, poll.Delay(looks)) {
			return task, ctx.Err()
		}
	}
}

// keep stops a busy queue's history from dropping a task between two looks.
func (q Queue) keep(ctx context.Context, id string) error {
	r, err := q.pusher.route(q.name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	err = batch.First(adapters.Inspect(r.Driver).Change(ctx, adapters.Change{Action: adapters.Await}, []string{id}))
	if errors.Is(err, ErrNotFound) {
		return nil // it is on its way from a spool, or the next look will tell
	}
	return err
}
