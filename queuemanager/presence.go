package queuemanager

import (
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/store/presence"
)

// presence returns the strategy that shows a worker in the stores of its queues.
func (m *Manager) presence(names []string) events.Strategy {
	queues := map[string]presence.Queue{}
	for _, name := range names {
		// Making the worker reports a queue that does not open.
		if q, err := m.queue(name); err == nil && q.Store != nil {
			queues[name] = presence.Queue{Store: q.Store, Concurrency: q.Concurrency, Profiles: q.Profiles}
		}
	}
	return presence.Strategy(queues, m.options.Logger)
}
