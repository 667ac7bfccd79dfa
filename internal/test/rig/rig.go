// Package rig sets up a queue manager for slmq's own tests. On its default broker,
// which is in memory, it works inside testing/synctest.
package rig

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/offline"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// Rig is a manager with a record of what its workers did.
type Rig struct {
	*queuemanager.Manager
	Logs *observer.ObservedLogs

	t        *testing.T
	mu       sync.Mutex
	outcomes []Outcome
	report   []string
}

// Outcome is a JobProcessed event with its time.
type Outcome struct {
	events.JobProcessed
	At time.Time
}

// New returns a rig that is closed when the test ends.
func New(t *testing.T, config queuemanager.Config, options queuemanager.Options) *Rig {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	r := &Rig{Logs: logs, t: t}
	config.URL = cmp.Or(config.URL, "memory:")
	options.Adapters = append(options.Adapters, memory.Adapter{}, sqlite.Adapter{}, offline.Adapter{})
	options.Strategies = append(options.Strategies, events.NewStrategy("rig", r.attach))
	options.Logger = zap.New(core)
	var err error
	r.Manager, err = queuemanager.New(config, options)
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, r.Close()) })
	return r
}

// SQLite returns the URL of a new database.
func SQLite(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "slmq.db") }

func (r *Rig) attach(bus *events.Bus) {
	bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.outcomes = append(r.outcomes, Outcome{*e, time.Now()})
	})
	bus.Finish.On(func(_ context.Context, e *events.Finish) { r.note(e.Reason) })
	bus.ProcessState.OnPriority(-1, func(_ context.Context, e *events.ProcessState) { r.note(e.Lines...) })
}

func (r *Rig) note(lines ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report = append(r.report, lines...)
}

// Outcomes returns the runs so far.
func (r *Rig) Outcomes() []Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.outcomes)
}

// Report returns why the worker stopped, followed by its closing report.
func (r *Rig) Report() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.report)
}

// Push pushes n tasks of the job named "job", with the payloads 0 to n-1.
func (r *Rig) Push(queue string, n int, options ...slmq.Option) []string {
	r.t.Helper()
	tasks := make([]slmq.Task, n)
	for i := range tasks {
		tasks[i] = slmq.NewTask("job", i, options...)
	}
	ids, err := r.Pusher().Queue(queue).PushTasks(r.t.Context(), tasks...)
	expect.NoError(r.t, err)
	return ids
}

// Job returns a job named "job".
func Job(execute slmq.JobFunc[int], options ...slmq.Option) slmq.Handler {
	return slmq.Handle(slmq.Define[int]("job", options...), execute)
}

// Start starts a worker that is shut down when the test ends.
func (r *Rig) Start(job slmq.Handler, queues ...string) *slmq.Worker {
	r.t.Helper()
	worker, err := r.Worker([]slmq.Handler{job}, queues...)
	expect.NoError(r.t, err)
	expect.NoError(r.t, worker.Start(r.t.Context()))
	r.t.Cleanup(func() { expect.NoError(r.t, worker.Shutdown(context.Background())) })
	return worker
}

// Driver returns a queue's driver.
func (r *Rig) Driver(queue string) adapters.Driver {
	r.t.Helper()
	backend, err := r.Resolve(queue)
	expect.NoError(r.t, err)
	return backend.Driver
}
