package queuemanager

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/decorator/spool"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// addOutbox has pushes in transactions go through the queue's "outbox", unless that is its own broker.
func (m *Manager) addOutbox(q *queue) error {
	if q.config.Outbox == "" {
		return nil
	}
	broker, err := m.broker(q.config.Outbox)
	if err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	table := spool.OutboxPrefix + q.name
	var entries *tasks.Driver
	if store, ok := broker.(adapters.Store); ok {
		entries = tasks.Open(store, adapters.QueueSpec{Name: table})
	}
	if entries == nil || !entries.HasTransactions() {
		return errors.New("the outbox must be the URL of a Postgres database, where the application's transactions are")
	}
	if own, _ := m.broker(q.config.URL); own == broker {
		return nil
	}

	outbox := spool.WrapOutbox(q.Driver, entries, m.options.Logger.With(zap.String("queue", q.name)))
	q.Driver = outbox
	q.InTx = func(tx adapters.Tx) adapters.Driver { return spool.Packing(entries.InTx(tx)) }
	q.router, _ = broker.(adapters.Router)
	q.route = adapters.Route{Queue: q.name, Table: table, Outbox: true}
	if m.options.Inspecting {
		return nil
	}
	forwarder, err := outbox.Forward(q.name)
	if err != nil {
		return fmt.Errorf("outbox: %w", err)
	}
	m.forwarders = append(m.forwarders, forwarder)
	return nil
}

// resumeOutboxes opens the listed queues that have an outbox, so that what SQL pushes to them is forwarded.
func (m *Manager) resumeOutboxes() error {
	for _, name := range slices.Sorted(maps.Keys(m.config.Queues)) {
		if config, _ := m.config.Queue(name); config.Outbox != "" && !m.options.Inspecting {
			if _, err := m.queue(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// configOf is [Config.Queue], and also lets a program that inspects name a queue's outbox as a queue.
func (m *Manager) configOf(name string) (QueueConfig, error) {
	if owner, ok := strings.CutPrefix(name, spool.OutboxPrefix); ok && m.options.Inspecting {
		if config, err := m.config.Queue(owner); err == nil && config.Outbox != "" {
			return QueueConfig{URL: config.Outbox, Name: name, Lease: config.Lease, History: config.History}, nil
		}
	}
	return m.config.Queue(name)
}
