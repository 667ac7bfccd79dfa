package sqlite_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/rs/xid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// testTimeout is how long a test waits for what must happen.
const testTimeout = time.Minute

func connect(t testing.TB, adapter sqlite.Adapter, path string) adapters.Broker {
	t.Helper()
	broker, err := adapter.Connect("sqlite:"+path, adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	return broker
}

// queue is a driver whose helpers fail the test on any error.
type queue struct {
	adapters.Driver
	adapters.Inspector
	t testing.TB
}

func open(t testing.TB, broker adapters.Broker, name string) queue {
	return openWith(t, broker, name, adapters.History{Age: 24 * time.Hour, Count: 10_000})
}

func openWith(t testing.TB, broker adapters.Broker, name string, history adapters.History) queue {
	t.Helper()
	driver, err := broker.Open(adapters.QueueSpec{Name: name, History: history})
	expect.NoError(t, err)
	return queue{driver, adapters.Inspect(driver), t}
}

func messages(n int) []adapters.Message {
	payload := bytes.Repeat([]byte("x"), 200)
	ms := make([]adapters.Message, n)
	for i := range ms {
		ms[i] = adapters.Message{ID: xid.New().String(), Job: "job", Profile: adapters.DefaultProfile, Payload: payload}
	}
	return ms
}

func (q queue) send(ms ...adapters.Message) {
	q.t.Helper()
	expect.NoError(q.t, batch.First(q.Send(q.t.Context(), ms)))
}

func (q queue) change(change adapters.Change, ids ...string) {
	q.t.Helper()
	expect.NoError(q.t, batch.First(q.Change(q.t.Context(), change, ids)))
}

// exchange finishes deliveries and claims more.
func (q queue) exchange(done []*adapters.Delivery, claim adapters.Claim) []*adapters.Delivery {
	q.t.Helper()
	settles := make([]adapters.Settle, len(done))
	for i, d := range done {
		settles[i] = adapters.Settle{Delivery: d, Verb: adapters.Done, Tally: adapters.Tally{Attempts: 1}}
	}
	claim.Lease = time.Hour
	reply, err := q.Exchange(q.t.Context(), settles, claim)
	expect.NoError(q.t, err)
	expect.NoError(q.t, batch.First(reply.Errors))
	return reply.Deliveries
}

// fill sends n messages, each changed by edit.
func (q queue) fill(n int, edit func(i int, m *adapters.Message)) {
	for sent := 0; sent < n; sent += 1000 {
		ms := messages(min(1000, n-sent))
		for i := range ms {
			edit(sent+i, &ms[i])
		}
		q.send(ms...)
	}
}

func plain(int, *adapters.Message) {}

// drain finishes n tasks, as a worker with that many slots would.
func (q queue) drain(n int, claim adapters.Claim) {
	var held []*adapters.Delivery
	for n > 0 {
		claim.Max = min(claim.Max, n)
		if held = q.exchange(held, claim); len(held) == 0 {
			q.t.Fatalf("%d tasks are missing", n)
		}
		n -= len(held)
	}
	q.exchange(held, adapters.Claim{})
}

func (q queue) stats() adapters.Stats {
	q.t.Helper()
	stats, err := q.Stats(q.t.Context())
	expect.NoError(q.t, err)
	return stats
}

// listAll returns the ids on all pages.
func (q queue) listAll(query adapters.Query) (ids []string) {
	q.t.Helper()
	for {
		page, err := q.List(q.t.Context(), query)
		expect.NoError(q.t, err)
		for _, task := range page.Tasks {
			ids = append(ids, task.ID)
		}
		if query.Cursor = page.Next; page.Next == "" {
			return ids
		}
	}
}
