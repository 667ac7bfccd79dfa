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
// ones on beanstalkd and SQS. It deletes nothing if it cannot look at one of them, or finds none.
func (m *Manager) Sweep(ctx context.Context, location string, olderThan time.Duration) (blobs.Swept, error) {
	store, err := m.Blobs(location)
	if err != nil {
		return blobs.Swept{}, err
	}
	queues, err := m.offloadingQueues(ctx)
	if err != nil {
		return blobs.Swept{}, fmt.Errorf("nothing was swept, since the queues cannot be listed: %w", err)
	}
	inUse, err := m.allBlobsInUse(ctx, queues)
	if err != nil {
		return blobs.Swept{}, fmt.Errorf("nothing was swept, since %w", err)
	}
	return blobs.Sweep(ctx, store, olderThan, inUse...)
}

// allBlobsInUse takes a missing queue to be unused only if its broker has another of them.
// Otherwise the process may be looking in the wrong place, as at a relative path from another directory.
func (m *Manager) allBlobsInUse(ctx context.Context, queues []string) (inUse []string, err error) {
	if len(queues) == 0 {
		return nil, errors.New("the broker has no queues, so it may not be the one whose tasks have these payloads")
	}
	found, missing := map[string]bool{}, map[string]error{} // by the broker's URL
	for _, name := range queues {
		config, err := m.config.Queue(name)
		if err != nil {
			return nil, err
		}
		names, err := m.blobsInUse(ctx, name, config)
		inUse = append(inUse, names...)
		if err == nil {
			found[config.URL] = true
			continue
		}
		missing[config.URL] = fmt.Errorf("queue %q may need some payloads: %w", name, err)
		if !errors.Is(err, adapters.ErrNotFound) {
			return nil, missing[config.URL]
		}
	}
	for url, err := range missing {
		if !found[url] {
			return nil, err
		}
	}
	return inUse, nil
}

// offloadingQueues returns the queues that have an "offload", wherever it points,
// since a store has many spellings. If no queue has one, it returns all.
func (m *Manager) offloadingQueues(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	all, err := m.Queues(ctx)
	if err != nil {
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
func (m *Manager) blobsInUse(ctx context.Context, name string, config QueueConfig) (names []string, err error) {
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
