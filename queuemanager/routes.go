package queuemanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// A push from SQL sees no configuration, so the database has a route for each queue whose
// tasks do not belong in the table of its own name, or are encrypted.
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
			if err := m.recordRoute(ctx, q); err != nil { // the queue's own calls report what is wrong
				failures++
				wait = backoff.Reconnect(failures)
			} else if q.route.IsDefault() {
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

// recordRoute also moves the tasks that SQL has pushed while the route was missing.
func (m *Manager) recordRoute(ctx context.Context, q *queue) error {
	ctx, cancel := context.WithTimeout(ctx, routeTimeout)
	defer cancel()
	if err := q.router.SetRoute(ctx, q.route); err != nil || m.mayWork(q) {
		return err
	}
	moved, err := tasks.Reroute(ctx, q.router.Table(q.name, adapters.History{}), q.Driver)
	if moved > 0 {
		m.options.Logger.Info("moved tasks that SQL had pushed before the queue's route was recorded",
			zap.String("queue", q.name), zap.Int("tasks", moved))
	}
	return err
}

// mayWork tells whether the table of a queue's own name, in the database that has its route, may be one
// that workers take tasks from. Two URLs may lead to the same database.
func (m *Manager) mayWork(q *queue) bool {
	if _, inPostgres := q.Store.(adapters.Router); inPostgres && (q.inStore.Table == q.name || q.mirror != nil) {
		return true
	}
	for _, other := range m.config.Queues {
		if other.Name == q.name {
			return true
		}
	}
	return false
}

// resetRoutes removes the routes that a worker's queues no longer need.
func (m *Manager) resetRoutes(names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		if q := m.queues[name]; q != nil && q.route.IsDefault() {
			m.keepRoute(q)
		}
	}
}

// recordRoutes records the routes of all listed queues that it can.
func (m *Manager) recordRoutes(ctx context.Context) (errs error) {
	for _, name := range slices.Sorted(maps.Keys(m.config.Queues)) {
		q, err := m.queue(name)
		if err == nil && q.router != nil {
			err = m.recordRoute(ctx, q)
		}
		if err != nil {
			errs = errors.Join(errs, fmt.Errorf("queue %q: %w", name, err))
		}
	}
	return errs
}
