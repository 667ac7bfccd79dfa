package memory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/examples/memory"
)

func TestSuite(t *testing.T) {
	server := &memory.Server{}
	adaptertest.Run(t, adaptertest.Harness{
		Adapter:  memory.Adapter{Server: server},
		URL:      func(*testing.T) string { return "memory:" },
		WriteRaw: func(_ *testing.T, _, queue string, body []byte) { server.Put(queue, body) },
	})
}

func TestWaitsOnAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		driver, _ := new(memory.Server).Open(adapters.QueueSpec{Name: "q"})
		start := time.Now()
		driver.Send(t.Context(), []adapters.Message{{Job: "job", Delay: time.Hour}})
		reply, err := driver.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Minute, Wait: 2 * time.Hour})
		if err != nil || len(reply.Deliveries) != 1 || time.Since(start) != time.Hour {
			t.Errorf("got %d deliveries and %v after %v, want one after an hour", len(reply.Deliveries), err, time.Since(start))
		}
	})
}
