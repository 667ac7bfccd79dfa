package redis

import (
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// A script blocks the server, so one call carries no more than this, unless a
// single entry is larger.
const (
	chunkEntries = 1000
	chunkBytes   = 4 << 20
)

// table is the [adapters.Table] of one queue.
type table struct {
	broker *broker
	name   string
	scope  scope
	bounds []byte // of the history, as lua/history.lua reads them

	rules       atomic.Pointer[encodedLimits]
	hasLanes    atomic.Bool // the last claim without limits met tasks that a limit had held back
	hasKeyLines atomic.Bool // the last claim without limits left some
	sweeping    atomic.Bool // in a Cluster, the last offer was held back whole
}

// Table implements [adapters.Store].
func (b *broker) Table(queue string, history adapters.History) adapters.Table {
	bounds := make(packed.Writer, 0, 32).Duration(history.Age).Duration(history.AwaitedAge())
	bounds = bounds.Float(float64(history.Count)).Float(float64(history.Bytes))
	return &table{broker: b, name: queue, scope: b.queueScope(queue), bounds: bounds}
}

func (b *broker) queueScope(queue string) scope {
	prefix := b.prefix + "{queue:" + escape(queue) + "}:"
	return scope{prefix: prefix, root: prefix + "states"}
}

// uniqueKey returns the key in Redis that holds a unique key of this queue.
func (s scope) uniqueKey(key string) string { return s.prefix + "unique:" + key }

// writeArgs starts the command of a script that has lua/signals.lua, with room for n more.
func (b *broker) writeArgs(in scope, n int) []any { return append(in.args(1+n), b.clustered) }

// Pause implements [adapters.Table].
func (t *table) Pause(ctx context.Context, paused bool) error {
	_, err := t.broker.run(ctx, &t.broker.pause, append(t.scope.args(1), paused))
	if err == nil {
		t.broker.enlist(ctx, t.name)
	}
	return err
}

// PauseKey implements [adapters.Table].
func (t *table) PauseKey(ctx context.Context, key string, length time.Duration) error {
	_, err := t.broker.run(ctx, &t.broker.pauseKey, append(t.scope.args(2), key, length.Microseconds()))
	if err == nil {
		t.broker.enlist(ctx, t.name)
	}
	return err
}

// Reserve implements [adapters.Table].
func (t *table) Reserve(ctx context.Context, ids []string, counts []int) ([]int, error) {
	args := t.scope.args(2 * len(ids))
	for i, id := range ids {
		args = append(args, id, counts[i])
	}
	reply, err := t.broker.run(ctx, &t.broker.reserve, args)
	numbers := make([]int, len(ids))
	for i, n := range array(reply) {
		numbers[i] = int(number(n))
	}
	return numbers, err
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

// weighRows charges a least weight for each row, so that a chunk has few however small they are.
func weighRows(rows []adapters.Row) (bytes int) {
	for i := range rows {
		bytes += max(len(rows[i].Payload)+len(rows[i].Result), chunkBytes/chunkEntries)
	}
	return bytes
}

func weighGrowth(g *adapters.Growth) int {
	if g == nil {
		return 0
	}
	return weighRows(g.Rows)
}
