package slmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/worker"
)

// WorkerConfig is what a [Worker] is made of.
type WorkerConfig struct {
	// Pusher finds the queues, and serves the jobs that push.
	Pusher *Pusher
	Queues []string
	Jobs   []Handler

	Strategies []events.Strategy
	Grace      time.Duration // how long an interrupt waits for jobs; DefaultGrace by default
	Logger     *zap.Logger
}

// Worker runs the tasks of some queues, until a strategy or the application stops
// it. It runs once.
type Worker struct {
	worker *worker.Worker
}

// NewWorker checks the configuration and returns a worker that has not started.
func NewWorker(config WorkerConfig) (*Worker, error) {
	switch {
	case config.Pusher == nil || len(config.Queues) == 0:
		return nil, errors.New("a worker needs a pusher and at least one queue")
	case len(config.Jobs) == 0:
		return nil, errors.New("a worker needs at least one job")
	case config.Grace < 0:
		return nil, fmt.Errorf("the grace period %v is negative", config.Grace)
	}
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	inner := worker.Config{Strategies: config.Strategies, Grace: cmp.Or(config.Grace, DefaultGrace), Logger: config.Logger}
	for i, name := range config.Queues {
		if slices.Contains(config.Queues[:i], name) {
			continue
		}
		r, err := config.Pusher.route(name)
		if err != nil {
			return nil, err
		}
		queue, err := config.workedQueue(r)
		if err != nil {
			return nil, fmt.Errorf("queue %q: %w", name, err)
		}
		inner.Queues = append(inner.Queues, queue)
		if r.Store != nil {
			inner.Strategies = append(slices.Clip(inner.Strategies), r.recordPolicy(queue.Limits, config.Jobs))
		}
	}
	return &Worker{worker.New(inner)}, nil
}

// The bounds of a worker's settings.
const (
	maxSlots = 100_000
	minLease = 100 * time.Millisecond
	maxLease = 12 * time.Hour
)

func (config WorkerConfig) workedQueue(r *route) (queue worker.Queue, err error) {
	queue = worker.Queue{
		Name:        r.name,
		Driver:      r.Driver,
		Concurrency: cmp.Or(r.Concurrency, DefaultConcurrency),
		Prefetch:    r.Prefetch,
		Lease:       cmp.Or(r.Lease, DefaultLease),
		Profiles:    slices.Compact(slices.Sorted(slices.Values(r.Profiles))),
		Fair:        r.Fair,
		Strategies:  r.Strategies,
		Incoming:    r.Incoming,
		Keyring:     r.Keyring,
		WithRun:     config.Pusher.withRun(r),
	}
	switch {
	case r.can.Inline:
		return queue, adapters.Unsupported("an offline queue runs each job inside its push, so there is nothing to work; give it a broker's URL")
	case queue.Concurrency < 1 || queue.Concurrency > maxSlots || queue.Prefetch < 0 || queue.Prefetch > maxSlots:
		return queue, fmt.Errorf("concurrency must be from 1, and prefetch from 0, to %d", maxSlots)
	case queue.Lease < minLease || queue.Lease > maxLease:
		return queue, fmt.Errorf("the lease is %v; it must be from %v to %v", queue.Lease, minLease, maxLease)
	case r.Keyring != nil && !r.Keyring.HasKeys():
		return queue, fmt.Errorf(`%w: the queue's "encrypt" has no "keys" and no "kms" here`, encryption.ErrNoKey)
	case len(r.Profiles) > 0 && !r.can.Profiles:
		return queue, adapters.Unsupported("this broker has no profiles; use separate queues")
	case r.Fair && r.can.Ordered:
		return queue, adapters.Unsupported(`the keys of a FIFO queue cannot take turns; remove "fair", or use a standard queue`)
	case r.Fair && !r.can.Limits:
		return queue, adapters.Unsupported(`"fair" needs a store; set "store" on the queue`)
	}
	for _, profile := range r.Profiles {
		if err := checkProfile(profile); err != nil {
			return queue, err
		}
	}
	if shared, ok := r.Format.(adapters.Shared); ok {
		queue.SharedWith = shared.SharedWith()
	}
	if queue.Jobs, err = config.Pusher.bind(r, config.Jobs); err != nil {
		return queue, err
	}
	// A rate counts a start when the task is claimed, so tasks that then waited for a
	// slot could start together in any number.
	queue.HasRate = r.hasRate(config.Jobs)
	if queue.Prefetch > 0 && queue.HasRate {
		queue.Prefetch = 0
		config.Logger.Warn("prefetch is off, because the queue or one of the worker's jobs has a rate limit",
			zap.String("queue", r.name))
	}
	for name, s := range r.jobSettings(config.Jobs) {
		if s.batchWait != nil && *s.batchWait > 0 && r.ratesJob(s) {
			config.Logger.Warn("the job's batches do not wait to fill, because it or the queue has a rate limit",
				zap.String("queue", r.name), zap.String("job", name))
		}
	}
	queue.Limits, err = r.workerLimits(config.Jobs)
	return queue, err
}

// Run starts the worker and returns when it has ended. The end of the context
// acts as SIGTERM does: running jobs get the grace period, and the rest are
// handed back. Being stopped is no error.
func (w *Worker) Run(ctx context.Context) error {
	endless := context.WithoutCancel(ctx)
	defer context.AfterFunc(ctx, func() { _ = w.worker.Shutdown(endless, context.Cause(ctx).Error()) })() // Wait returns the error
	if err := w.Start(endless); err != nil {
		return err
	}
	return w.Wait()
}

// Start sets the worker going and returns. The context bounds only the start. A
// broker that is down is no error: the worker waits for it.
func (w *Worker) Start(ctx context.Context) error { return w.worker.Start(ctx) }

// Wait blocks until a started worker has ended, and returns what broke it, if
// anything did.
func (w *Worker) Wait() error { return w.worker.Wait() }

// Stop ends fetching, and returns at once. Running jobs may take as long as they need.
func (w *Worker) Stop(reason string) { w.worker.Stop(reason) }

// Shutdown stops the worker and waits for its end. Running jobs get the grace
// period, or less if the context's deadline demands; then they are cancelled and
// handed back.
func (w *Worker) Shutdown(ctx context.Context) error {
	return w.worker.Shutdown(ctx, "the application is stopping")
}
