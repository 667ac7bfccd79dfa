// Package queuemetrics gives a queue's stats as Prometheus gauges, under the same names in a worker and in the
// HTTP API.
package queuemetrics

import (
	"time"

	prom "github.com/prometheus/client_golang/prometheus"

	"github.com/slmq/go-slmq/adapters"
)

// Timeout lets a scrape answer in time while a broker does not.
const Timeout = 5 * time.Second

var (
	up     = Gauge("slmq_queue_up", "Whether the broker told the queue's depth.")
	tasks  = Gauge("slmq_queue_tasks", "Tasks in the queue, across all workers.", "status")
	oldest = Gauge("slmq_queue_oldest_waiting_seconds", "How long the longest-waiting task has been due.")
	paused = Gauge("slmq_queue_paused", "Whether the queue is paused.")
)

// Gauge describes a gauge that has the label "queue" before its own.
func Gauge(name, help string, labels ...string) *prom.Desc {
	return prom.NewDesc(name, help, append([]string{"queue"}, labels...), nil)
}

// Describe sends the descriptions of what [Queue.SetStats] sets.
func Describe(descs chan<- *prom.Desc) {
	for _, desc := range []*prom.Desc{up, tasks, oldest, paused} {
		descs <- desc
	}
}

// Queue is one queue's part of a scrape.
type Queue struct {
	Name    string
	Metrics chan<- prom.Metric
}

// Set sends the value of a [Gauge].
func (q Queue) Set(gauge *prom.Desc, value float64, labels ...string) {
	q.Metrics <- prom.MustNewConstMetric(gauge, prom.GaugeValue, value, append([]string{q.Name}, labels...)...)
}

// SetStats sends the stats, or that there are none because of an error. It leaves out what the broker does not
// know, where a zero would mislead.
func (q Queue) SetStats(stats adapters.Stats, err error) {
	q.Set(up, oneIf(err == nil))
	if err != nil {
		return
	}
	q.Set(paused, oneIf(stats.Paused))
	for status, n := range stats.Counts {
		q.Set(tasks, float64(n), string(status))
	}
	if stats.Oldest > 0 || stats.Counts[adapters.Waiting] == 0 {
		q.Set(oldest, stats.Oldest.Seconds())
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
