package queuemanager

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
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
	store, ok := broker.(adapters.Store)
	if ok {
		entries = tasks.Open(store, adapters.QueueSpec{Name: table})
	}
	if entries == nil || !entries.HasTransactions() {
		return errors.New("the outbox must be the URL of a Postgres database, where the application's transactions are")
	}
	if own, _ := m.broker(q.config.URL); own == broker {
		return nil
	}

	outbox := spool.WrapOutbox(q.Driver, entries, store, table, m.options.Logger.With(zap.String("queue", q.name)))
	q.Driver = outbox
	q.InTx = func(tx adapters.Tx) adapters.Driver { return spool.Packing(entries.InTx(tx)) }
	q.router, _ = broker.(adapters.Router)
	q.route = adapters.Route{Queue: q.name, Table: table, Outbox: true}
	m.forward(q, outbox.Driver)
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

// Outboxes returns the names under which the outboxes of some queues can be inspected.
func (m *Manager) Outboxes(queues []string) (names []string) {
	for _, name := range queues {
		if _, ok := m.outboxConfig(spool.OutboxPrefix + name); ok {
			names = append(names, spool.OutboxPrefix+name)
		}
	}
	return names
}

// outboxConfig returns the settings of a queue that is another one's outbox.
func (m *Manager) outboxConfig(name string) (QueueConfig, bool) {
	owner, ok := strings.CutPrefix(name, spool.OutboxPrefix)
	config, err := m.config.Queue(owner)
	if !ok || err != nil || config.Outbox == "" || config.Outbox == config.URL {
		return QueueConfig{}, false
	}
	return QueueConfig{URL: config.Outbox, Name: name, Lease: config.Lease, History: config.History}, true
}

// openOutbox opens an outbox as a queue, to be looked at and mended.
func (m *Manager) openOutbox(name string, config QueueConfig) (*queue, error) {
	q := &queue{name: name, config: config}
	if err := m.connect(q); err != nil {
		return nil, misconfigured("queue %q: %w", name, err)
	}
	q.Driver = inspectOnly{q.Driver, adapters.Inspect(q.Driver)}
	m.queues[name] = q
	return q, nil
}

// inspectOnly takes no push and no worker.
type inspectOnly struct {
	adapters.Driver
	adapters.Inspector
}

var errIsOutbox = adapters.Unsupported("this is an outbox, which slmq fills and empties itself; use the queue that it belongs to")

func (inspectOnly) Check(context.Context) (adapters.Report, error) {
	return adapters.Report{}, errIsOutbox
}

func (inspectOnly) Send(_ context.Context, messages []adapters.Message) []error {
	return batch.Fail(len(messages), errIsOutbox)
}
