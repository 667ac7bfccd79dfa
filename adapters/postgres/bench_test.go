package postgres_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/combiner"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// benchKeys is how many groups, keys or debounce keys a benchmark has.
const benchKeys = 1000

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s") }

// benchMessages returns messages of a kind, whose keys come one after the other or, if mixed, in turn.
func benchMessages(n int, kind string, mixed bool) []adapters.Message {
	messages := make([]adapters.Message, n)
	for i := range messages {
		m, key := message(fmt.Sprintf("%09d", i)), strconv.Itoa(i*benchKeys/n)
		if mixed {
			key = strconv.Itoa(i % benchKeys)
		}
		switch kind {
		case "groups":
			m.Group = key
		case "fair":
			m.Key = key
		case "debounced":
			m.Plan, m.Delay = &adapters.Plan{Debounce: key}, time.Hour
		}
		messages[i] = m
	}
	return messages
}

func BenchmarkDrain(b *testing.B) {
	server := testserver.Postgres(b)
	for _, slots := range []int{16, 128} {
		for _, c := range []struct {
			kind  string
			mixed bool
		}{{"plain", false}, {"groups", false}, {"groups", true}, {"fair", false}, {"fair", true}} {
			b.Run(fmt.Sprintf("slots=%d/%s/mixed=%t", slots, c.kind, c.mixed), func(b *testing.B) {
				q := open(b, connect(b, newURL(server)), "q")
				for some := range slices.Chunk(benchMessages(b.N, c.kind, c.mixed), 1000) {
					q.send(some...)
				}
				b.ResetTimer()
				var settles []adapters.Settle
				for left := b.N; left > 0; {
					reply, err := q.Exchange(b.Context(), settles, adapters.Claim{Max: slots, Lease: time.Hour, Fair: c.kind == "fair"})
					expect.NoError(b, err, batch.First(reply.Errors))
					left, settles = left-len(settles), nil
					for _, d := range reply.Deliveries {
						settles = append(settles, attempt.End(d, adapters.Done))
					}
				}
				reportRate(b)
			})
		}
	}
}

func BenchmarkPush(b *testing.B) {
	server := testserver.Postgres(b)
	for _, goroutines := range []int{16, 128} {
		for _, kind := range []string{"plain", "groups", "debounced"} {
			b.Run(fmt.Sprintf("goroutines=%d/%s", goroutines, kind), func(b *testing.B) {
				q, messages := open(b, connect(b, newURL(server)), "q"), benchMessages(b.N, kind, true)
				q.send(message("creates the schema"))
				sends := combiner.New(1000, q.Send) // as the pusher does
				b.ResetTimer()
				var pushers sync.WaitGroup
				for first := range goroutines {
					pushers.Go(func() {
						for i := first; i < b.N; i += goroutines {
							err := batch.First(sends.Do(b.Context(), messages[i:i+1]))
							if _, replaced := errors.AsType[*adapters.ReplacedError](err); err != nil && !replaced {
								b.Error(err)
							}
						}
					})
				}
				pushers.Wait()
				reportRate(b)
			})
		}
	}
}
