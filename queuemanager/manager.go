// Package queuemanager turns a configuration into open queues, a pusher and
// workers. It finds adapters by URL scheme, and strategies and formats by name.
package queuemanager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/decorator/spool"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// Options is what a manager is given in Go rather than in a file.
type Options struct {
	// Adapters serve the URL schemes. Of two with one scheme, the first is used.
	Adapters []adapters.Adapter

	// Jobs lets a push by name use the job's options and check its payload.
	Jobs []slmq.Declaration

	// Strategies are always on; StrategyPlugins, when the configuration names them.
	Strategies      []events.Strategy
	StrategyPlugins []StrategyPlugin

	Formats   []FormatPlugin
	Blobs     []blobs.Plugin
	KMS       []encryption.KMS
	Schedules []schedules.Schedule

	// DoneLog serves the queues whose broker keeps no record of tasks.
	DoneLog adapters.DoneLog

	Logger *zap.Logger

	// Stdout and Stderr take the output of the configuration's command jobs, and
	// are safe for concurrent use. Nil is the process's own.
	Stdout, Stderr io.Writer

	// Inspecting is for a program that only looks at queues and mends them. It
	// creates no database, builds no strategy and forwards no spool or outbox.
	Inspecting bool
}

// FormatPlugin lets a queue's "format" setting name a message format.
type FormatPlugin struct {
	Name string

	// New is given the queue's name and its "format-options".
	New func(queue string, options Setting) (adapters.Format, error)
}

// Manager opens each queue once, when it is first needed. It is safe for
// concurrent use.
type Manager struct {
	config  Config
	options Options
	jobs    map[string][]slmq.Option
	common  []events.Strategy
	pusher  *slmq.Pusher
	offline atomic.Pointer[func(context.Context, string, adapters.Message) error]

	scheduler func() (*schedules.Scheduler, error) // makes it at the first call

	mu         sync.Mutex
	brokers    map[string]adapters.Broker // by URL
	queues     map[string]*queue
	closers    []io.Closer // in the order of opening
	forwarders []io.Closer
	closed     bool
}

// New checks the configuration and returns a manager. It needs no broker to be up.
func New(config Config, options Options) (m *Manager, err error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	m = &Manager{config: config, options: options, jobs: map[string][]slmq.Option{}, brokers: map[string]adapters.Broker{}, queues: map[string]*queue{}}
	if config.Defaults.Name != "" {
		return nil, misconfigured(`"name" belongs under one queue, not at the top level`)
	}
	for name, job := range config.Jobs {
		if m.jobs[name], err = job.options(); err != nil {
			return nil, misconfigured("job %q: %w", name, err)
		}
	}
	if m.common, err = m.commonStrategies(); err != nil {
		return nil, err
	}
	m.pusher = slmq.NewPusher(slmq.PusherConfig{Queues: m, Jobs: options.Jobs, Strategies: m.common, Logger: options.Logger})
	m.scheduler = sync.OnceValues(m.newScheduler)
	if err := cmp.Or(m.resumeSpools(), m.resumeOutboxes()); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Config returns the configuration that the manager was made with.
func (m *Manager) Config() Config { return m.config }

// Pusher returns the manager's pusher.
func (m *Manager) Pusher() *slmq.Pusher { return m.pusher }

// Worker returns a worker that runs the jobs on the queues, along with the
// configuration's command and HTTP jobs, and the schedules.
func (m *Manager) Worker(jobs []slmq.Handler, queues ...string) (*slmq.Worker, error) {
	scheduler, err := m.Schedules()
	if err != nil {
		return nil, err
	}
	jobs, err = m.withConfiguredJobs(jobs)
	if err != nil {
		return nil, err
	}
	m.warnOfMistypedJobs(jobs)
	m.resumeSharedQueues()
	m.offline.Store(new(m.pusher.Offline(jobs)))
	worker, err := slmq.NewWorker(slmq.WorkerConfig{
		Pusher:     m.pusher,
		Queues:     queues,
		Jobs:       jobs,
		Strategies: append(slices.Clip(m.common), scheduler.Strategy(queues), m.presence(queues)),
		Grace:      m.config.Grace,
		Logger:     m.options.Logger,
	})
	if err != nil {
		return nil, configError{err}
	}
	m.resetRoutes(queues)
	return worker, nil
}

// RunOffline gives offline queues the jobs to run, along with the configuration's
// command and HTTP jobs. Making a worker does so too.
func (m *Manager) RunOffline(jobs []slmq.Handler) {
	jobs, _ = m.withConfiguredJobs(jobs) // one that cannot be made fails its own pushes
	m.offline.Store(new(m.pusher.Offline(jobs)))
}

func (m *Manager) runOffline(ctx context.Context, queue string, message adapters.Message) error {
	run := m.offline.Load()
	if run == nil {
		return adapters.Unsupported("this process has no jobs to run offline; give them to Manager.RunOffline")
	}
	return (*run)(ctx, queue, message)
}

// Queues returns the names of the configured queues or, if there are none, of
// those that the broker and the store have. If one of the two is down, it returns
// the names that the other has, with the error.
func (m *Manager) Queues(ctx context.Context) ([]string, error) {
	if len(m.config.Queues) > 0 {
		return slices.Sorted(maps.Keys(m.config.Queues)), nil
	}
	common := m.config.common()
	names, err := m.catalog(ctx, cmp.Or(common.URL, DefaultURL))
	if common.Store == "" {
		return names, err
	}
	// A queue may have all of its tasks in the store.
	tables, storeErr := m.catalog(ctx, common.Store)
	if storeErr != nil && !errors.Is(storeErr, adapters.ErrNotFound) && !errors.Is(storeErr, errors.ErrUnsupported) {
		if errors.Is(err, adapters.ErrNotFound) {
			err = nil // or the caller would take it that there are no more queues
		}
		err = errors.Join(err, fmt.Errorf("store: %w", storeErr))
	}
	for _, table := range tables {
		names = append(names, strings.TrimPrefix(strings.TrimPrefix(table, mirror.OutboxPrefix), spool.OutboxPrefix))
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (m *Manager) catalog(ctx context.Context, url string) ([]string, error) {
	m.mu.Lock()
	broker, err := m.broker(url)
	m.mu.Unlock()
	if err != nil {
		return nil, configError{err}
	}
	catalog, ok := broker.(adapters.Catalog)
	if !ok {
		return nil, adapters.Unsupported(`this broker cannot list its queues; name them, or list them under "queues" in slmq.yaml`)
	}
	names, err := catalog.Queues(ctx)
	slices.Sort(names)
	return names, err
}

// Close ends every connection. Stop the workers first.
func (m *Manager) Close() (err error) {
	// Until it has stopped, a forwarder may open queues, with forwarders of their own.
	for closers := m.nextToClose(); len(closers) > 0; closers = m.nextToClose() {
		for _, closer := range slices.Backward(closers) {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

// nextToClose takes the forwarders or, once none is left, what they use.
func (m *Manager) nextToClose() (closers []io.Closer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if closers, m.forwarders = m.forwarders, nil; closers == nil {
		closers, m.closers, m.closed = m.closers, nil, true
	}
	return closers
}
