package slmq

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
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

func (l Limit) values() adapters.Limit {
	return adapters.Limit{Running: l.Running, Starts: l.Starts, Period: l.Period}
}

// rule returns nil for a nil limit.
func (l *Limit) rule() (*adapters.Rule, error) {
	if l == nil {
		return nil, nil
	}
	rule := &adapters.Rule{Limit: l.values(), PerKey: l.PerKey, Keys: map[string]adapters.Limit{}}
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

// limits gathers the limits of the queue and of the jobs that the handlers run. It
// returns nil if there are none.
func (r *route) limits(handlers []Handler) (*adapters.Limits, error) {
	jobs, aliases := map[string]*adapters.Rule{}, map[string]string{}
	for name, s := range r.jobSettings(handlers) {
		rule, err := s.limit.rule()
		if err != nil {
			return nil, err
		}
		if rule != nil {
			jobs[name] = rule
		}
		for _, alias := range s.aliases {
			aliases[alias] = name
		}
	}
	own, err := resolve(r.Options).limit.rule()
	if err != nil {
		return nil, err
	}
	return limits.New(r.name, own, jobs, aliases)
}

// workerLimits is limits for a worker, whose queue must be able to keep them.
func (r *route) workerLimits(handlers []Handler) (*adapters.Limits, error) {
	l, err := r.limits(handlers)
	switch {
	case l == nil || r.can.Limits:
		return l, err
	case r.can.Ordered:
		return nil, adapters.Unsupported("a task that a limit holds back would lose its place on an ordered queue; remove the limit, or use a standard queue")
	}
	return nil, adapters.Unsupported(`a limit needs a store; set "store" on the queue`)
}

// refuseLimited makes the jobs that have a limit fail, for a run inside the push:
// nothing can hold that back.
func (r *route) refuseLimited(jobs worker.Jobs, handlers []Handler) error {
	l, err := r.limits(handlers)
	for name, job := range jobs {
		if l.Cover(name) {
			job.Execute = func(context.Context, *worker.Run, []byte) error {
				return adapters.Unsupported("a task under a limit cannot run offline; use a broker, or remove the limit")
			}
		}
	}
	return err
}
