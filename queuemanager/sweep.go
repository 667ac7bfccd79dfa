package queuemanager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/decorator/offload"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// catalogTimeout bounds the question of which queues a broker has.
const catalogTimeout = 15 * time.Second

// Sweep is [blobs.Sweep] on the store at a location, and spares the payloads of the
// tasks that the manager's queues can list: all on SQLite, Postgres and Redis, and the buried
// ones on beanstalkd and SQS. It deletes nothing if it cannot look at one of them.
func (m *Manager) Sweep(ctx context.Context, location string, olderThan time.Duration) (blobs.Swept, error) {
	store, err := m.Blobs(location)
	if err != nil {
		return blobs.Swept{}, err
	}
	queues, err := m.offloadingQueues(ctx)
	if err != nil {
		return blobs.Swept{}, fmt.Errorf("nothing was swept, since the queues cannot be listed: %w", err)
	}
	var inUse []string
	for _, name := range queues {
		names, err := m.blobsInUse(ctx, name)
		if err != nil && !errors.Is(err, adapters.ErrNotFound) {
			return blobs.Swept{}, fmt.Errorf("nothing was swept, since queue %q may need some payloads: %w", name, err)
		}
		inUse = append(inUse, names...)
	}
	return blobs.Sweep(ctx, store, olderThan, inUse...)
}

// offloadingQueues returns the queues that have an "offload", wherever it points,
// since a store has many spellings. If no queue has one, it returns all.
func (m *Manager) offloadingQueues(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	all, err := m.Queues(ctx)
	switch {
	case errors.Is(err, adapters.ErrNotFound), errors.Is(err, errors.ErrUnsupported):
		m.options.Logger.Warn("no queue is known, so the sweep goes by age alone: " + err.Error())
		return nil, nil
	case err != nil:
		return nil, err
	}
	offloading := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		config, err := m.config.Queue(name)
		return err == nil && config.Offload == ""
	})
	if len(offloading) == 0 {
		return all, nil
	}
	return offloading, nil
}

// blobsInUse asks the broker's own driver, whose messages hold the references, and the
// store, which has the tasks that a limit holds back.
func (m *Manager) blobsInUse(ctx context.Context, name string) ([]string, error) {
	config, err := m.config.Queue(name)
	if err != nil {
		return nil, err
	}
	q := &queue{name: name, config: config}
	q.Lease = config.Lease
	if q.Format, err = m.format(q); err != nil {
		return nil, err
	}
	m.mu.Lock()
	err = m.connect(q)
	var store adapters.Store
	var isBroker bool
	if err == nil {
		store, isBroker, err = m.storeOf(q)
	}
	m.mu.Unlock()
	if err != nil {
		return nil, err
	}
	inBroker, err := offload.InUse(ctx, q.Driver)
	if store == nil || isBroker || err != nil && !errors.Is(err, adapters.ErrNotFound) {
		return inBroker, err
	}
	held, err := offload.InUse(ctx, tasks.Open(store, adapters.QueueSpec{Name: name}))
	return append(inBroker, held...), err
}
