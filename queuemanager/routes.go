package queuemanager

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// A push from SQL sees no configuration, so the database has a route for each queue whose
// tasks do not belong in the table of its own name.
const (
	routeTimeout = 15 * time.Second

	// routeInterval is how soon a route is mended after a process with another configuration has changed it.
	routeInterval = time.Minute
)

// keepRoute records a queue's route now and then, until the manager is closed. The caller holds the lock.
func (m *Manager) keepRoute(q *queue) {
	if q.router == nil || m.options.Inspecting {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	keeper := routeKeeper{cancel, make(chan struct{})}
	m.forwarders = append(m.forwarders, keeper)
	go func() {
		defer close(keeper.done)
		for failures := 0; ; {
			wait := routeInterval
			if err := q.recordRoute(ctx); err != nil { // the queue's own calls report what is wrong
				failures++
				wait = backoff.Reconnect(failures)
			} else if q.route.Table == q.name {
				return
			}
			if !backoff.Sleep(ctx, wait) {
				return
			}
		}
	}()
}

type routeKeeper struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (k routeKeeper) Close() error {
	k.cancel()
	<-k.done
	return nil
}

func (q *queue) recordRoute(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	return q.router.SetRoutes(ctx, []adapters.Route{q.route})
}

// resetRoutes removes the routes that a worker's queues no longer need.
func (m *Manager) resetRoutes(names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		if q := m.queues[name]; q != nil && q.route.Table == q.name {
			m.keepRoute(q)
		}
	}
}

// recordRoutes records the routes of all listed queues.
func (m *Manager) recordRoutes(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(m.config.Queues)) {
		q, err := m.queue(name)
		if err == nil && q.router != nil {
			err = q.recordRoute(ctx)
		}
		if err != nil {
			return fmt.Errorf("queue %q: %w", name, err)
		}
	}
	return nil
}
