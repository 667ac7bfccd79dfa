package strategies

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/events"
)

// Report ("report") opens the closing report with a count of the outcomes.
func Report() events.Strategy {
	return events.NewStrategy("report", func(bus *events.Bus) {
		var (
			start                           time.Time
			done, retried, buried, released atomic.Int64
		)
		bus.Bootstrap.On(func(context.Context, *events.Bootstrap) { start = time.Now() })
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			switch {
			case e.Status == events.JobStatusSuccess:
				done.Add(1)
			case e.Status == events.JobStatusFailure:
				buried.Add(1)
			case e.Released:
				released.Add(1)
			default:
				retried.Add(1)
			}
		})
		bus.ProcessState.OnPriority(math.MaxInt, func(_ context.Context, e *events.ProcessState) {
			e.Lines = append(e.Lines, fmt.Sprintf("%d succeeded, %d retried, %d buried and %d handed back in %v",
				done.Load(), retried.Load(), buried.Load(), released.Load(), time.Since(start).Round(time.Millisecond)))
		})
	})
}
