package queuemanager

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/internal/text/yamlconf"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// ScheduleConfig is a [schedules.Schedule] as a file spells it.
type ScheduleConfig struct {
	Cron  string        `yaml:"cron"`
	Every time.Duration `yaml:"every,positive"`
	Zone  string        `yaml:"zone"`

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
}

func (s ScheduleConfig) task() (slmq.Task, error) {
	options, err := JobConfig{Attempts: s.Attempts, RetryFor: s.RetryFor, Timeout: s.Timeout, Priority: s.Priority, Profile: s.Profile}.options()
	if err != nil {
		return slmq.Task{}, err
	}
	if s.Key != "" {
		options = append(options, slmq.Key(s.Key))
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

// Schedules returns the schedules of the configuration and of the options. Every
// worker that the manager makes runs them.
func (m *Manager) Schedules() (*schedules.Scheduler, error) {
	all := slices.Clone(m.options.Schedules)
	for _, name := range slices.Sorted(maps.Keys(m.config.Schedules)) {
		s := m.config.Schedules[name]
		task, err := s.task()
		if err != nil {
			return nil, misconfigured("schedule %q: %w", name, err)
		}
		all = append(all, schedules.Schedule{Name: name, Cron: s.Cron, Every: s.Every, Zone: s.Zone, Queue: s.Queue, Task: task})
	}
	scheduler, err := schedules.New(all, m, m.pusher, m.options.Logger)
	if err != nil {
		return nil, configError{err}
	}
	return scheduler, nil
}
