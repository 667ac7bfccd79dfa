package redis

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/slmq/go-slmq/adapters"
	v1 "github.com/slmq/go-slmq/adapters/redis/internal/v1"
	"github.com/slmq/go-slmq/internal/store/migrate"
)

// migration keeps a broker's calls from the server until that has the format of today.
type migration struct {
	broker  *broker
	options adapters.ConnectOptions
	runner  migrate.Runner
	checked atomic.Bool // the server was up to date
}

// await comes before each call, and asks the server only before the first. A nil migration never waits.
func (m *migration) await(ctx context.Context) error {
	if m == nil || m.checked.Load() {
		return nil
	}
	_, err := m.update(ctx, m.options.MustExist)
	return err
}

// catchUp follows a call that has met old data all the same, under a prefix: an old process
// has created a queue since the migration, or an old backup has been restored.
func (m *migration) catchUp(ctx context.Context, prefix string) error {
	if m.options.MustExist {
		return fmt.Errorf("%s: %w", m.broker.location, adapters.ErrOutdated)
	}
	if _, err := m.update(ctx, false); err != nil {
		return err
	}
	name, isQueue := m.broker.oldServer().QueueOf(prefix)
	if !isQueue { // a node of a Cluster has restarted empty, and an old process was the first to write to it
		return m.broker.oldServer().ShutOutOfStore(ctx)
	}
	return m.runner.Do(ctx, prefix, func(ctx context.Context) error { return m.migrateQueue(ctx, name) })
}

// Migrate implements [adapters.Migrator].
func (b *broker) Migrate(ctx context.Context) (bool, error) {
	m := b.migration
	migrated, err := m.update(ctx, false)
	if err != nil {
		return false, err
	}
	late, err := m.migrateLateQueues(ctx)
	return migrated || late, err
}

// update migrates the server if it needs that, unless it may only look.
func (m *migration) update(ctx context.Context, onlyLook bool) (migrated bool, err error) {
	stage, err := m.findStage(ctx, onlyLook)
	switch {
	case errors.Is(err, adapters.ErrUnreachable) && !errors.Is(err, adapters.ErrNotSent):
		return false, fmt.Errorf("%w: %w", adapters.ErrNotSent, err) // whatever became of the question
	case err != nil:
		return false, err
	case stage == v1.Done:
	case onlyLook:
		return false, fmt.Errorf("%s: %w", m.broker.location, adapters.ErrOutdated)
	default:
		if err := m.runner.Do(ctx, "", m.migrateAll); err != nil {
			return false, err
		}
	}
	m.checked.Store(true)
	return stage != v1.Done, nil
}

// findStage looks for old data if no process has yet, and notes what it has found unless it may only look.
func (m *migration) findStage(ctx context.Context, onlyLook bool) (v1.Stage, error) {
	old := m.broker.oldServer()
	stage, err := old.Stage(ctx)
	if err != nil || stage != v1.Unknown {
		return stage, err
	}
	queues, err := m.broker.catalogued(ctx)
	if err != nil {
		return stage, err
	}
	hasOldData, err := old.HasOldData(ctx, queues)
	if err == nil && !hasOldData && !onlyLook {
		hasOldData, err = old.StampEmptyShards(ctx)
	}
	found := v1.Done
	if hasOldData {
		found = v1.Copying
	}
	if err == nil && !onlyLook {
		err = old.Advance(ctx, v1.Unknown, found)
	}
	if err != nil {
		return stage, err
	}
	// Another process may have set the old data aside meanwhile.
	stage, err = old.Stage(ctx)
	if stage == v1.Unknown {
		stage = found
	}
	return stage, err
}

func (m *migration) migrateAll(ctx context.Context) error {
	old := m.broker.oldServer()
	stage, err := old.Stage(ctx)
	if err == nil && stage == v1.Copying {
		err = m.copyAll(ctx)
	}
	if err != nil || stage == v1.Done {
		return err
	}
	listed, err := old.Listed(ctx)
	for i := 0; i < len(listed) && err == nil; i++ {
		err = old.FinishQueue(ctx, listed[i])
	}
	if err == nil {
		_, err = m.migrateLateQueues(ctx) // also the tables that only the copy has written to
	}
	if err == nil {
		err = old.DeleteRecords(ctx)
	}
	if err != nil {
		return err
	}
	return old.Advance(ctx, v1.Copied, v1.Done)
}

func (m *migration) copyAll(ctx context.Context) error {
	old, to := m.broker.oldServer(), m.broker.newTarget()
	defer to.close()
	catalog, err := m.broker.catalogued(ctx)
	if err != nil {
		return err
	}
	queues, err := old.ShutOut(ctx, catalog)
	if err == nil {
		err = migrate.Copy(ctx, migrate.Config{Source: &v1.Source{Server: old, Warn: m.options.Warn}, Target: to, Queues: queues, Options: m.options})
	}
	if err == nil {
		return old.Advance(ctx, v1.Copying, v1.Copied)
	}
	// The copy fails once another process has finished it.
	if stage, _ := old.Stage(ctx); stage == v1.Copied || stage == v1.Done {
		return nil
	}
	return err
}

// migrateLateQueues sees to the queues that the copy of the whole server has not.
func (m *migration) migrateLateQueues(ctx context.Context) (migrated bool, err error) {
	queues, err := m.broker.catalogued(ctx)
	for i := 0; i < len(queues) && err == nil; i++ {
		var outdated bool
		outdated, err = m.broker.oldServer().IsOutdated(ctx, queues[i])
		if outdated {
			migrated, err = true, m.migrateQueue(ctx, queues[i])
		}
	}
	return migrated, err
}

func (m *migration) migrateQueue(ctx context.Context, name string) error {
	old, to := m.broker.oldServer(), m.broker.newTarget()
	defer to.close()
	queue, outdated, err := old.ShutOutOf(ctx, name)
	if err != nil || !outdated {
		return err
	}
	if err := migrate.CopyQueue(ctx, &v1.Source{Server: old, Warn: m.options.Warn}, to, queue); err != nil {
		if outdated, failure := old.IsOutdated(ctx, name); outdated || failure != nil {
			return err
		}
	}
	return old.FinishQueue(ctx, name)
}
