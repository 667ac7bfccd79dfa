package slmq_test

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// letter is about 200 bytes as JSON.
type letter struct {
	ID      int    `json:"id"`
	To      string `json:"to"`
	Subject string `json:"subject"`
	Body    string `json:"body"`
}

var (
	sendLetter = slmq.Define[letter]("send-letter")
	aLetter    = sendLetter.Task(letter{ID: 1042, To: "ann@example.com", Subject: "Your order", Body: strings.Repeat("x", 130)})
)

// onEachBroker reports tasks a second. Run it with a count: -benchtime 50000x.
func onEachBroker(b *testing.B, concurrency int, measure func(*testing.B, *queuemanager.Manager)) {
	for _, broker := range []struct {
		name string
		url  func(*testing.B) string
	}{
		{"sqlite", func(b *testing.B) string { return "sqlite:" + filepath.Join(b.TempDir(), "slmq.db") }},
		{"redis", func(b *testing.B) string { return "redis://" + testserver.Redis(b).Addr }},
		{"beanstalkd", func(b *testing.B) string { return "beanstalk://" + testserver.Beanstalkd(b).Addr }},
	} {
		b.Run(broker.name, func(b *testing.B) {
			manager, err := queuemanager.New(
				queuemanager.Config{URL: broker.url(b), Defaults: queuemanager.QueueConfig{Concurrency: concurrency}},
				queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, beanstalk.Adapter{}}})
			if err != nil {
				b.Fatal(err)
			}
			defer manager.Close()
			fill(b, manager.Pusher().Queue("warm-up"), 1)
			b.ReportAllocs()
			b.ResetTimer()
			measure(b, manager)
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
		})
	}
}

func fill(b *testing.B, queue slmq.Queue, n int) {
	if _, err := queue.PushTasks(b.Context(), slices.Repeat([]slmq.Task{aLetter}, n)...); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkPushInBulk(b *testing.B) {
	onEachBroker(b, 0, func(b *testing.B, m *queuemanager.Manager) { fill(b, m.Pusher().Queue("q"), b.N) })
}

func BenchmarkPush(b *testing.B) {
	for _, goroutines := range []int{1, 64} {
		b.Run(strconv.Itoa(goroutines), func(b *testing.B) {
			onEachBroker(b, 0, func(b *testing.B, m *queuemanager.Manager) {
				var (
					pushed  atomic.Int64
					pushers sync.WaitGroup
				)
				for range goroutines {
					pushers.Go(func() {
						for pushed.Add(1) <= int64(b.N) {
							if _, err := m.Pusher().Queue("q").PushTask(context.Background(), aLetter); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				pushers.Wait()
			})
		})
	}
}

func BenchmarkDrain(b *testing.B) {
	for _, concurrency := range []int{1, 16, 128} {
		b.Run(strconv.Itoa(concurrency), func(b *testing.B) {
			onEachBroker(b, concurrency, func(b *testing.B, m *queuemanager.Manager) {
				fill(b, m.Pusher().Queue("q"), b.N)
				var (
					ran    atomic.Int64
					worker *slmq.Worker
				)
				worker, err := m.Worker([]slmq.Handler{slmq.Handle(sendLetter, slmq.JobFunc[letter](func(context.Context, letter) error {
					if ran.Add(1) == int64(b.N) {
						worker.Stop("drained")
					}
					return nil
				}))}, "q")
				if err != nil {
					b.Fatal(err)
				}
				b.ResetTimer()
				if err := worker.Run(b.Context()); err != nil {
					b.Fatal(err)
				}
			})
		})
	}
}

// BenchmarkDrainInBatches has one slot, so it shows how far claims grow beyond the slots.
func BenchmarkDrainInBatches(b *testing.B) {
	onEachBroker(b, 1, func(b *testing.B, m *queuemanager.Manager) {
		fill(b, m.Pusher().Queue("q"), b.N)
		var (
			ran    int
			worker *slmq.Worker
		)
		job := slmq.BatchJobFunc[letter](func(_ context.Context, entries []*slmq.Entry[letter]) error {
			if ran += len(entries); ran == b.N {
				worker.Stop("drained")
			}
			return nil
		})
		worker, err := m.Worker([]slmq.Handler{slmq.HandleBatch(slmq.Define[letter](sendLetter.Name(), slmq.BatchWait(0)), job)}, "q")
		if err != nil {
			b.Fatal(err)
		}
		b.ResetTimer()
		if err := worker.Run(b.Context()); err != nil {
			b.Fatal(err)
		}
	})
}
