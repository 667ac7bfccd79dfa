package queuemanager

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/internal/text/yamlconf"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// ScheduleConfig is a [schedules.Schedule] as a file spells it.
type ScheduleConfig struct {
	Cron  string        `yaml:"cron"`
	Every time.Duration `yaml:"every,positive"`
	Zone  string        `yaml:"zone"`

	Overlap schedules.Overlap `yaml:"overlap"`

	Queue    string            `yaml:"queue"`
	Job      string            `yaml:"job"`
	Payload  Setting           `yaml:"payload"` // pushed as the same value in JSON
	Metadata map[string]string `yaml:"metadata"`
	Priority *int              `yaml:"priority"`
	Profile  string            `yaml:"profile"`
	Attempts int               `yaml:"attempts,positive"`
	RetryFor time.Duration     `yaml:"retry-for,positive"` // in place of Attempts
	Timeout  time.Duration     `yaml:"timeout,positive"`
	Key      string            `yaml:"key"`
	Group    string            `yaml:"group"`
}

func (s ScheduleConfig) task() (slmq.Task, error) {
	options, err := JobConfig{Attempts: s.Attempts, RetryFor: s.RetryFor, Timeout: s.Timeout, Priority: s.Priority, Profile: s.Profile}.options()
	if err != nil {
		return slmq.Task{}, err
	}
	if s.Key != "" {
		options = append(options, slmq.Key(s.Key))
	}
	if s.Group != "" {
		options = append(options, slmq.Group(s.Group))
	}
	for key, value := range s.Metadata {
		options = append(options, slmq.Metadata(key, value))
	}
	if s.Payload == "" {
		return slmq.NewTask(s.Job, nil, options...), nil
	}
	payload, err := yamlconf.ToJSON([]byte(s.Payload))
	return slmq.NewTask(s.Job, json.RawMessage(payload), options...), err
}

// Schedules returns the scheduler, which has the schedules of the configuration and of the options,
// and keeps more in the queues' stores. The workers that the manager makes push their ticks.
func (m *Manager) Schedules() (*schedules.Scheduler, error) { return m.scheduler() }

func (m *Manager) newScheduler() (*schedules.Scheduler, error) {
	all := slices.Clone(m.options.Schedules)
	for _, name := range slices.Sorted(maps.Keys(m.config.Schedules)) {
		s := m.config.Schedules[name]
		task, err := s.task()
		if err != nil {
			return nil, misconfigured("schedule %q: %w", name, err)
		}
		all = append(all, schedules.Schedule{
			Name: name, Cron: s.Cron, Every: s.Every, Zone: s.Zone, Queue: s.Queue, Task: task,
			Overlap: schedules.Overlap(parse.Key(string(s.Overlap))),
		})
	}
	scheduler, err := schedules.New(schedules.Config{
		Schedules: all, Queues: m, Stores: m.stores, Table: m.table, Pusher: m.pusher, Logger: m.options.Logger,
	})
	if err != nil {
		return nil, configError{err}
	}
	return scheduler, nil
}

// stores returns each store that a queue may have, without opening the queues.
func (m *Manager) stores() (stores []adapters.Store) {
	configs := []QueueConfig{m.config.common()}
	if len(m.config.Queues) > 0 {
		configs = nil
	}
	for _, name := range slices.Sorted(maps.Keys(m.config.Queues)) {
		config, _ := m.config.Queue(name) // it is listed
		configs = append(configs, config)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, config := range configs {
		broker, _ := m.broker(cmp.Or(config.Store, config.URL, DefaultURL)) // whoever uses the queue is told of a bad URL
		if store, ok := broker.(adapters.Store); ok && !slices.Contains(stores, store) {
			stores = append(stores, store)
		}
	}
	return stores
}

// table returns where a queue's store has its rows, or nil if the queue has no store or does not open.
func (m *Manager) table(name string) adapters.Table {
	q, err := m.queue(name)
	if err != nil || q.Store == nil {
		return nil
	}
	return q.Store.Table(q.inStore.Table, q.config.History.bounds())
}
