package beanstalk_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	client "github.com/beanstalkd/go-beanstalk"
	"github.com/rs/xid"
	"go.uber.org/goleak"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const testTimeout = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// queue is a driver whose calls end the test on an error.
type queue struct {
	adapters.Driver
	adapters.Inspector
	t      testing.TB
	broker adapters.Broker
}

// start runs a server of the test's own, since tests read its counters.
func start(t *testing.T, args ...string) (*queue, *other) {
	t.Helper()
	t.Parallel()
	server := testserver.Beanstalkd(t, args...)
	return open(t, server.Addr, adapters.QueueSpec{Name: "mail"}), connect(t, server)
}

func open(t testing.TB, address string, spec adapters.QueueSpec) *queue {
	t.Helper()
	broker, err := beanstalk.Adapter{}.Connect("beanstalk://"+address, adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	driver, err := broker.Open(spec)
	expect.NoError(t, err)
	return &queue{Driver: driver, Inspector: adapters.Inspect(driver), t: t, broker: broker}
}

func message() adapters.Message {
	return adapters.Message{ID: xid.New().String(), Job: "send", Profile: adapters.DefaultProfile, Payload: []byte("{}")}
}

func (q *queue) send(m adapters.Message) error {
	return batch.First(q.Send(context.Background(), []adapters.Message{m}))
}

func (q *queue) fill(count int) []adapters.Message {
	q.t.Helper()
	messages := make([]adapters.Message, count)
	for i := range messages {
		messages[i] = message()
	}
	expect.NoError(q.t, batch.First(q.Send(context.Background(), messages)))
	return messages
}

func (q *queue) exchange(settles []adapters.Settle, claim adapters.Claim) []*adapters.Delivery {
	q.t.Helper()
	reply, err := q.Exchange(context.Background(), settles, claim)
	expect.NoError(q.t, errors.Join(err, batch.First(reply.Errors)))
	return reply.Deliveries
}

func (q *queue) claim(count int) []*adapters.Delivery {
	q.t.Helper()
	return q.exchange(nil, adapters.Claim{Max: count})
}

func (q *queue) next() *adapters.Delivery {
	q.t.Helper()
	deliveries := q.exchange(nil, adapters.Claim{Max: 1, Wait: testTimeout})
	expect.Equal(q.t, "tasks", len(deliveries), 1)
	return deliveries[0]
}

func (q *queue) settle(s adapters.Settle) error {
	reply, err := q.Exchange(context.Background(), []adapters.Settle{s}, adapters.Claim{})
	return errors.Join(err, batch.First(reply.Errors))
}

func all(verb adapters.Verb, deliveries []*adapters.Delivery) []adapters.Settle {
	settles := make([]adapters.Settle, len(deliveries))
	for i, d := range deliveries {
		settles[i] = adapters.Settle{Delivery: d, Verb: verb, Tally: d.Tally}
	}
	return settles
}

// other is another application on the same server.
type other struct {
	*client.Conn
	t      testing.TB
	server *testserver.Server
}

func connect(t testing.TB, server *testserver.Server) *other {
	t.Helper()
	c, err := client.Dial("tcp", server.Addr)
	expect.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return &other{Conn: c, t: t, server: server}
}

func (o *other) put(tube, body string, priority uint32, ttr time.Duration) uint64 {
	o.t.Helper()
	id, err := client.NewTube(o.Conn, tube).Put([]byte(body), priority, 0, ttr)
	expect.NoError(o.t, err)
	return id
}

func (o *other) count(key string) int {
	o.t.Helper()
	stats, err := o.Stats()
	expect.NoError(o.t, err)
	n, err := strconv.Atoi(stats[key])
	expect.NoError(o.t, err)
	return n
}

func (o *other) job(id uint64, key string) string {
	o.t.Helper()
	stats, err := o.StatsJob(id)
	expect.NoError(o.t, err)
	return stats[key]
}
