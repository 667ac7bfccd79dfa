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

// place is a broker, store, spool or outbox of the configuration.
type place struct {
	setting string
	broker  adapters.Broker
}

func (m *Manager) places() (places []place, err error) {
	configs, prefixes := []QueueConfig{m.config.common()}, []string{""}
	configs[0].URL = cmp.Or(configs[0].URL, DefaultURL)
	if len(m.config.Queues) > 0 {
		configs, prefixes = nil, nil
	}
	for _, name := range slices.Sorted(maps.Keys(m.config.Queues)) {
		config, _ := m.config.Queue(name) // it is listed
		configs, prefixes = append(configs, config), append(prefixes, fmt.Sprintf("queue %q, ", name))
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	for i, c := range configs {
		for _, s := range []struct{ key, url string }{{"url", c.URL}, {"store", c.Store}, {"fallback", c.Fallback}, {"outbox", c.Outbox}} {
			if s.url == "" || scheme(s.url) == offlineScheme {
				continue
			}
			broker, err := m.broker(s.url)
			if err != nil {
				return nil, misconfigured("%s%s: %w", prefixes[i], s.key, err)
			}
			places = append(places, place{prefixes[i] + s.key, broker})
		}
	}
	return places, nil
}

// Schemas returns the SQL that does what [Manager.Migrate] would to each Postgres schema of
// the configuration, but for recording where pushes from SQL go. It does not connect.
func (m *Manager) Schemas() (schemas []string, err error) {
	places, err := m.places()
	for _, p := range places {
		if printer, ok := p.broker.(adapters.SchemaPrinter); ok {
			if sql := printer.Schema(); !slices.Contains(schemas, sql) {
				schemas = append(schemas, sql)
			}
		}
	}
	return schemas, err
}

// Migrate brings the stored data of every broker, store, spool and outbox of the configuration
// up to date. A worker or a push does that by itself. It creates no SQLite file, but marks
// an empty Redis server as version 2, and creates a Postgres schema. A place that fails stops no other.
func (m *Manager) Migrate(ctx context.Context) (done []Migration, err error) {
	places, err := m.places()
	if err != nil {
		return nil, err
	}
	seen, failed := map[adapters.Broker]Migration{}, map[adapters.Broker]bool{}
	var errs error
	for _, p := range places {
		broker := p.broker
		migrator, ok := broker.(adapters.Migrator)
		if !ok || failed[broker] {
			continue
		}
		migration, ok := seen[broker]
		if !ok {
			migration.Migrated, err = migrator.Migrate(ctx)
			migration.Missing = errors.Is(err, adapters.ErrNotFound)
			if err != nil && !migration.Missing {
				failed[broker], errs = true, errors.Join(errs, fmt.Errorf("%s: %w", p.setting, err))
				continue
			}
		}
		migration.Location = p.setting
		seen[broker], done = migration, append(done, migration)
	}
	takesRoutes := func(p place) bool {
		_, ok := p.broker.(adapters.Router)
		return ok && !failed[p.broker]
	}
	if slices.ContainsFunc(places, takesRoutes) {
		errs = errors.Join(errs, m.recordRoutes(ctx))
	}
	if errs != nil {
		return done, errs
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
