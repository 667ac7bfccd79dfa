package serve

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"

	prom "github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/support/queuemetrics"
)

// queuesAtOnce is how many queues a scrape reads at a time.
const queuesAtOnce = 32

var (
	backlogGauge = queuemetrics.Gauge("slmq_queue_backlog", "Tasks that are yet to start, by what they wait for.", "state")
	demandGauge  = queuemetrics.Gauge("slmq_queue_demand", "Tasks that are running, or that a free worker might start now.")
)

func (a *api) metrics(w http.ResponseWriter, r *http.Request, query url.Values) error {
	ctx, cancel := context.WithTimeout(r.Context(), queuemetrics.Timeout)
	defer cancel()
	names, err := a.scraped(ctx, query["queue"])
	if err != nil {
		return err
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	names = slices.DeleteFunc(names, func(name string) bool { return !isName(name) }) // a label must be text
	registry := prom.NewRegistry()
	registry.MustRegister(&scrape{api: a, ctx: ctx, queues: names})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

// scraped returns the queues that were asked for, or else all.
func (a *api) scraped(ctx context.Context, asked []string) ([]string, error) {
	for _, name := range asked {
		if err := a.checkServed(name); err != nil {
			return nil, err
		}
	}
	switch {
	case len(asked) > 0:
		return asked, nil
	case len(a.Queues) > 0:
		return a.Queues, nil
	}
	return a.manager.Queues(ctx)
}

// scrape is the collector of one request.
type scrape struct {
	*api
	ctx    context.Context
	queues []string
}

// Describe describes nothing, or the registry would check for clashes with collectors that it does not have.
func (*scrape) Describe(chan<- *prom.Desc) {}

func (s *scrape) Collect(metrics chan<- prom.Metric) {
	var readers sync.WaitGroup
	slots := make(chan struct{}, queuesAtOnce)
	for _, name := range s.queues {
		slots <- struct{}{}
		readers.Go(func() {
			defer func() { <-slots }()
			s.collect(queuemetrics.Queue{Name: name, Metrics: metrics})
		})
	}
	readers.Wait()
}

// collect gives no depth at all for a queue that could not be read whole.
func (s *scrape) collect(gauges queuemetrics.Queue) {
	stats, backlog, err := s.read(gauges.Name)
	gauges.SetStats(stats, err)
	if err != nil {
		s.logFailure.Do(func() { s.Logger.Warn("a queue has no metrics", zap.String("queue", gauges.Name), zap.Error(err)) })
		return
	}
	for state, n := range backlog.Parts() {
		gauges.Set(backlogGauge, float64(n), state)
	}
	// The backlog has the running tasks whose leases have run out. The unknown ones may be ready, and only a
	// worker will find out.
	gauges.Set(demandGauge, float64(stats.Counts[adapters.Running]-stats.Lapsed+backlog.Ready+backlog.Unknown))
}

func (s *scrape) read(name string) (stats adapters.Stats, backlog inspect.Backlog, err error) {
	q, err := s.queue(name)
	if err != nil {
		return stats, backlog, err
	}
	// In this order a task that starts between the two is counted twice, and not missed.
	if backlog, err = q.inspected.Backlog(s.ctx); err == nil {
		stats, err = adapters.Inspect(q.backend.Driver).Stats(s.ctx)
	}
	return stats, backlog, err
}
