package slmq

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/worker"
)

// bind prepares jobs to run the tasks of one queue.
func (p *Pusher) bind(r *route, handlers []Handler) (worker.Jobs, error) {
	jobs := worker.Jobs{}
	for _, handler := range handlers {
		s := resolve(r.Options, handler.options, r.configured(handler.name, handler.aliases))
		names, err := handler.names(s)
		if err != nil {
			return nil, fmt.Errorf("job %.200q: %w", handler.name, err)
		}
		job := p.bindJob(r, handler, s)
		for _, name := range names {
			if jobs[name] != nil {
				return nil, fmt.Errorf("two jobs have the name %q", name)
			}
			jobs[name] = job
		}
		if handler.name != anyJob {
			continue
		}
		// A job that takes any name still obeys what is configured for each.
		for name, options := range r.Jobs {
			if !claimed(handlers, name) {
				jobs[name] = p.bindJob(r, handler, resolve(r.Options, options))
			}
		}
	}
	return jobs, nil
}

// configured returns the options that the configuration gives a job under any of
// its names. Those under its own name win.
func (r *route) configured(name string, aliases []string) []Option {
	options := r.Jobs[name]
	for _, alias := range aliases {
		if under := r.Jobs[alias]; len(under) > 0 {
			options = slices.Concat(under, options)
		}
	}
	return options
}

// names checks a job's options, and returns the names that it answers to.
func (h Handler) names(s *settings) ([]string, error) {
	if h.name == anyJob {
		return []string{""}, s.err
	}
	if s.hasBatch() && h.batch == nil {
		s.check(errNoBatchJob)
	}
	return append(s.aliases, h.name), cmp.Or(checkName("job name", h.name), s.err)
}

func claimed(handlers []Handler, name string) bool {
	for _, handler := range handlers {
		for _, own := range append(handler.Aliases(), handler.name) {
			if own == name {
				return true
			}
		}
	}
	return false
}

func (p *Pusher) bindJob(r *route, handler Handler, s *settings) *worker.Job {
	job := &worker.Job{Attempts: cmp.Or(s.attempts, defaultAttempts), RetryFor: s.retryFor, Timeout: s.timeout, Backoff: s.backoffFunc}
	if job.Backoff == nil {
		job.Backoff = worker.Backoff(cmp.Or(s.backoff, worker.FirstBackoff))
	}
	job.Pool = handler.pool
	withRun := p.withRun(r)
	job.Execute = func(ctx context.Context, run *worker.Run, payload []byte) error {
		return handler.execute(withRun(ctx, run, job), payload, r.codec)
	}
	if handler.batch != nil {
		job.Batch = p.bindBatch(r, job, handler.batch, s)
	}
	return job
}

// withRun returns the function that gives a context its run, for [Current].
func (p *Pusher) withRun(r *route) func(context.Context, *worker.Run, *worker.Job) context.Context {
	return func(ctx context.Context, run *worker.Run, job *worker.Job) context.Context {
		if current := Current(ctx); current != nil && current.run == run {
			return ctx
		}
		return context.WithValue(ctx, runKey{}, &Run{run: run, job: job, pusher: p, route: r})
	}
}

// Offline returns the function with which offline queues run the given jobs: see
// [adapters.ConnectOptions]. A queuemanager.Manager calls it.
func (p *Pusher) Offline(handlers []Handler) func(ctx context.Context, queue string, m adapters.Message) error {
	return worker.Inline{Logger: p.config.Logger, Jobs: func(queue string) (worker.Jobs, error) {
		r, err := p.route(queue)
		if err != nil {
			return nil, err
		}
		jobs, err := p.bind(r, handlers)
		if err != nil {
			return nil, err
		}
		return jobs, r.refuseLimited(jobs, handlers)
	}}.Run
}
