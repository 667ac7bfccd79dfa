package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// metric is a figure's name in the results file.
type metric string

const (
	rate        metric = "tasks_per_s"
	fillRate    metric = "fill_tasks_per_s"
	forwardRate metric = "forward_tasks_per_s"
	seconds     metric = "seconds"
	latency     metric = "p50_ms"
	roundTrip   metric = "round_trip_ms"
	statsTime   metric = "stats_ms"
	listTime    metric = "list_ms"
	clientCPU   metric = "client_cpu_us_per_task"
	serverCPU   metric = "server_cpu_us_per_task"
	totalCPU    metric = "cpu_us_per_task"
	idle        metric = "cpu_percent"
	memory      metric = "peak_mb"
	growth      metric = "peak_growth_mb"

	waitingSize  metric = "waiting_bytes_per_task"
	finishedSize metric = "finished_bytes_per_task"
)

var units = map[metric]string{
	rate: "/s", fillRate: "/s", forwardRate: "/s", latency: " ms", roundTrip: " ms", statsTime: " ms", listTime: " ms",
	clientCPU: " µs", serverCPU: " µs", totalCPU: " µs", idle: "%", memory: " MB", growth: " MB",
	waitingSize: " B", finishedSize: " B",
}

// figures are what one trial measured.
type figures map[metric]float64

func throughput(tasks int, span float64) figures {
	return figures{rate: float64(tasks) / span, seconds: span}
}

func (f figures) addCPU(client, server time.Duration, tasks int) {
	f[clientCPU] = float64(client.Microseconds()) / float64(tasks)
	server = max(server, 0) // the time of a process that has ended is rounded down
	f[serverCPU] = float64(server.Microseconds()) / float64(tasks)
	f[totalCPU] = f[clientCPU] + f[serverCPU]
}

func (f figures) addReport(r report, tasks int) {
	span := float64(r.End - r.Start)
	f[seconds], f[idle], f[memory] = span/1e6, 100*float64(r.CPU)/span, float64(r.Peak)/1e6
	if tasks > 0 {
		f[rate] = float64(tasks) / f[seconds]
		f.addCPU(time.Duration(r.CPU)*time.Microsecond, r.serverCPU, tasks)
	}
	if r.EarlyPeak > 0 {
		f[growth] = float64(r.Peak-r.EarlyPeak) / 1e6
	}
}

func (m metric) better(a, b float64) bool {
	if units[m] == "/s" {
		return a > b
	}
	return a < b
}

func (m metric) show(value float64) string {
	return strings.Replace(number(value)+units[m], "k B", " kB", 1)
}

// showAll gives the median and the range.
func (m metric) showAll(values []float64) string {
	if len(values) == 1 {
		return m.show(values[0])
	}
	return fmt.Sprintf("%s (%s-%s)", m.show(median(values)), number(slices.Min(values)), number(slices.Max(values)))
}

// number keeps three digits, and at most two decimals.
func number(value float64) string {
	if value >= 1000 {
		return number(value/1000) + "k"
	}
	return strconv.FormatFloat(value, 'f', 2-int(math.Log10(max(value, 1))), 64)
}

func median[T int64 | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// values returns a metric from each round that has it.
func (c *contest) values(system string, m metric) (values []float64) {
	for _, round := range c.figures[system] {
		if value, ok := round[m]; ok {
			values = append(values, value)
		}
	}
	return values
}

// standing is a system's figures for one row.
type standing struct {
	system string
	values []float64
	median float64
}

// standings returns slmq's, which has no values if it was not measured, and
// those of its rivals, the best first.
func (c *contest) standings(m metric) (own standing, rivals []standing) {
	for _, system := range c.systems {
		if values := c.values(system, m); system == slmq && values != nil {
			own = standing{system, values, median(values)}
		} else if values != nil {
			rivals = append(rivals, standing{system, values, median(values)})
		}
	}
	slices.SortFunc(rivals, func(a, b standing) int {
		if m.better(a.median, b.median) {
			return -1
		}
		return 1
	})
	return own, rivals
}
