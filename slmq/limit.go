package slmq

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/limits"
	"github.com/slmq/go-slmq/internal/worker"
)

// Limit bounds a job or a queue across all workers. It is an [Option] for a
// definition or a queue, and needs a store. A task that is held back uses no
// attempt and no slot.
type Limit struct {
	// Running is how many tasks may run at once; zero is any number.
	Running int

	// Starts is how many tasks may start in any Period; zero is any number.
	Starts int
	Period time.Duration

	// PerKey counts the tasks of each [Key] apart.
	PerKey bool

	// Keys gives particular keys their own Running, Starts and Period, in place
	// of those above. Their tasks are counted apart even without PerKey.
	Keys map[string]Limit
}

func (l Limit) apply(s *settings) { s.limit = &l }

func (l Limit) values() limits.Limit {
	return limits.Limit{Running: l.Running, Starts: l.Starts, Period: l.Period}
}

// rule returns nil for a nil limit.
func (l *Limit) rule() (*limits.Rule, error) {
	if l == nil {
		return nil, nil
	}
	rule := &limits.Rule{Limit: l.values(), PerKey: l.PerKey, Keys: map[string]limits.Limit{}}
	for key, own := range l.Keys {
		if own.PerKey || len(own.Keys) > 0 {
			return nil, adapters.Unsupported("the limit of key %q cannot be divided by key again", key)
		}
		rule.Keys[key] = own.values()
	}
	return rule, nil
}

// jobSettings returns, by name, the settings of the jobs that the handlers run.
func (r *route) jobSettings(handlers []Handler) map[string]*settings {
	jobs := map[string]*settings{}
	for _, handler := range handlers {
		if handler.name != anyJob {
			jobs[handler.name] = resolve(handler.options, r.configured(handler.name, handler.aliases))
			continue
		}
		for name, options := range r.Jobs {
			if !claimed(handlers, name) {
				jobs[name] = resolve(options)
			}
		}
	}
	return jobs
}

// hasRate tells whether a rate applies to the queue, or to a job that the handlers run.
func (r *route) hasRate(handlers []Handler) bool {
	for _, s := range r.jobSettings(handlers) {
		if s.limit.hasRate() {
			return true
		}
	}
	return resolve(r.Options).limit.hasRate()
}

// hasRate is false for a nil limit.
func (l *Limit) hasRate() bool {
	if l == nil {
		return false
	}
	for _, own := range l.Keys {
		if own.Starts > 0 {
			return true
		}
	}
	return l.Starts > 0
}

// rules gathers the limits of the queue and of the jobs that the handlers run.
func (r *route) rules(handlers []Handler) (rules limits.Rules, err error) {
	rules.Jobs, rules.Aliases = map[string]limits.Rule{}, map[string]string{}
	for name, s := range r.jobSettings(handlers) {
		rule, err := s.limit.rule()
		if err != nil {
			return rules, err
		}
		if rule != nil {
			rules.Jobs[name] = *rule
		}
		for _, alias := range s.aliases {
			rules.Aliases[alias] = name
		}
	}
	rules.Queue, err = resolve(r.Options).limit.rule()
	return rules, err
}

// limited returns the driver that a worker with these handlers takes tasks from.
func (r *route) limited(handlers []Handler) (adapters.Driver, error) {
	rules, err := r.rules(handlers)
	if err != nil {
		return nil, err
	}
	return limits.Wrap(r.Driver, r.Store, r.name, rules)
}

// refuseLimited makes the jobs that have a limit fail, for a run inside the push:
// nothing can hold that back.
func (r *route) refuseLimited(jobs worker.Jobs, handlers []Handler) error {
	rules, err := r.rules(handlers)
	for name, job := range jobs {
		if rules.Cover(name) {
			job.Execute = func(context.Context, *worker.Run) error {
				return adapters.Unsupported("a task under a limit cannot run offline; use a broker, or remove the limit")
			}
		}
	}
	return err
}
