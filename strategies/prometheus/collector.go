package prometheus

import (
	"context"
	"sync"
	"time"

	prom "github.com/prometheus/client_golang/prometheus"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/slmq"
)

// statsTimeout lets a scrape answer in time while a broker does not.
const statsTimeout = 5 * time.Second

// Collector returns the metrics, for a registry of your own. At each scrape it
// asks for the depth of the queues that this process works. It finds them
// through queues, which is usually the queuemanager.Manager.
func (m *Metrics) Collector(queues slmq.Resolver) prom.Collector {
	gauge := func(name, help string, labels ...string) *prom.Desc {
		return prom.NewDesc(name, help, append([]string{"queue"}, labels...), nil)
	}
	return &collector{
		queues:  queues,
		metrics: m,
		vectors: []prom.Collector{m.pushes, m.runs, m.duration, m.waited},
		running: gauge("slmq_running_jobs", "Jobs that are running in this process."),
		up:      gauge("slmq_queue_up", "Whether the broker told the queue's depth."),
		tasks:   gauge("slmq_queue_tasks", "Tasks in the queue, across all workers.", "status"),
		oldest:  gauge("slmq_queue_oldest_waiting_seconds", "How long the longest-waiting task has been due."),
		paused:  gauge("slmq_queue_paused", "Whether the queue is paused."),
	}
}

type collector struct {
	queues  slmq.Resolver
	metrics *Metrics
	vectors []prom.Collector

	running, up, tasks, oldest, paused *prom.Desc
}

func (c *collector) Describe(descs chan<- *prom.Desc) {
	for _, vector := range c.vectors {
		vector.Describe(descs)
	}
	for _, desc := range []*prom.Desc{c.running, c.up, c.tasks, c.oldest, c.paused} {
		descs <- desc
	}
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
		set := func(desc *prom.Desc, value float64, labels ...string) {
			metrics <- prom.MustNewConstMetric(desc, prom.GaugeValue, value, append([]string{queue}, labels...)...)
		}
		set(c.running, float64(jobs))
		queues.Go(func() { c.collectDepth(queue, set) })
	}
	queues.Wait()
}

// collectDepth leaves out what the broker does not know, where a zero would mislead.
func (c *collector) collectDepth(queue string, set func(*prom.Desc, float64, ...string)) {
	stats, err := c.stats(queue)
	if set(c.up, oneIf(err == nil)); err != nil {
		return
	}
	set(c.paused, oneIf(stats.Paused))
	for status, n := range stats.Counts {
		set(c.tasks, float64(n), string(status))
	}
	if stats.Oldest > 0 || stats.Counts[adapters.Waiting] == 0 {
		set(c.oldest, stats.Oldest.Seconds())
	}
}

func (c *collector) stats(queue string) (adapters.Stats, error) {
	backend, err := c.queues.Resolve(queue)
	if err != nil {
		return adapters.Stats{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), statsTimeout)
	defer cancel()
	return adapters.Inspect(backend.Driver).Stats(ctx)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
