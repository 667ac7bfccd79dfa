package dashboard_test

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// BenchmarkPages loads each page with a million tasks waiting and 20,000 failed.
// A page should answer within 200 ms.
func BenchmarkPages(b *testing.B) {
	b.Run("SQLite", func(b *testing.B) { benchmarkPages(b, "sqlite:"+filepath.Join(b.TempDir(), "slmq.db")) })
	b.Run("Redis", func(b *testing.B) { benchmarkPages(b, "redis://"+testserver.Redis(b).Addr) })
}

func benchmarkPages(b *testing.B, url string) {
	manager, err := queuemanager.New(queuemanager.Config{URL: url}, queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}}})
	if err != nil {
		b.Fatal(err)
	}
	defer manager.Close()
	id, err := flood(b, manager)
	if err != nil {
		b.Fatal(err)
	}
	handler := dashboard.New(inspect.New(manager), dashboard.Options{})
	for _, page := range [][2]string{
		{"Overview", "?period=24h"}, {"Tasks", "tasks"}, {"OldestWaiting", "tasks?status=waiting&order=oldest"},
		{"Failed", "tasks?status=failed"}, {"Running", "tasks?status=running"}, {"AbsentJob", "tasks?job=absent"},
		{"Search", "tasks?search=absent"}, {"SearchPayloads", "tasks?search=absent&payloads=on"},
		{"Task", taskPage("mail", id)}, {"Failures", "failures"}, {"Workers", "workers"}, {"Keys", "keys"},
	} {
		b.Run(page[0], func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				start := time.Now()
				if w := serve(handler, page[1]); w.Code != http.StatusOK {
					b.Fatal(w.Body)
				}
				slowest = max(slowest, time.Since(start))
			}
			b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
		})
	}
}

// flood fills a queue, and returns the id of one task.
func flood(b *testing.B, manager *queuemanager.Manager) (id string, err error) {
	q, err := inspect.New(manager).Queue("mail")
	tasks := slices.Repeat([]slmq.Task{slmq.NewTask("send-email", []byte(`{"to":"ann@example.com"}`))}, 10_000)
	for round := 0; round < 102 && err == nil; round++ {
		var ids []string
		if ids, err = manager.Pusher().Queue("mail").PushTasks(b.Context(), tasks...); err == nil && round < 2 {
			id, err = ids[0], errors.Join(q.Change(b.Context(), adapters.Change{Action: adapters.Cancel}, ids...)...)
		}
	}
	return id, err
}
