package inspect_test

import (
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// BenchmarkBacklog counts a million tasks under a limit for each key. Half are of one key, and the
// rest of 100,000 others. All but the exact count should take less than 200 ms.
func BenchmarkBacklog(b *testing.B) {
	for _, store := range []string{"SQLite", "Postgres", "Redis"} {
		b.Run(store+"/InLine", func(b *testing.B) { benchmarkCounts(b, million(b, store)) })
		b.Run(store+"/Overdue", func(b *testing.B) { benchmarkCounts(b, million(b, store, slmq.Delay(time.Millisecond))) })
		b.Run(store+"/InKeyLines", func(b *testing.B) {
			c := million(b, store)
			for range 60 { // each claim sorts 20,000 tasks
				c.exchange(nil, 10, time.Hour)
			}
			benchmarkCounts(b, c)
		})
	}
}

func million(b *testing.B, store string, options ...slmq.Option) *claimer {
	perKey := queuemanager.QueueConfig{Fair: new(true), Limit: &queuemanager.LimitConfig{Running: 5, Per: "key"}}
	c := openClaimer(b, queuemanager.Config{URL: tableURLs()[store](b), Defaults: perKey}, "q")
	tenants, acme := ofKeys(100_000, options...), repeated(10_000, append(options, slmq.Key("acme"))...)
	for range 5 {
		for some := range slices.Chunk(tenants, len(acme)) {
			c.push(some...)
			c.push(acme...)
		}
	}
	return c
}

func benchmarkCounts(b *testing.B, c *claimer) {
	b.Run("Backlog", func(b *testing.B) {
		var backlog inspect.Backlog
		for b.Loop() {
			backlog = c.backlog()
		}
		b.ReportMetric(float64(backlog.Unknown), "unknown")
	})
	for _, name := range []string{"Keys", "ExactKeys"} {
		b.Run(name, func(b *testing.B) {
			var report inspect.KeyReport
			for b.Loop() {
				report = c.keys(inspect.KeysQuery{Exact: name == "ExactKeys"})
			}
			b.ReportMetric(float64(report.Keys[0].Total()), "longest")
		})
	}
}
