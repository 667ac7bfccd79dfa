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
	"github.com/slmq/go-slmq/internal/decorator/spool"
)

const (
	offlineScheme = "offline"
	spoolScheme   = "sqlite"
)

func (m *Manager) addFallback(q *queue) error {
	url := q.config.Fallback
	switch {
	case url == "":
		return nil
	case scheme(url) != offlineScheme && scheme(url) != spoolScheme:
		return errors.New(`the fallback must be "offline:" or "sqlite:PATH"`)
	case url == q.config.URL:
		return errors.New("the fallback is the queue's own URL")
	case q.Driver.Capabilities().Ordered:
		return adapters.Unsupported("a fallback would break the order of a FIFO queue; remove it")
	}
	driver, err := m.driver(url, adapters.QueueSpec{Name: q.name, Lease: q.Lease})
	if err != nil {
		return fmt.Errorf("fallback: %w", err)
	}
	if driver.Capabilities().Inline {
		q.Offline = driver
		return nil
	}

	spooled := spool.Wrap(q.Driver, driver, m.options.Logger.With(zap.String("queue", q.name)))
	q.Driver, q.spool = spooled, driver
	m.forward(q, spooled)
	return nil
}

// Spool returns the spool of a queue, to be looked at, or nil if the queue has none.
func (m *Manager) Spool(name string) adapters.Inspector {
	q, err := m.queue(name)
	if err != nil || q.spool == nil {
		return nil
	}
	return adapters.Inspect(q.spool)
}

// SpooledQueues returns the queues that have used the common spool, if the configuration lists no queues.
func (m *Manager) SpooledQueues(ctx context.Context) ([]string, error) {
	url := m.config.Defaults.Fallback
	if len(m.config.Queues) > 0 || scheme(url) != spoolScheme {
		return nil, nil
	}
	names, err := m.catalog(ctx, url)
	if err != nil && !errors.Is(err, adapters.ErrNotFound) {
		return nil, fmt.Errorf("fallback: %w", err)
	}
	return names, nil
}

// forward empties a spool or an outbox into its queue, until the manager is closed.
func (m *Manager) forward(q *queue, from *spool.Driver) {
	if !m.options.Inspecting {
		q.Incoming, m.forwarders = append(q.Incoming, from.Unsent), append(m.forwarders, from.Forward(q.name))
	}
}

// resumeSpools opens every queue that may have tasks in a spool, so that they are
// forwarded without waiting for another push.
func (m *Manager) resumeSpools() error {
	if m.options.Inspecting {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	names, err := m.SpooledQueues(ctx)
	if err != nil {
		return err
	}
	names = slices.AppendSeq(names, maps.Keys(m.config.Queues))
	for _, name := range names {
		if config, _ := m.config.Queue(name); scheme(config.Fallback) == spoolScheme {
			if _, err := m.queue(name); err != nil {
				return err
			}
		}
	}
	return nil
}
