package prometheus

import (
	"context"
	"sync"

	prom "github.com/prometheus/client_golang/prometheus"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/queuemetrics"
	"github.com/slmq/go-slmq/slmq"
)

// Collector returns the metrics, for a registry of your own. At each scrape it
// asks for the depth of the queues that this process works. It finds them
// through queues, which is usually the queuemanager.Manager.
func (m *Metrics) Collector(queues slmq.Resolver) prom.Collector {
	return &collector{
		queues:  queues,
		metrics: m,
		vectors: []prom.Collector{m.pushes, m.runs, m.duration, m.waited},
		running: queuemetrics.Gauge("slmq_running_jobs", "Jobs that are running in this process."),
	}
}

type collector struct {
	queues  slmq.Resolver
	metrics *Metrics
	vectors []prom.Collector
	running *prom.Desc
}

func (c *collector) Describe(descs chan<- *prom.Desc) {
	for _, vector := range c.vectors {
		vector.Describe(descs)
	}
	descs <- c.running
	queuemetrics.Describe(descs)
}

func (c *collector) Collect(metrics chan<- prom.Metric) {
	for _, vector := range c.vectors {
		vector.Collect(metrics)
	}
	running := map[string]int{}
	for _, f := range c.metrics.working() {
		running[f.queue] += f.jobs()
	}
	var queues sync.WaitGroup
	for queue, jobs := range running {
		gauges := queuemetrics.Queue{Name: queue, Metrics: metrics}
		gauges.Set(c.running, float64(jobs))
		queues.Go(func() { gauges.SetStats(c.stats(queue)) })
	}
	queues.Wait()
}

func (c *collector) stats(queue string) (adapters.Stats, error) {
	backend, err := c.queues.Resolve(queue)
	if err != nil {
		return adapters.Stats{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), queuemetrics.Timeout)
	defer cancel()
	return adapters.Inspect(backend.Driver).Stats(ctx)
}
