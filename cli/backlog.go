package cli

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/events"
)

// backlogBar is the strategy that shows how far a worker is through its queues.
func (c *console) backlogBar() events.Strategy {
	return events.NewStrategy("progress", func(bus *events.Bus) {
		var (
			runs atomic.Int64
			hide = func() {}
		)
		bus.JobProcessed.On(func(context.Context, *events.JobProcessed) { runs.Add(1) })
		bus.Bootstrap.On(func(ctx context.Context, e *events.Bootstrap) {
			worker := e.Worker
			hide = c.showProgress(ctx, func(ctx context.Context) (float64, string) {
				done := runs.Load()
				left, err := tasksLeft(ctx, worker, bus.Queues)
				if err != nil || done+left == 0 {
					return -1, humanize.Comma(done) + " run"
				}
				return float64(done) / float64(done+left), fmt.Sprintf("%s run, %s left", humanize.Comma(done), humanize.Comma(left))
			})
		})
		bus.Finish.OnPriority(math.MaxInt, func(context.Context, *events.Finish) { hide() })
	})
}

func tasksLeft(ctx context.Context, worker events.Worker, queues []string) (left int64, err error) {
	for _, queue := range queues {
		backlog, err := worker.Backlog(ctx, queue)
		if err != nil {
			return 0, err
		}
		left += backlog.Waiting + backlog.Running
	}
	return left, nil
}
