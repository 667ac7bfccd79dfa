package beanstalk_test

import (
	"sync"
	"testing"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const concurrency = 16

func BenchmarkDrain(b *testing.B) {
	q := open(b, testserver.Beanstalkd(b).Addr, adapters.QueueSpec{Name: "mail"})
	q.fill(b.N)
	b.ResetTimer()
	for held := q.claim(concurrency); len(held) > 0; {
		held = q.exchange(all(adapters.Done, held), adapters.Claim{Max: concurrency})
	}
}

// BenchmarkBareDrain is the client alone, with a connection for each goroutine.
func BenchmarkBareDrain(b *testing.B) {
	server := testserver.Beanstalkd(b)
	open(b, server.Addr, adapters.QueueSpec{Name: "mail"}).fill(b.N)
	b.ResetTimer()
	var loops sync.WaitGroup
	for range concurrency {
		c := connect(b, server).Conn
		loops.Go(func() {
			for tubes := client.NewTubeSet(c, "mail"); ; {
				if id, _, err := tubes.Reserve(0); err != nil || c.Delete(id) != nil {
					return
				}
			}
		})
	}
	loops.Wait()
}

func BenchmarkPush(b *testing.B) {
	q, m := open(b, testserver.Beanstalkd(b).Addr, adapters.QueueSpec{Name: "mail"}), message()
	for b.Loop() {
		expect.NoError(b, q.send(m))
	}
}

func BenchmarkBarePush(b *testing.B) {
	other := connect(b, testserver.Beanstalkd(b))
	for b.Loop() {
		other.put("mail", "{}", 1024, time.Minute)
	}
}
