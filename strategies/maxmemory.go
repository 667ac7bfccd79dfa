package strategies

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/events"
)

// MaxMemory ("max-memory") stops the worker once the process uses more than
// that many bytes. It looks before each fetch and four times a second. On Linux
// it measures the resident set; elsewhere, what the Go runtime holds.
func MaxMemory(limit uint64) events.Strategy {
	return events.NewStrategy("max-memory", func(bus *events.Bus) {
		var looked atomic.Int64
		look := func(worker events.Worker) {
			// A busy worker fetches thousands of times a second.
			if now := time.Now().UnixMilli(); looked.Swap(now) == now {
				return
			}
			if used, err := memoryInUse(); err == nil && used > limit {
				worker.Stop(fmt.Sprintf("memory use of %s is over the limit of %s", humanize.IBytes(used), humanize.IBytes(limit)))
			}
		}

		bus.Bootstrap.On(func(ctx context.Context, e *events.Bootstrap) {
			if _, err := memoryInUse(); err != nil {
				e.Fail(fmt.Errorf("max-memory: %w", err))
				return
			}
			go every(ctx, 250*time.Millisecond, func() { look(e.Worker) })
		})
		bus.ProcessQueue.On(func(_ context.Context, e *events.ProcessQueue) { look(e.Worker) })
		bus.ProcessState.On(func(_ context.Context, e *events.ProcessState) {
			if used, err := memoryInUse(); err == nil {
				e.Lines = append(e.Lines, fmt.Sprintf("%s of at most %s in use", humanize.IBytes(used), humanize.IBytes(limit)))
			}
		})
	})
}
