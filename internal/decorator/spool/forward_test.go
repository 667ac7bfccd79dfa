package spool_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/decorator/spool"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
)

// fullSpool returns a spool with more than one batch of tasks, and their ids in order.
func fullSpool(t *testing.T) (driver adapters.Driver, ids []string) {
	broker, err := sqlite.Adapter{}.Connect(rig.SQLite(t), adapters.ConnectOptions{})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, broker.Close()) })
	driver, err = broker.Open(adapters.QueueSpec{Name: "mail"})
	expect.NoError(t, err)
	messages := make([]adapters.Message, 150)
	for i := range messages {
		ids = append(ids, fmt.Sprint("task-", i))
		messages[i] = adapters.Message{ID: ids[i], Job: "job", Profile: adapters.DefaultProfile}
	}
	expect.NoError(t, batch.First(spool.Packing(driver).Send(t.Context(), messages)))
	return driver, ids
}

// receiver is a broker that tells which tasks it is sent.
type receiver struct {
	adapters.Driver
	ids chan string
}

func (r receiver) Send(_ context.Context, messages []adapters.Message) []error {
	for _, m := range messages {
		r.ids <- m.ID
	}
	return nil
}

func forwardsInOrder(t *testing.T, from adapters.Driver, want []string) {
	broker := receiver{ids: make(chan string, 2*len(want))}
	defer spool.Wrap(broker, from, zap.NewNop()).Forward("mail").Close()
	expect.Eventually(t, "every task to arrive", func() bool { return len(broker.ids) >= len(want) })
	for _, id := range want {
		if got := <-broker.ids; got != id {
			t.Fatalf("%s has overtaken %s", got, id)
		}
	}
}

// losingOneReply loses the answer to the first claim that gets several tasks.
type losingOneReply struct {
	adapters.Driver
	adapters.Inspector
	lost atomic.Bool
}

func (d *losingOneReply) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	reply, err := d.Driver.Exchange(ctx, settles, claim)
	if len(reply.Deliveries) > 1 && !d.lost.Swap(true) {
		return adapters.Reply{}, adapters.ErrUnreachable
	}
	return reply, err
}

func TestNoTaskOvertakesThoseOfAClaimWhoseReplyWasLost(t *testing.T) {
	t.Parallel()
	driver, ids := fullSpool(t)
	lossy := &losingOneReply{Driver: driver, Inspector: adapters.Inspect(driver)}
	forwardsInOrder(t, lossy, ids)
	expect.Equal(t, "a reply was lost", lossy.lost.Load(), true)
}

func TestNoTaskOvertakesThoseThatADeadForwarderRenewedLast(t *testing.T) {
	t.Parallel()
	driver, ids := fullSpool(t)
	reply, err := driver.Exchange(t.Context(), nil, adapters.Claim{Max: 10, Lease: time.Second})
	expect.NoError(t, err)
	first := reply.Deliveries[slices.IndexFunc(reply.Deliveries, func(d *adapters.Delivery) bool { return d.ID == ids[0] })]
	_, err = driver.Exchange(t.Context(), []adapters.Settle{{Delivery: first, Verb: adapters.Release}}, adapters.Claim{})
	expect.NoError(t, err)
	forwardsInOrder(t, driver, ids)
}
