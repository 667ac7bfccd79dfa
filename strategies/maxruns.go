package strategies

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/slmq/go-slmq/events"
)

// MaxRuns ("max-runs") stops the worker after exactly n runs, however many
// jobs run at once.
func MaxRuns(n int) events.Strategy {
	return events.NewStrategy("max-runs", func(bus *events.Bus) {
		var started atomic.Int64
		left := func() int { return max(n-int(started.Load()), 0) }
		reason := fmt.Sprintf("reached the maximum of %d runs", n)

		bus.ProcessQueue.On(func(_ context.Context, e *events.ProcessQueue) {
			if e.Max = min(e.Max, left()); left() == 0 {
				e.Stop(reason)
			}
		})
		// Fetches that overlap can bring in more than is left. The surplus goes back
		// before any other listener hears of it.
		bus.ProcessJob.OnPriority(math.MaxInt, func(_ context.Context, e *events.ProcessJob) {
			run := int(started.Add(1))
			if e.HandBack = run > n; run >= n {
				e.Stop(reason)
			}
		})
		bus.ProcessState.On(func(_ context.Context, e *events.ProcessState) {
			e.Lines = append(e.Lines, fmt.Sprintf("%d of at most %d runs", n-left(), n))
		})
	})
}
