package queuemanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// Migration is what [Manager.Migrate] did at one place.
type Migration struct {
	Location string // the setting and the queue that name it
	Migrated bool   // or else it was up to date
	Missing  bool   // there is no such file
}

// Migrate brings the stored data of every broker, store and spool of the configuration
// up to date. A worker or a push does that by itself. It creates no SQLite file, but marks
// an empty Redis server as version 2.
func (m *Manager) Migrate(ctx context.Context) (done []Migration, err error) {
	type place struct{ setting, url string }
	var places []place
	add := func(prefix string, c QueueConfig) {
		places = append(places, place{prefix + "url", c.URL}, place{prefix + "store", c.Store}, place{prefix + "fallback", c.Fallback})
	}
	if common := m.config.common(); len(m.config.Queues) == 0 {
		common.URL = cmp.Or(common.URL, DefaultURL)
		add("", common)
	}
	for _, name := range slices.Sorted(maps.Keys(m.config.Queues)) {
		config, err := m.config.Queue(name)
		if err != nil {
			return nil, err
		}
		add(fmt.Sprintf("queue %q, ", name), config)
	}

	seen := map[adapters.Broker]Migration{}
	for _, p := range places {
		if p.url == "" || scheme(p.url) == offlineScheme {
			continue
		}
		m.mu.Lock()
		broker, err := m.broker(p.url)
		m.mu.Unlock()
		if err != nil {
			return done, misconfigured("%s: %w", p.setting, err)
		}
		migrator, ok := broker.(adapters.Migrator)
		if !ok {
			continue
		}
		migration, ok := seen[broker]
		if !ok {
			migration.Migrated, err = migrator.Migrate(ctx)
			migration.Missing = errors.Is(err, adapters.ErrNotFound)
			if err != nil && !migration.Missing {
				return done, fmt.Errorf("%s: %w", p.setting, err)
			}
		}
		migration.Location = p.setting
		seen[broker], done = migration, append(done, migration)
	}
	return done, m.deleteLeftovers(ctx)
}

// deleteLeftovers deletes the buried messages whose tasks the migration has made rows of a store.
func (m *Manager) deleteLeftovers(ctx context.Context) error {
	if len(m.config.Queues) == 0 && m.config.common().Store == "" {
		return nil
	}
	names, err := m.Queues(ctx)
	if err != nil && !errors.Is(err, adapters.ErrNotFound) && !errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("the data is up to date, but the queues cannot be listed: %w", err)
	}
	for _, name := range names {
		if config, _ := m.config.Queue(name); config.Store == "" {
			continue
		}
		q, err := m.queue(name)
		if err == nil && q.mirror != nil {
			err = q.mirror.DeleteLeftovers(ctx)
		}
		if err != nil {
			return fmt.Errorf("the data is up to date, but queue %q may count some failed tasks twice: %w", name, err)
		}
	}
	return nil
}
