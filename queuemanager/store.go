package queuemanager

import (
	"cmp"
	"fmt"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/decorator/donelog"
	"github.com/slmq/go-slmq/internal/decorator/offload"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// addStore gives the broker's driver what the queue has of a store, offloading and a done log.
func (m *Manager) addStore(q *queue) error {
	withOffload, err := m.offloading(q)
	if err != nil {
		return err
	}
	store, isBroker, err := m.storeOf(q)
	if err != nil {
		return err
	}
	can, doneLog := q.Driver.Capabilities(), m.options.DoneLog
	if can.Records {
		doneLog = nil
	}
	sibling := func(name string) (tasks.Sibling, error) { return m.sibling(q, name) }

	switch q.Store = store; {
	case store == nil:
		if q.Driver = withOffload(q.Driver); doneLog != nil {
			q.Driver = donelog.Wrap(q.Driver, doneLog, q.name)
		}
	case isBroker:
		q.inStore = tasks.Sibling{Table: q.config.Name, Capabilities: can}
		rows := tasks.New(tasks.Config{Store: store, Queue: q.name, Table: q.config.Name, History: q.config.History.bounds(), Sibling: sibling})
		q.Driver = withOffload(rows)
		if rows.HasTransactions() {
			q.InTx = func(tx adapters.Tx) adapters.Driver { return withOffload(rows.InTx(tx)) }
		}
	default:
		q.inStore = tasks.Sibling{Capabilities: can}
		q.inStore.Table, q.inStore.Forwarded = mirror.TableOf(q.name, can, q.Format)
		mirrored := mirror.New(mirror.Config{
			Broker: q.Driver, Format: q.Format, Store: store, Queue: q.name, History: q.config.History.bounds(), Sibling: sibling,
			Logger: m.options.Logger.With(zap.String("queue", q.name)), Offload: withOffload, DoneLog: doneLog,
		})
		if !m.options.Inspecting {
			mirrored.StartForwarding()
		}
		q.Driver, q.mirror, m.forwarders = mirrored, mirrored, append(m.forwarders, mirrored)
	}
	q.router, _ = store.(adapters.Router)
	q.route = adapters.Route{Queue: q.name, Table: q.inStore.Table}
	return nil
}

// resumeSharedQueues opens the queues that have a store and another format, so that this process
// forwards their rows: such a queue may have no worker but another framework's.
func (m *Manager) resumeSharedQueues() {
	for name := range m.config.Queues {
		config, _ := m.config.Queue(name)
		if config.Store != "" && config.Format != "" {
			_, _ = m.queue(name) // whoever uses the queue is told what is wrong with it
		}
	}
}

// offloading returns what wraps a driver of the queue in its "offload", if it has one.
func (m *Manager) offloading(q *queue) (func(adapters.Driver) adapters.Driver, error) {
	if q.config.Offload == "" {
		return func(d adapters.Driver) adapters.Driver { return d }, nil
	}
	store, err := m.blobs(q.config.Offload)
	if err != nil {
		return nil, fmt.Errorf("offload: %w", err)
	}
	return func(d adapters.Driver) adapters.Driver { return offload.Wrap(d, store, q.config.URL+" "+q.config.Name) }, nil
}

// storeOf returns the queue's store, or nil, and tells whether that is its broker too.
func (m *Manager) storeOf(q *queue) (store adapters.Store, isBroker bool, err error) {
	url := cmp.Or(q.config.Store, q.config.URL)
	broker, err := m.broker(url)
	if err != nil {
		return nil, false, fmt.Errorf("store: %w", err)
	}
	store, ok := broker.(adapters.Store)
	switch {
	case ok:
		own, err := m.broker(q.config.URL)
		return store, own == broker, err
	case q.config.Store != "":
		return nil, false, adapters.Unsupported("%s cannot be a store; SQLite, Postgres and Redis can", scheme(url))
	case m.config.Queues[q.name].History != (HistoryConfig{}) && !q.Driver.Capabilities().Records:
		return nil, false, adapters.Unsupported(`this broker keeps no finished tasks; set "store", or remove "history"`)
	}
	return nil, false, nil
}

// Table returns the table in a queue's store from which its workers claim, or nil if it has no store.
// It also tells whether that has all of the queue's tasks, as it does if the store is the queue's broker.
func (m *Manager) Table(queue string) (table adapters.Table, hasAll bool, err error) {
	q, err := m.queue(queue)
	switch {
	case err != nil || q.Store == nil:
		return nil, false, err
	case q.mirror != nil:
		return q.Store.Table(q.name, adapters.History{}), false, nil
	}
	return q.Store.Table(q.inStore.Table, adapters.History{}), true, nil
}

// sibling returns where another queue of a tree has its rows.
func (m *Manager) sibling(q *queue, name string) (tasks.Sibling, error) {
	other, err := m.queue(name)
	if err != nil {
		return tasks.Sibling{}, err
	}
	if other.Store != q.Store {
		return tasks.Sibling{}, adapters.Unsupported(`queues %q and %q share a tree, so they need the same "store"`, q.name, name)
	}
	return other.inStore, nil
}

// tableIn returns the table that has a queue's rows in the store at a URL. A queue that this
// configuration does not put there is taken to have a table of its own name.
func (m *Manager) tableIn(url, name string) (string, error) {
	if _, listed := m.config.Queues[name]; !listed && len(m.config.Queues) > 0 {
		return name, nil
	}
	q, err := m.queue(name)
	if err != nil {
		return "", err
	}
	m.mu.Lock()
	store, _ := m.brokers[url].(adapters.Store)
	m.mu.Unlock()
	if q.Store == nil || q.Store != store {
		return name, nil
	}
	return q.inStore.Table, nil
}
