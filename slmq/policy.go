package slmq

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// Limits returns those that the backend's options give a queue of this name and its jobs, or nil.
// A worker adds the limits of its jobs' definitions.
func (b *Backend) Limits(queue string) (*adapters.Limits, error) {
	return (&route{Backend: b, name: queue}).limits([]Handler{HandleAny(nil)})
}

// A try at recording a policy may delay a worker's stop by its timeout.
const policyTimeout, policyRetry = time.Second, 2 * time.Second

// recordPolicy returns the strategy that records a worker's limits in the queue's store, for those who
// inspect the queue. It tries until that succeeds, and does not hold up the worker's start.
func (r *route) recordPolicy(l *adapters.Limits, handlers []Handler) events.Strategy {
	runsAll := slices.ContainsFunc(handlers, func(h Handler) bool { return h.name == anyJob })
	runs := func(job string) bool { return runsAll || claimed(handlers, job) }
	record := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), policyTimeout)
		defer cancel()
		return limits.NewPolicy(l, r.Fair).Record(ctx, r.Store, r.name, runs)
	}
	return events.NewStrategy("policy", func(bus *events.Bus) {
		var recording sync.WaitGroup
		bus.Bootstrap.On(func(ctx context.Context, _ *events.Bootstrap) {
			recording.Go(func() {
				for record(ctx) != nil && backoff.Sleep(ctx, policyRetry) { // the worker's own loop tells of an outage
				}
			})
		})
		bus.Finish.On(func(context.Context, *events.Finish) { recording.Wait() })
	})
}
