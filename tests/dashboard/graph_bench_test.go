package dashboard_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// BenchmarkGraph loads the page of a tree of 100,000 tasks, one of which has failed. It should answer within 200 ms
// from the first time on. The metric whole-ms is how long the graph then takes to have every task.
func BenchmarkGraph(b *testing.B) {
	const size = adapters.MaxTreeSize
	deep := slmq.NewTask("level", nil, slmq.Children(fan("leaf", 99)...))
	for range adapters.MaxTreeDepth - 2 {
		deep = slmq.NewTask("level", nil, slmq.Children(append(fan("leaf", 99), deep)...))
	}
	shapes := []struct {
		name, page string
		task       slmq.Task
	}{
		{"Fan", "", slmq.Graph(fan("map", size-1)...)},
		{"InnerFan", ".1", slmq.Graph(slmq.Graph(fan("map", size-2)...))},
		{"Chain", "", slmq.Graph(chain(size - 1)...)},
		{"Deep", "", deep},
	}
	for name, start := range map[string]func(*testing.B) string{
		"SQLite":   func(b *testing.B) string { return "sqlite:" + filepath.Join(b.TempDir(), "slmq.db") },
		"Redis":    func(b *testing.B) string { return "redis://" + testserver.Redis(b).Addr },
		"Postgres": func(b *testing.B) string { return testserver.PostgresURL(testserver.Postgres(b).Addr) },
	} {
		for _, shape := range shapes {
			b.Run(name+"/"+shape.name, func(b *testing.B) { benchmarkGraph(b, start(b), shape.task, shape.page) })
		}
	}
}

// benchmarkGraph loads the page of the task whose id is the root's with a suffix.
func benchmarkGraph(b *testing.B, url string, task slmq.Task, suffix string) {
	options := queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}}}
	manager, err := queuemanager.New(queuemanager.Config{URL: url}, options)
	expect.NoError(b, err)
	defer manager.Close()
	root, err := manager.Pusher().Queue("work").PushTask(b.Context(), task)
	expect.NoError(b, err)
	inspector := inspect.New(manager)
	q, err := inspector.Queue("work")
	expect.NoError(b, err)
	expect.Eventually(b, "the tree is stored", func() bool {
		stats, err := q.Stats(b.Context())
		return err == nil && stats.Counts[adapters.Pending]+stats.Counts[adapters.Waiting] > 99_000
	})
	expect.NoError(b, q.Change(b.Context(), adapters.Change{Action: adapters.Cancel}, root+".70001")...)

	handler := dashboard.New(inspector, dashboard.Options{})
	var slowest time.Duration
	load := func() (whole bool) {
		start := time.Now()
		w := serve(handler, taskPage("work", root+suffix))
		slowest = max(slowest, time.Since(start))
		expect.Equal(b, "the status", w.Code, http.StatusOK)
		return !strings.Contains(w.Body.String(), "it lacks")
	}
	start := time.Now()
	expect.Eventually(b, "the graph is whole", load)
	whole := time.Since(start)
	for b.Loop() {
		load()
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
	b.ReportMetric(whole.Seconds()*1000, "whole-ms")
}
