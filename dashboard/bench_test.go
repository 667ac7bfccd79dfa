package dashboard_test

import (
	"fmt"
	"io"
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

// BenchmarkPages loads each page with a million tasks waiting, of a thousand keys under a limit, and 20,000 failed.
// A page should answer within 200 ms, the first time too: that is the metric slowest-ms.
func BenchmarkPages(b *testing.B) {
	onEveryStore(b, func(b *testing.B, manager *queuemanager.Manager) { benchmarkPages(b, manager, 1_000_000) })
}

// BenchmarkOverdue is BenchmarkPages where the million are delayed tasks, and half of them have fallen due with no
// worker to put them in line.
func BenchmarkOverdue(b *testing.B) {
	onEveryStore(b, func(b *testing.B, manager *queuemanager.Manager) {
		flood(b, manager, 500_000, slmq.Delay(time.Hour))
		benchmarkPages(b, manager, 500_000, slmq.Delay(time.Millisecond))
	})
}

func onEveryStore(b *testing.B, run func(*testing.B, *queuemanager.Manager)) {
	b.Run("SQLite", func(b *testing.B) { run(b, openLimited(b, "sqlite:"+filepath.Join(b.TempDir(), "slmq.db"))) })
	b.Run("Redis", func(b *testing.B) { run(b, openLimited(b, "redis://"+testserver.Redis(b).Addr)) })
	b.Run("Postgres", func(b *testing.B) { run(b, openLimited(b, testserver.PostgresURL(testserver.Postgres(b).Addr))) })
}

func openLimited(b *testing.B, url string) *queuemanager.Manager {
	limited := queuemanager.QueueConfig{Limit: &queuemanager.LimitConfig{Running: 2, Per: "key"}}
	manager, err := queuemanager.New(queuemanager.Config{URL: url, Defaults: limited},
		queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}}})
	expect.NoError(b, err)
	b.Cleanup(func() { expect.NoError(b, manager.Close()) })
	return manager
}

// benchmarkPages first pushes the failed tasks, and then n with the options.
func benchmarkPages(b *testing.B, manager *queuemanager.Manager, n int, options ...slmq.Option) {
	q, err := inspect.New(manager).Queue("mail")
	expect.NoError(b, err)
	failed := flood(b, manager, 20_000)
	expect.NoError(b, q.Change(b.Context(), adapters.Change{Action: adapters.Cancel}, failed...)...)
	flood(b, manager, n, options...)

	id := failed[0]
	for _, page := range [][2]string{
		{"Overview", "?period=24h"}, {"Tasks", "tasks"}, {"OldestWaiting", "tasks?status=waiting&order=oldest"},
		{"Failed", "tasks?status=failed"}, {"Running", "tasks?status=running"}, {"AbsentJob", "tasks?job=absent"},
		{"Search", "tasks?search=absent"}, {"SearchPayloads", "tasks?search=absent&payloads=on"},
		{"Task", "task?queue=mail&id=" + id}, {"Failures", "failures"}, {"Workers", "workers"}, {"Keys", "keys"},
		{"Jobs", "jobs?queue=mail&period=24h"}, {"Schedules", "schedules"}, {"NewSchedule", "new-schedule"},
		{"ConfirmPurge", "confirm?queue=mail&action=delete&all&confirmed=token"},
		{"ConfirmEdit", "confirm?queue=mail&action=edit&id=" + id},
	} {
		b.Run(page[0], func(b *testing.B) { timePage(b, listenFor(b, manager)+page[1]) })
	}
	b.Run("Progress", func(b *testing.B) {
		response, err := http.Post(listenFor(b, manager)+"act", "application/x-www-form-urlencoded",
			strings.NewReader("queue=mail&action=delete&all&confirmed"))
		expect.NoError(b, err)
		expect.NoError(b, response.Body.Close())
		expect.Equal(b, "the page", response.Request.URL.Path, "/progress")
		timePage(b, response.Request.URL.String())
	})
}

// listenFor starts a dashboard that has counted nothing yet, and whose counts end with the benchmark.
func listenFor(b *testing.B, manager *queuemanager.Manager) (url string) {
	server, err := dashboard.Listen("127.0.0.1:0", inspect.New(manager), dashboard.Options{})
	expect.NoError(b, err)
	ended := make(chan error)
	go func() { ended <- server.Serve(b.Context()) }()
	b.Cleanup(func() { expect.NoError(b, <-ended) })
	return server.URL()
}

func timePage(b *testing.B, url string) {
	var slowest time.Duration
	for b.Loop() {
		start := time.Now()
		response, err := http.Get(url)
		expect.NoError(b, err)
		body, err := io.ReadAll(response.Body)
		expect.NoError(b, err, response.Body.Close())
		slowest = max(slowest, time.Since(start))
		if response.StatusCode != http.StatusOK {
			b.Fatalf("%s", body)
		}
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}

// flood pushes n tasks, which is a multiple of 10,000, and returns their ids.
func flood(b *testing.B, manager *queuemanager.Manager, n int, options ...slmq.Option) (ids []string) {
	tasks := make([]slmq.Task, 10_000)
	for i := range tasks {
		key := slmq.Key(fmt.Sprint("tenant-", i%1000))
		tasks[i] = slmq.NewTask("send-email", []byte(`{"to":"ann@example.com"}`), key).With(options...)
	}
	for len(ids) < n {
		pushed, err := manager.Pusher().Queue("mail").PushTasks(b.Context(), tasks...)
		expect.NoError(b, err)
		ids = append(ids, pushed...)
	}
	return ids
}
