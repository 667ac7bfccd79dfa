package strategies

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/events"
)

// Lifetime ("max-time") stops the worker once it has run for d.
func Lifetime(d time.Duration) events.Strategy {
	return events.NewStrategy("max-time", func(bus *events.Bus) {
		bus.Bootstrap.On(func(ctx context.Context, e *events.Bootstrap) {
			timer := time.AfterFunc(d, func() { e.Stop(fmt.Sprintf("reached the maximum time of %v", d)) })
			context.AfterFunc(ctx, func() { timer.Stop() })
		})
	})
}
