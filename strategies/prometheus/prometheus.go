// Package prometheus is the strategy that exports metrics, and tells a
// supervisor whether a worker is still fetching.
package prometheus

import (
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	prom "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/slmq"
)

// Names come from producers, so the labels are bounded: past these limits a task
// is counted under other.
const (
	maxPairs = 500 // of a queue and a job
	maxLabel = 200 // bytes
	other    = "_other"
)

// Metrics is the strategy named "prometheus". One serves every worker and pusher
// of a process.
type Metrics struct {
	pushes, runs     *prom.CounterVec
	duration, waited *prom.HistogramVec

	mu       sync.RWMutex
	pairs    map[pair]bool
	fetchers map[*fetcher]bool // those of the workers that are running
}

type pair struct{ queue, job string }

// New returns the strategy. It registers nothing globally.
func New() *Metrics {
	counter := func(name, help string) *prom.CounterVec {
		return prom.NewCounterVec(prom.CounterOpts{Name: name, Help: help}, []string{"queue", "job_name", "status"})
	}
	histogram := func(name, help string) *prom.HistogramVec {
		buckets := []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 900, 3600, 6 * 3600}
		return prom.NewHistogramVec(prom.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"queue", "job_name"})
	}
	return &Metrics{
		pushes:   counter("slmq_pushes_total", "Tasks that this process has pushed."),
		runs:     counter("slmq_runs_total", "Runs that have ended in this process."),
		duration: histogram("slmq_run_duration_seconds", "How long runs took."),
		waited:   histogram("slmq_wait_duration_seconds", "How long tasks were due before a worker took them."),
		pairs:    map[pair]bool{},
		fetchers: map[*fetcher]bool{},
	}
}

// Name implements [events.Strategy].
func (*Metrics) Name() string { return "prometheus" }

// Attach implements [events.Strategy].
func (m *Metrics) Attach(bus *events.Bus) {
	fetchers := map[string]*fetcher{}
	for _, queue := range bus.Queues {
		fetchers[queue] = &fetcher{queue: queue}
	}
	bus.Bootstrap.On(func(context.Context, *events.Bootstrap) { m.enlist(fetchers) })
	bus.Finish.On(func(context.Context, *events.Finish) { m.discharge(fetchers) })

	// These come last, to see what the other listeners have decided.
	bus.ProcessQueue.OnPriority(math.MinInt, func(ctx context.Context, e *events.ProcessQueue) { fetchers[e.Queue].fetching(ctx, e) })
	bus.ProcessJob.OnPriority(math.MinInt, func(_ context.Context, e *events.ProcessJob) {
		f, execute := fetchers[e.Queue], e.Execute
		if e.Waited > 0 {
			f.knowsWaits.Store(true)
		}
		e.Execute = func(ctx context.Context) error {
			if f.started(); f.knowsWaits.Load() {
				m.waited.WithLabelValues(e.Queue, m.label(e.Task).job).Observe(e.Waited.Seconds())
			}
			return execute(ctx)
		}
	})
	bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
		fetchers[e.Queue].ended()
		job, status := m.label(e.Task).job, e.Status.String()
		if e.Released {
			status = "released"
		}
		m.runs.WithLabelValues(e.Queue, job, status).Inc()
		m.duration.WithLabelValues(e.Queue, job).Observe(e.Duration.Seconds())
	})
	bus.Pushed.On(func(_ context.Context, e *events.Pushed) {
		label := m.label(e.Task)
		m.pushes.WithLabelValues(label.queue, label.job, pushStatus(e.Err)).Inc()
	})
}

func pushStatus(err error) string {
	switch {
	case err == nil:
		return "success"
	case errors.Is(err, slmq.ErrDuplicate):
		return "duplicate"
	}
	return "failure"
}

// label returns the names that a task is counted under.
func (m *Metrics) label(task events.Task) pair {
	p := pair{task.Queue, task.Job}
	m.mu.RLock()
	known := m.pairs[p]
	m.mu.RUnlock()
	if known {
		return p
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.pairs[p] && (len(m.pairs) >= maxPairs || len(p.job) > maxLabel || !utf8.ValidString(p.job)) {
		return pair{other, other}
	}
	m.pairs[p] = true
	return p
}

func (m *Metrics) enlist(fetchers map[string]*fetcher) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range fetchers {
		m.fetchers[f] = true
	}
}

func (m *Metrics) discharge(fetchers map[string]*fetcher) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range fetchers {
		delete(m.fetchers, f)
	}
}

// working returns the fetchers of the running workers, by the name of their queue.
func (m *Metrics) working() []*fetcher {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.SortedFunc(maps.Keys(m.fetchers), func(a, b *fetcher) int { return strings.Compare(a.queue, b.queue) })
}

// Handler serves the metrics, with those of the Go runtime and the process, at
// /metrics, and [Metrics.Health] at /healthz. The queues are as for [Metrics.Collector].
func (m *Metrics) Handler(queues slmq.Resolver) http.Handler {
	registry := prom.NewRegistry()
	registry.MustRegister(m.Collector(queues), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := m.Health(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // nothing can be done for a client that has left
	})
	return mux
}
