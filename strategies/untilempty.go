package strategies

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/events"
)

// UntilEmpty ("until-empty") stops the worker when nothing that it could
// take is waiting, or running on any worker. Tasks that are delayed or backing
// off do not keep it; the closing report counts them. A batch that is not full runs
// as soon as its queue is empty.
func UntilEmpty() events.Strategy {
	return events.NewStrategy("until-empty", func(bus *events.Bus) {
		w := &emptiness{queues: bus.Queues}
		bus.Bootstrap.On(func(ctx context.Context, e *events.Bootstrap) { go w.watch(ctx, e.Worker) })
		bus.ProcessIdle.On(func(_ context.Context, e *events.ProcessIdle) { e.RunBatches = true })
		bus.JobProcessed.On(func(context.Context, *events.JobProcessed) { w.processed.Add(1) })
		bus.ProcessState.On(func(_ context.Context, e *events.ProcessState) {
			if left := w.left.Load(); left != nil {
				e.Lines = append(e.Lines, fmt.Sprintf("%d pending and %d failed tasks remain", left.Pending, left.Failed))
			}
		})
	})
}

type emptiness struct {
	queues    []string
	processed atomic.Int64
	left      atomic.Pointer[events.Backlog]
}

// watch asks the brokers only when no job has ended for a moment, and less and
// less often while that lasts.
func (w *emptiness) watch(ctx context.Context, worker events.Worker) {
	const shortest, longest = 5 * time.Millisecond, 500 * time.Millisecond
	for pause := shortest; ; {
		processed := w.processed.Load()
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if w.processed.Load() != processed {
			pause = shortest
			continue
		}
		pause = min(pause+pause/2, longest)

		// Queues are counted one by one, and a job in one may push to another that
		// has been counted already. A second round sees that.
		if _, empty := w.count(ctx, worker); !empty {
			continue
		}
		if left, empty := w.count(ctx, worker); empty && w.processed.Load() == processed {
			w.left.Store(&left)
			worker.Stop("nothing is left to take")
			return
		}
	}
}

func (w *emptiness) count(ctx context.Context, worker events.Worker) (left events.Backlog, empty bool) {
	for _, queue := range w.queues {
		backlog, err := worker.Backlog(ctx, queue)
		if err != nil || backlog.Waiting+backlog.Running > 0 {
			return left, false
		}
		left.Pending += backlog.Pending
		left.Failed += backlog.Failed
	}
	return left, true
}
