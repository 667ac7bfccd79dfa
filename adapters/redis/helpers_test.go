package redis_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const testTimeout = time.Minute

// queue is a driver with shorthands that fail the test on an error.
type queue struct {
	adapters.Driver
	adapters.Inspector
	t     testing.TB
	store adapters.Store
	made  atomic.Int64
}

func connect(t testing.TB, adapter redis.Adapter, url string) adapters.Broker {
	t.Helper()
	broker, err := adapter.Connect(url, adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	return broker
}

func open(t testing.TB, url string) *queue {
	return openOn(t, connect(t, redis.Adapter{}, url), "mail", 10_000)
}

func openOn(t testing.TB, broker adapters.Broker, name string, history int) *queue {
	t.Helper()
	driver, err := broker.Open(adapters.QueueSpec{Name: name, History: adapters.History{Age: 24 * time.Hour, Count: history}})
	expect.NoError(t, err)
	return &queue{Driver: driver, Inspector: adapters.Inspect(driver), t: t, store: broker.(adapters.Store)}
}

// messages makes tasks of a usual size, and lets shape change each.
func (q *queue) messages(n int, shape func(i int, m *adapters.Message)) []adapters.Message {
	messages, payload := make([]adapters.Message, n), make([]byte, 200)
	for i := range messages {
		messages[i] = adapters.Message{ID: fmt.Sprintf("%020d", q.made.Add(1)), Job: "send-email", Profile: adapters.DefaultProfile, Payload: payload}
		if shape != nil {
			shape(i, &messages[i])
		}
	}
	return messages
}

func (q *queue) push(n int, shape func(i int, m *adapters.Message)) []adapters.Message {
	q.t.Helper()
	messages := q.messages(n, shape)
	expect.NoError(q.t, batch.First(q.Send(q.t.Context(), messages)))
	return messages
}

func (q *queue) trySend(ctx context.Context) error {
	return batch.First(q.Send(ctx, q.messages(1, nil)))
}

func (q *queue) exchange(settles []adapters.Settle, claim adapters.Claim) []*adapters.Delivery {
	q.t.Helper()
	if claim.Lease == 0 {
		claim.Lease = time.Hour
	}
	reply, err := q.Exchange(q.t.Context(), settles, claim)
	expect.NoError(q.t, errors.Join(err, batch.First(reply.Errors)))
	return reply.Deliveries
}

func (q *queue) take(n int) []*adapters.Delivery {
	q.t.Helper()
	return q.exchange(nil, adapters.Claim{Max: n})
}

// drain finishes all that is due, and counts it.
func (q *queue) drain(slots int) (n int) {
	q.t.Helper()
	for held := q.take(slots); len(held) > 0; held = q.exchange(settle(adapters.Done, held), adapters.Claim{Max: slots}) {
		n += len(held)
	}
	return n
}

func (q *queue) counts() adapters.Counts {
	q.t.Helper()
	stats, err := q.Stats(q.t.Context())
	expect.NoError(q.t, err)
	return stats.Counts
}

func settle(verb adapters.Verb, deliveries []*adapters.Delivery) []adapters.Settle {
	settles := make([]adapters.Settle, len(deliveries))
	for i, d := range deliveries {
		settles[i] = adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally}
		settles[i].Tally.Attempts++
	}
	return settles
}

// admin returns a plain client of a server.
func admin(t testing.TB, server *testserver.Server) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr, ReadTimeout: testTimeout})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// statistic reads a figure of one command, such as "calls", or sums it over all.
func statistic(t testing.TB, client *goredis.Client, command, figure string) (sum float64) {
	t.Helper()
	info, err := client.InfoMap(t.Context(), "commandstats").Result()
	expect.NoError(t, err)
	for name, figures := range info["Commandstats"] {
		for pair := range strings.SplitSeq(figures, ",") {
			if value, ok := strings.CutPrefix(pair, figure+"="); ok && (command == "" || name == "cmdstat_"+command) {
				n, err := strconv.ParseFloat(value, 64)
				expect.NoError(t, err)
				sum += n
			}
		}
	}
	return sum
}

func clusterURL(nodes []*testserver.Server) string {
	return "redis://" + nodes[0].Addr + "?cluster=true&addr=" + nodes[1].Addr
}

func sentinelURL(group testserver.SentinelGroup) string {
	return "redis://" + group.Sentinel.Addr + "?sentinel=" + testserver.SentinelName
}

func within(t testing.TB, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// refused wants an error that will not pass, and that says the given thing.
func refused(t testing.TB, err error, says string) {
	t.Helper()
	if err == nil || errors.Is(err, adapters.ErrUnreachable) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got the error %v, want a refusal that says %q", err, says)
	}
}
