package slmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// A chunk is sent once it holds this much.
const (
	chunkTasks = 1000
	chunkBytes = 8 << 20
)

var errEarlierPart = fmt.Errorf("%w: an earlier part of the batch failed", adapters.ErrNotSent)

// bulkPush is one call of PushTasks. It gathers a chunk for each queue, and
// fills the next while one is on its way.
type bulkPush struct {
	pusher *Pusher
	ctx    context.Context
	ids    []string
	errs   []error

	routes   []*route // in the order of their first task
	open     map[*route]*chunk
	underWay *chunk
}

// chunk is the tasks that go to one queue in one write.
type chunk struct {
	route    *route
	messages []adapters.Message
	entries  []int // the place of each in the call
	bytes    int
	down     bool // the broker did not answer for an earlier chunk
	results  chan []error
}

func (b *bulkPush) add(entry int, r *route, m adapters.Message) {
	c := b.open[r]
	if c == nil {
		c = &chunk{route: r}
		if b.open == nil { // most calls go to one queue
			size := min(len(b.ids)-entry, chunkTasks)
			b.open, c.messages, c.entries = map[*route]*chunk{}, make([]adapters.Message, 0, size), make([]int, 0, size)
		}
		b.open[r], b.routes = c, append(b.routes, r)
	}
	c.messages, c.entries, c.bytes = append(c.messages, m), append(c.entries, entry), c.bytes+len(m.Payload)
	if len(c.messages) == chunkTasks || c.bytes >= chunkBytes {
		b.dispatch(c)
	}
}

// dispatch sends an open chunk once the one before it has arrived.
func (b *bulkPush) dispatch(c *chunk) {
	b.await()
	size := min(len(c.messages), len(b.ids)-1-c.entries[len(c.entries)-1])
	b.open[c.route] = &chunk{route: c.route, down: c.down, messages: make([]adapters.Message, 0, size), entries: make([]int, 0, size)}
	b.underWay, c.results = c, make(chan []error, 1)
	switch {
	case c.down:
		c.results <- batch.Fail(len(c.messages), errEarlierPart)
	case size == 0 || c.route.can.Inline || c.route.Offline != nil || b.pusher.tx != nil:
		// Jobs run, and a transaction is used, only on the caller's goroutine.
		c.results <- b.pusher.send(b.ctx, c.route, c.messages)
	default:
		go func() { c.results <- b.pusher.send(b.ctx, c.route, c.messages) }()
	}
}

func (b *bulkPush) await() {
	c := b.underWay
	if c == nil {
		return
	}
	results := <-c.results
	for i, entry := range c.entries {
		id, err := b.pusher.pushed(b.ctx, c.route, &c.messages[i], batch.At(results, i))
		b.record(entry, id, err)
	}
	// The rest do not each wait for a broker that is down, unless they can run offline.
	if errors.Is(batch.At(results, len(c.entries)-1), ErrUnreachable) && c.route.Offline == nil && !c.route.can.Inline {
		b.open[c.route].down = true
	}
	b.underWay = nil
}

func (b *bulkPush) record(entry int, id string, err error) {
	b.ids[entry], b.errs = id, batch.Set(b.errs, len(b.ids), entry, err)
}

func (b *bulkPush) finish() {
	for _, r := range b.routes {
		if c := b.open[r]; len(c.messages) > 0 {
			b.dispatch(c)
		}
	}
	b.await()
}
