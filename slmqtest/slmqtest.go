// Package slmqtest tests an application's jobs and pushes with no server.
//
// Tasks go through the real codec, worker and SQLite adapter, on a temporary file
// and a clock that the test can move. So a payload that would not survive the
// trip fails here too.
package slmqtest

import (
	"maps"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/wiring"
	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// Harness holds the queues of one test. Nothing runs until the test says so.
type Harness struct {
	t     testing.TB
	ahead atomic.Int64 // how far the clock has been moved

	options  queuemanager.Options
	jobs     []slmq.Handler
	manager  *queuemanager.Manager
	recorder *recorder
	pusher   *slmq.Pusher
}

// New returns a harness that knows the given jobs, and takes any queue name.
func New(t testing.TB, jobs ...slmq.Handler) *Harness {
	t.Helper()
	h := &Harness{t: t, jobs: jobs}
	var (
		config  queuemanager.Config
		options queuemanager.Options
	)
	for _, job := range jobs {
		options.Jobs = append(options.Jobs, job)
	}
	h.isolate(&config, &options)
	manager, err := queuemanager.New(config, options)
	h.check(err)
	t.Cleanup(func() { h.check(manager.Close()) })
	h.record(manager)
	return h
}

// App starts an fx application that has slmqfx.Module, with every queue moved to
// the harness, and stops it when the test ends. Leave slmqfx.Worker out of it.
func App(t testing.TB, app ...fx.Option) *Harness {
	t.Helper()
	h := &Harness{t: t}
	started := fxtest.New(t,
		fx.Options(app...),
		fx.NopLogger,
		fx.Supply(wiring.Host{Adjust: func(config *queuemanager.Config, options *queuemanager.Options) error {
			h.isolate(config, options)
			return nil
		}}),
		fx.Decorate(h.record),
		fx.Decorate(func(s *schedules.Scheduler, pusher *slmq.Pusher) *schedules.Scheduler { return s.WithPusher(pusher) }),
		fx.Invoke(func(_ *slmq.Pusher, jobs *jobmanager.Manager) (err error) {
			h.jobs, err = jobs.Build()
			return err
		}),
	).RequireStart()
	t.Cleanup(started.RequireStop)
	return h
}

// isolate keeps what decides how tasks behave, and drops what reaches outside.
func (h *Harness) isolate(config *queuemanager.Config, options *queuemanager.Options) {
	local := func(q queuemanager.QueueConfig) queuemanager.QueueConfig {
		return queuemanager.QueueConfig{
			Concurrency: 1, Attempts: q.Attempts, RetryFor: q.RetryFor, Timeout: q.Timeout, Backoff: q.Backoff,
			Priority: q.Priority, Profile: q.Profile, Limit: q.Limit, Fair: q.Fair,
		}
	}
	*config = queuemanager.Config{
		URL:      "sqlite:" + filepath.Join(h.t.TempDir(), "slmq.db"),
		Defaults: local(config.Defaults),
		Queues:   maps.Clone(config.Queues),
		Jobs:     config.Jobs,

		Schedules: config.Schedules,
	}
	for name, queue := range config.Queues {
		config.Queues[name] = local(queue)
	}
	options.Adapters = []adapters.Adapter{sqlite.Adapter{Clock: h.Now}}
	if options.Logger == nil {
		options.Logger = zaptest.NewLogger(h.t, zaptest.Level(zap.WarnLevel))
	}
	h.options = *options
}

func (h *Harness) record(manager *queuemanager.Manager) *slmq.Pusher {
	h.manager, h.recorder = manager, &recorder{queues: manager, forward: true}
	h.pusher = h.newPusher(h.recorder, h.options.Strategies)
	return h.pusher
}

func (h *Harness) newPusher(queues slmq.Resolver, strategies []events.Strategy) *slmq.Pusher {
	return slmq.NewPusher(slmq.PusherConfig{Queues: queues, Jobs: h.options.Jobs, Strategies: strategies, Logger: h.options.Logger})
}

// Pusher returns the pusher to give to the code under test.
func (h *Harness) Pusher() *slmq.Pusher { return h.pusher }

// Now returns the time on the queues' clock.
func (h *Harness) Now() time.Time { return time.Now().Add(time.Duration(h.ahead.Load())) }

func (h *Harness) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatalf("slmqtest: %v", err)
	}
}
