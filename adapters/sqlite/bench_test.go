package sqlite_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/support/combiner"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func newQueue(t testing.TB) queue { return open(t, connect(t, sqlite.Adapter{}, newPath(t)), "q") }

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s") }

func BenchmarkPush(b *testing.B) {
	for _, goroutines := range []int{1, 64} {
		b.Run(fmt.Sprint("goroutines=", goroutines), func(b *testing.B) {
			q, ms := newQueue(b), messages(b.N)
			q.stats()
			sends := combiner.New(1000, q.Send) // as the pusher does
			b.ResetTimer()
			var pushers sync.WaitGroup
			for first := range goroutines {
				pushers.Go(func() {
					for i := first; i < b.N; i += goroutines {
						if errs := sends.Do(b.Context(), ms[i:i+1]); errs != nil {
							b.Error(errs)
						}
					}
				})
			}
			pushers.Wait()
			reportRate(b)
		})
	}
	b.Run("bulk", func(b *testing.B) {
		newQueue(b).fill(b.N, plain)
		reportRate(b)
	})
}

func BenchmarkDrain(b *testing.B) {
	for _, c := range []struct{ slots, keys int }{{1, 1}, {16, 1}, {128, 1}, {16, 100}, {128, 100}, {16, 10_000}} {
		claim := adapters.Claim{Max: c.slots}
		if c.keys > 1 {
			claim.Limits = perKey("job", adapters.Limit{Running: 2})
		}
		b.Run(fmt.Sprintf("slots=%d/keys=%d", c.slots, c.keys), func(b *testing.B) {
			q := newQueue(b)
			q.fill(b.N, func(i int, m *adapters.Message) { m.Key = strconv.Itoa(i % c.keys) })
			b.ResetTimer()
			q.drain(b.N, claim)
			reportRate(b)
		})
	}
}

// BenchmarkBacklog works on a queue with a million delayed tasks, a million in a
// lane that is held back, and a thousand waiting behind them.
func BenchmarkBacklog(b *testing.B) {
	q := newQueue(b)
	q.fill(1_000_000, func(_ int, m *adapters.Message) { m.Delay = time.Hour })
	q.fill(1_000_000, func(_ int, m *adapters.Message) { m.Job = "limited" })
	q.takeAll(adapters.Claim{Max: 16, Limits: hourly()})
	q.fill(1000, plain)

	b.Run("stats", func(b *testing.B) {
		for b.Loop() {
			q.stats()
		}
	})
	for name, query := range map[string]adapters.Query{
		"all": {}, "waiting": {Status: adapters.Waiting}, "failed": {Status: adapters.Failed}, "job": {Job: "rare"},
	} {
		b.Run("list="+name, func(b *testing.B) {
			query.Limit = 100
			for b.Loop() {
				_, err := q.List(b.Context(), query)
				expect.NoError(b, err)
			}
		})
	}
	b.Run("drain", func(b *testing.B) {
		q.fill(b.N, plain)
		b.ResetTimer()
		q.drain(b.N, adapters.Claim{Max: 16, Limits: hourly()})
		reportRate(b)
	})
}

// BenchmarkTurns drains a thousand groups or keys, whose tasks were pushed one after the other or in turn.
func BenchmarkTurns(b *testing.B) {
	for _, slots := range []int{16, 128} {
		for _, kind := range []string{"plain", "groups", "fair"} {
			for _, mixed := range []bool{false, true} {
				b.Run(fmt.Sprintf("slots=%d/%s/mixed=%t", slots, kind, mixed), func(b *testing.B) {
					q := newQueue(b)
					q.fill(b.N, func(i int, m *adapters.Message) {
						name := strconv.Itoa(i * 1000 / b.N)
						if mixed {
							name = strconv.Itoa(i % 1000)
						}
						switch kind {
						case "groups":
							m.Group = name
						case "fair":
							m.Key = name
						}
					})
					b.ResetTimer()
					q.drain(b.N, adapters.Claim{Max: slots, Fair: kind == "fair"})
					reportRate(b)
				})
			}
		}
	}
}
