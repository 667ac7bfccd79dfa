package redis

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// A script blocks the server, so one call carries no more than this, unless a
// single entry is larger.
const (
	chunkEntries = 1000
	chunkBytes   = 4 << 20
)

type driver struct {
	adapters.Uninspectable // for Purge: listing and deleting does that here

	broker *broker
	spec   adapters.QueueSpec
	scope  scope
	listed atomic.Pointer[time.Time] // when the catalog last got the queue
}

// Capabilities implements [adapters.Driver].
func (*driver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{
		Delays: true, Priorities: true, Profiles: true, Lanes: true, Records: true, Pauses: true,
		Lists:   []adapters.Status{adapters.Pending, adapters.Waiting, adapters.Running, adapters.Finished, adapters.Failed},
		Actions: []adapters.Action{adapters.Retry, adapters.Cancel, adapters.Delete, adapters.Edit, adapters.Await},
	}
}

// Send implements [adapters.Driver].
func (d *driver) Send(ctx context.Context, messages []adapters.Message) []error {
	if slices.ContainsFunc(messages, func(m adapters.Message) bool { return m.ID == "" || m.Profile == "" }) {
		return batch.Fail(len(messages), errors.New("every message needs an id and a profile"))
	}
	for first, chunk := range chunks(messages, func(m *adapters.Message) int { return len(m.Payload) }) {
		if err := d.send(ctx, chunk); err != nil {
			return d.broker.abandon(make([]error, len(messages)), first, len(chunk), err)
		}
	}
	return nil
}

func (d *driver) send(ctx context.Context, messages []adapters.Message) error {
	n, size := len(messages), 0
	for i := range messages {
		size += len(messages[i].Payload) + 64
	}
	command := d.scope.args(3 * n)
	args := command[len(command) : len(command)+3*n]

	bodies, template := make([]byte, 0, size), make(packer, 0, 128)
	var last []byte
	for i, m := range messages {
		var s state
		start := len(bodies)
		s, bodies = split(m, bodies)
		args[i], args[n+i], args[2*n+i] = m.ID, bodies[start:], ""
		if template = s.appendTo(template[:0].span(m.Delay)); !bytes.Equal(template, last) {
			last = bytes.Clone(template)
			args[2*n+i] = last
		}
	}

	created, err := d.broker.run(ctx, &d.broker.send, command[:len(command)+3*n])
	if err == nil {
		d.keepListed(ctx, number(created) == 1)
	}
	return err
}

// chunks cuts entries into the parts that one script takes, each with the index
// of its first.
func chunks[T any](entries []T, size func(*T) int) iter.Seq2[int, []T] {
	return func(yield func(int, []T) bool) {
		for first := 0; first < len(entries); {
			end := first
			for bytes := 0; end < len(entries) && end-first < chunkEntries && bytes < chunkBytes; end++ {
				bytes += size(&entries[end])
			}
			if !yield(first, entries[first:end]) {
				return
			}
			first = end
		}
	}
}
