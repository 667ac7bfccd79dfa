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
	b.Run("SQLite", func(b *testing.B) { benchmarkPages(b, "sqlite:"+filepath.Join(b.TempDir(), "slmq.db")) })
	b.Run("Redis", func(b *testing.B) { benchmarkPages(b, "redis://"+testserver.Redis(b).Addr) })
	b.Run("Postgres", func(b *testing.B) { benchmarkPages(b, testserver.PostgresURL(testserver.Postgres(b).Addr)) })
}

func benchmarkPages(b *testing.B, url string) {
	limited := queuemanager.QueueConfig{Limit: &queuemanager.LimitConfig{Running: 2, Per: "key"}}
	manager, err := queuemanager.New(queuemanager.Config{URL: url, Defaults: limited},
		queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}}})
	expect.NoError(b, err)
	defer manager.Close()
	id := flood(b, manager)
	for _, page := range [][2]string{
		{"Overview", "?period=24h"}, {"Tasks", "tasks"}, {"OldestWaiting", "tasks?status=waiting&order=oldest"},
		{"Failed", "tasks?status=failed"}, {"Running", "tasks?status=running"}, {"AbsentJob", "tasks?job=absent"},
		{"Search", "tasks?search=absent"}, {"SearchPayloads", "tasks?search=absent&payloads=on"},
		{"Task", taskPage("mail", id)}, {"Failures", "failures"}, {"Workers", "workers"}, {"Keys", "keys"},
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

// flood fills a queue, and returns the id of one task.
func flood(b *testing.B, manager *queuemanager.Manager) (id string) {
	q, err := inspect.New(manager).Queue("mail")
	expect.NoError(b, err)
	tasks := make([]slmq.Task, 10_000)
	for i := range tasks {
		tasks[i] = slmq.NewTask("send-email", []byte(`{"to":"ann@example.com"}`), slmq.Key(fmt.Sprint("tenant-", i%1000)))
	}
	for round := range 102 {
		ids, err := manager.Pusher().Queue("mail").PushTasks(b.Context(), tasks...)
		expect.NoError(b, err)
		if round < 2 {
			id = ids[0]
			expect.NoError(b, q.Change(b.Context(), adapters.Change{Action: adapters.Cancel}, ids...)...)
		}
	}
	return id
}
