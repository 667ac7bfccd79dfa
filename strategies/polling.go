package strategies

import (
	"context"

	"golang.org/x/time/rate"

	"github.com/slmq/go-slmq/events"
)

// MaxPollingFrequency ("max-polling-frequency") lets the worker fetch from
// each queue at most that many times a second. It may be a fraction.
func MaxPollingFrequency(perSecond float64) events.Strategy {
	return events.NewStrategy("max-polling-frequency", func(bus *events.Bus) {
		limiters := map[string]*rate.Limiter{}
		for _, queue := range bus.Queues {
			limiters[queue] = rate.NewLimiter(rate.Limit(perSecond), 1)
		}
		bus.ProcessQueue.On(func(ctx context.Context, e *events.ProcessQueue) {
			if limiters[e.Queue].Wait(ctx) != nil {
				e.Max = 0
			}
		})
	})
}
