package spool

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
)

// OutboxPrefix starts the name of the table that is a queue's outbox; the queue's name follows.
const OutboxPrefix = "outgoing/"

// Outbox is a driver with a table in the application's database, which takes the pushes that
// are made in transactions. Other pushes go straight to the broker.
type Outbox struct{ *Driver }

// WrapOutbox returns inner with an outbox. See [Driver.Forward].
func WrapOutbox(inner, outbox adapters.Driver, log *zap.Logger) Outbox {
	d := Wrap(inner, outbox, log)
	d.name = "outbox"
	return Outbox{d}
}

// Send implements [adapters.Driver].
func (o Outbox) Send(ctx context.Context, messages []adapters.Message) []error {
	return o.Driver.Driver.Send(ctx, messages)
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
