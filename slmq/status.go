package slmq

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Status is where a task stands.
type Status = adapters.Status

// The statuses, in the order of a task's life.
const (
	StatusPending  = adapters.Pending  // delayed, backing off, or waiting for other tasks
	StatusWaiting  = adapters.Waiting  // ready for a worker
	StatusRunning  = adapters.Running  // held by a worker
	StatusSuccess  = adapters.Success  // ran; descendants are outstanding
	StatusFinished = adapters.Finished // it and all its descendants ran
	StatusFailed   = adapters.Failed   // buried or cancelled
)

// lookTimeout bounds one look at a task.
const lookTimeout = 30 * time.Second

// Status returns a task by its id, or [ErrNotFound]. It needs a store. Without the key of an
// encrypted task, it returns all but the payload and the result, along with [encryption.ErrNoKey].
func (q Queue) Status(ctx context.Context, id string) (TaskInfo, error) {
	task, err := q.find(ctx, id)
	return newTaskInfo(task), err
}

func (q Queue) find(ctx context.Context, id string) (adapters.Task, error) {
	r, err := q.pusher.route(q.name)
	if err != nil {
		return adapters.Task{}, err
	}
	if !r.can.Records {
		return adapters.Task{}, r.needsStore("statuses and results")
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	task, err := adapters.Inspect(r.Driver).Find(ctx, id)
	if err == nil {
		err = q.pusher.keyrings().OpenTask(ctx, q.name, &task)
	}
	if err != nil {
		return task, fmt.Errorf("task %.200q of queue %q: %w", id, q.name, err)
	}
	return task, nil
}
