package slmqfx

import (
	"context"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// Worker works the queues for as long as the application runs. All such options
// add up to one *slmq.Worker.
//
// When fx stops, running jobs get the grace period, or as much of it as the stop
// timeout leaves; fx's default of 15 seconds leaves 10. When a strategy stops the
// worker, the application shuts down too, so that a supervisor can restart it.
func Worker(queues ...string) fx.Option {
	return fx.Options(contribute(workedQueues(queues)), fx.Invoke(func(*slmq.Worker) {}))
}

type workedQueues []string

type workerParams struct {
	fx.In
	Lifecycle  fx.Lifecycle
	Shutdowner fx.Shutdowner
	Manager    *queuemanager.Manager
	Jobs       *jobmanager.Manager
	Queues     []workedQueues `group:"slmq"`
}

func newWorker(p workerParams) (*slmq.Worker, error) {
	handlers, err := p.Jobs.Build()
	if err != nil {
		return nil, err
	}
	var queues []string
	for _, some := range p.Queues {
		queues = append(queues, some...)
	}
	worker, err := p.Manager.Worker(handlers, queues...)
	if err != nil {
		return nil, err
	}

	var stopping atomic.Bool
	p.Lifecycle.Append(fx.Hook{
		OnStart: func(ctx context.Context) error {
			if err := worker.Start(ctx); err != nil {
				return err
			}
			go func() {
				_ = worker.Wait() // the stop hook returns the error
				if !stopping.Load() {
					_ = p.Shutdowner.Shutdown() // it fails only if a signal is pending already
				}
			}()
			return nil
		},
		OnStop: func(ctx context.Context) error {
			stopping.Store(true)
			return worker.Shutdown(ctx)
		},
	})
	return worker, nil
}
