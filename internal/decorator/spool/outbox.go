package spool

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// OutboxPrefix starts the name of the table that is a queue's outbox; the queue's name follows.
const OutboxPrefix = "outgoing/"

// Outbox is a driver with a table in the application's database, which takes the pushes that
// are made in transactions. Other pushes go straight to the broker, unless they must not overtake those.
type Outbox struct{ *Driver }

// WrapOutbox returns inner with an outbox, which is the given table of a store. See [Driver.Forward].
func WrapOutbox(inner, outbox adapters.Driver, store adapters.Store, table string, log *zap.Logger) Outbox {
	d := Wrap(inner, outbox, log)
	d.name, d.refusals = "outbox", refusals{store, adapters.QueuePart + table}
	return Outbox{d}
}

// Send implements [adapters.Driver]. While the outbox has entries, the tasks whose order matters join them there.
func (o Outbox) Send(ctx context.Context, messages []adapters.Message) []error {
	broker, isFIFO := o.Driver.Driver, o.Capabilities().Ordered
	isOrdered := func(m adapters.Message) bool { return isFIFO || hasOrder(m) }
	direct := func(messages []adapters.Message) []error { return broker.Send(ctx, messages) }
	if !slices.ContainsFunc(messages, isOrdered) {
		return direct(messages)
	}
	stats, err := adapters.Inspect(o.spool).Stats(ctx)
	// Only the forwarder can have a debounced push supersede a failed entry.
	maySupersede := stats.Counts[adapters.Failed] > 0 && slices.ContainsFunc(messages, isDebounced)
	if err == nil && unsent(stats) == 0 && !maySupersede {
		return direct(messages)
	}
	behindTheEntries := func(ordered []adapters.Message) []error {
		if err != nil {
			return batch.Fail(len(ordered), fmt.Errorf("the outbox may have earlier tasks, and cannot be read: %w", err))
		}
		return Packing(o.spool).Send(ctx, ordered)
	}
	return batch.Split(messages, func(m *adapters.Message) bool { return isOrdered(*m) }, behindTheEntries, direct)
}

// Packing returns a driver that sends messages to an outbox as its entries.
func Packing(outbox adapters.Driver) adapters.Driver { return packing{outbox} }

type packing struct{ adapters.Driver }

func (p packing) Send(ctx context.Context, messages []adapters.Message) []error {
	pushed, packed := time.Now(), make([]adapters.Message, len(messages))
	for i, m := range messages {
		packed[i] = pack(m, pushed)
	}
	return p.Driver.Send(ctx, packed)
}
