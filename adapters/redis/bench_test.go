package redis_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// measure starts a server, and reports what b.N operations cost it.
func measure(b *testing.B, prepare, run func(q *queue)) {
	server := testserver.Redis(b)
	q, client := open(b, "redis://"+server.Addr), admin(b, server)
	cpu := func() (seconds float64) {
		info := client.InfoMap(b.Context(), "cpu")
		for _, name := range []string{"used_cpu_user", "used_cpu_sys"} {
			n, err := strconv.ParseFloat(info.Item("CPU", name), 64)
			expect.NoError(b, err)
			seconds += n
		}
		return seconds
	}
	prepare(q)
	expect.NoError(b, client.ConfigResetStat(b.Context()).Err())
	before := cpu()
	b.ReportAllocs()
	b.ResetTimer()
	run(q)
	b.StopTimer()
	b.ReportMetric((cpu()-before)*1e6/float64(b.N), "server-µs/op")
	b.ReportMetric(statistic(b, client, "evalsha", "usec")/float64(b.N), "script-µs/op")
	b.ReportMetric(statistic(b, client, "", "calls")/float64(b.N), "commands/op")
}

func BenchmarkSend(b *testing.B) {
	for _, size := range []int{1, 32, 1000} {
		b.Run(fmt.Sprintf("batch=%d", size), func(b *testing.B) {
			measure(b, func(*queue) {}, func(q *queue) {
				for left := b.N; left > 0; left -= size {
					q.push(min(size, left), nil)
				}
			})
		})
	}
}

// fill leaves the history full, so that every success trims it, and n tasks due.
func fill(q *queue, n, keys int) {
	q.push(10_000, nil)
	q.drain(1000)
	q.push(n, func(i int, m *adapters.Message) { m.Key = strconv.Itoa(i % keys) })
}

func finish(q *queue, n int, claim adapters.Claim) {
	var held []*adapters.Delivery
	for ; n > 0; n -= len(held) {
		held = q.exchange(settle(adapters.Done, held), claim)
	}
}

func BenchmarkDrain(b *testing.B) {
	for _, c := range []struct{ slots, keys int }{{1, 1}, {16, 1}, {128, 1}, {16, 100}, {128, 100}, {16, 10_000}} {
		claim := adapters.Claim{Max: c.slots}
		if c.keys > 1 {
			claim.Limits = perKey(adapters.Limit{Running: 2})
		}
		b.Run(fmt.Sprintf("slots=%d/keys=%d", c.slots, c.keys), func(b *testing.B) {
			measure(b, func(q *queue) { fill(q, b.N, c.keys) }, func(q *queue) { finish(q, b.N, claim) })
		})
	}
}

// BenchmarkTurns drains a thousand groups or keys, whose tasks were pushed one after the other or in turn.
func BenchmarkTurns(b *testing.B) {
	for _, slots := range []int{16, 128} {
		for _, kind := range []string{"plain", "groups", "mixed-groups", "keys", "mixed-keys"} {
			b.Run(fmt.Sprintf("slots=%d/%s", slots, kind), func(b *testing.B) {
				shape := func(i int, m *adapters.Message) {
					name := strconv.Itoa(i * 1000 / b.N)
					if strings.HasPrefix(kind, "mixed") {
						name = strconv.Itoa(i % 1000)
					}
					if strings.HasSuffix(kind, "groups") {
						m.Group = name
					} else {
						m.Key = name
					}
				}
				prepare := func(q *queue) {
					fill(q, 0, 1)
					q.push(b.N, shape)
				}
				measure(b, prepare, func(q *queue) { finish(q, b.N, adapters.Claim{Max: slots, Fair: strings.HasSuffix(kind, "keys")}) })
			})
		}
	}
}

// BenchmarkDebounce pushes to a thousand keys in no order, and to a new key each time.
func BenchmarkDebounce(b *testing.B) {
	for _, size := range []int{8, 64} {
		for _, keys := range []int{0, 1000, math.MaxInt32} {
			b.Run(fmt.Sprintf("batch=%d/keys=%d", size, keys), func(b *testing.B) {
				measure(b, func(*queue) {}, func(q *queue) {
					for left := b.N; left > 0; left -= size {
						q.Send(b.Context(), q.messages(size, func(_ int, m *adapters.Message) {
							if keys > 0 {
								m.Delay, m.Plan = time.Hour, &adapters.Plan{Debounce: strconv.Itoa(rand.IntN(keys))}
							}
						}))
					}
				})
			})
		}
	}
}

// fillBacklog leaves a million tasks delayed, and a million waiting besides n.
func fillBacklog(q *queue, n int) {
	const backlog = 1_000_000
	fill(q, backlog+n, 1)
	q.push(backlog, func(_ int, m *adapters.Message) { m.Delay = time.Hour })
}

func BenchmarkBacklogDrain(b *testing.B) {
	measure(b, func(q *queue) { fillBacklog(q, b.N) }, func(q *queue) { finish(q, b.N, adapters.Claim{Max: 16}) })
}

func BenchmarkBacklogInspection(b *testing.B) {
	q := open(b, "redis://"+testserver.Redis(b).Addr)
	fillBacklog(q, 0)
	b.Run("Stats", func(b *testing.B) {
		for b.Loop() {
			_, err := q.Stats(b.Context())
			expect.NoError(b, err)
		}
	})
	for name, query := range map[string]adapters.Query{"all": {}, "waiting": {Status: adapters.Waiting}, "nothing": {Job: "none"}} {
		b.Run("List/"+name, func(b *testing.B) {
			for query.Limit = adapters.MaxPage; b.Loop(); {
				_, err := q.List(b.Context(), query)
				expect.NoError(b, err)
			}
		})
	}
}
