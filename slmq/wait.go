package slmq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// Wait blocks until a task and its descendants have finished, or returns
// [ErrTaskFailed] with the task. It sits out an outage, and needs a store.
//
// For several tasks use [Queue.WaitEach]: while Wait is busy with one, the
// queue's history may drop another.
func (q Queue) Wait(ctx context.Context, id string) (TaskInfo, error) {
	for polls := 1; ; polls++ {
		task, ended, err := q.poll(ctx, id)
		if ended {
			return task, err
		}
		if !pauseAfter(ctx, polls) {
			return task, ctx.Err()
		}
	}
}

// maxSweepPause keeps a sweep that an outage held up from putting off the next for long.
const maxSweepPause = 30 * time.Second

// WaitEach waits for several tasks together. It yields each distinct id once, in
// the order in which it sees the tasks end, with what [Queue.Wait] would return.
// The task's ID is set even after an error. Nothing is watched while the loop's
// body runs.
func (q Queue) WaitEach(ctx context.Context, ids ...string) iter.Seq2[TaskInfo, error] {
	return func(yield func(TaskInfo, error) bool) {
		left := distinct(ids)
		for chunk := range slices.Chunk(left, adapters.MaxPage) {
			if q.keep(ctx, chunk) != nil {
				break // each poll tries again, and reports what is wrong
			}
		}

		// A sweep polls every task, so that each is seen before the history drops
		// it. To spare the broker, sweeps take about a quarter of the time. Between
		// them, polling stops at the first task that has not ended.
		var nextSweep time.Time
		for polls := 1; len(left) > 0; polls++ {
			began := time.Now()
			sweep := !began.Before(nextSweep)
			var going bool
			if left, going = q.yieldEnded(ctx, left, sweep, yield); !going || len(left) == 0 {
				return
			}
			if sweep {
				nextSweep = time.Now().Add(min(3*time.Since(began), maxSweepPause))
			}
			pauseAfter(ctx, polls) // the next poll reports the end of the context
		}
	}
}

// yieldEnded polls tasks, and returns the ids of those that have not ended.
// Going is false once the caller has left its loop.
func (q Queue) yieldEnded(
	ctx context.Context, ids []string, sweep bool, yield func(TaskInfo, error) bool,
) (left []string, going bool) {
	for i, id := range ids {
		task, ended, err := q.poll(ctx, id)
		task.ID = id
		switch {
		case ended && !yield(task, err):
			return nil, false
		case ended:
		case !sweep:
			return ids[i:], true
		case err != nil: // the broker is down for the others too
			return append(left, ids[i:]...), true
		default:
			left = append(left, id)
		}
	}
	return left, true
}

// poll looks at a task once, and tells whether the wait for it has ended. If it
// has not, the error is nil or an outage.
func (q Queue) poll(ctx context.Context, id string) (task TaskInfo, ended bool, err error) {
	if ctx.Err() != nil {
		return task, true, ctx.Err()
	}
	found, err := q.find(ctx, id)
	task = newTaskInfo(found)
	switch {
	case err == nil && task.Status == StatusFinished:
		return task, true, nil
	case err == nil && task.Status == StatusFailed:
		return task, true, fmt.Errorf("%w: %s", ErrTaskFailed, task.Error)
	case err == nil && !found.Awaited:
		err = q.keep(ctx, []string{id})
	}
	return task, err != nil && !errors.Is(err, ErrUnreachable), err
}

// pauseAfter sleeps between two polls, and tells whether the context is still live.
func pauseAfter(ctx context.Context, polls int) bool {
	curve := backoff.Curve{First: 2 * time.Millisecond, Max: 250 * time.Millisecond, Factor: 1.5}
	return backoff.Sleep(ctx, curve.Delay(polls))
}

// keep stops a busy queue's history from dropping tasks between two polls.
func (q Queue) keep(ctx context.Context, ids []string) error {
	r, err := q.pusher.route(q.name)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	errs := adapters.Inspect(r.Driver).Change(ctx, adapters.Change{Action: adapters.Await}, ids)
	// A task that is not found is on its way from a spool, or the next poll will tell.
	return batch.First(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, ErrNotFound) }))
}

// distinct returns the ids in their order, without repeats.
func distinct(ids []string) []string {
	seen := make(map[string]bool, len(ids))
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		repeat := seen[id]
		seen[id] = true
		return repeat
	})
}
