package sqlite

import (
	"context"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// bodiesAtOnce is how many rows the wide form of the insert has.
const bodiesAtOnce = 16

const insertBody = `INSERT OR IGNORE INTO bodies (queue, pushed, id, header, payload) VALUES (?1, ?2, ?, ?, ?)`

var insertBodies = insertBody + strings.Repeat(`, (?1, ?2, ?, ?, ?)`, bodiesAtOnce-1)

func (q *queue) Send(ctx context.Context, messages []adapters.Message) []error {
	return batch.Fail(len(messages), q.db.push(ctx, func(tx *txn) {
		for run := range runs(messages, alike) {
			q.insert(tx, run)
		}
	}))
}

// alike tells whether two messages make the same row of the tasks table.
func alike(a, b *adapters.Message) bool {
	return a.Job == b.Job && a.Key == b.Key && a.Profile == b.Profile && a.Priority == b.Priority &&
		a.Delay == b.Delay && a.Awaited == b.Awaited && a.Tally == b.Tally && a.Error == b.Error
}

// insert stores messages that are alike.
func (q *queue) insert(tx *txn, messages []adapters.Message) {
	added, last := q.insertBodies(tx, messages)
	if added == 0 {
		return
	}
	m := &messages[0]
	t := task{line: line{q.name, m.Profile, m.Lane()}}
	t.schedule(tx.now, m.Delay)
	tx.exec(`INSERT OR FAIL INTO tasks (seq, queue, profile, lane, state, priority, due, at, awaited, attempts, lost, unknown, error)
		SELECT seq, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM bodies WHERE seq > ?`,
		t.queue, t.profile, t.lane, t.state, m.Priority, t.due, t.at, m.Awaited,
		m.Tally.Attempts, m.Tally.Lost, m.Tally.Unknown, m.Error, last-added)
	tx.count(t.line, t.state, added)
}

// insertBodies skips ids that the queue has. The rest get consecutive numbers.
func (q *queue) insertBodies(tx *txn, messages []adapters.Message) (added, last int64) {
	args := append(make([]any, 0, 2+3*min(len(messages), bodiesAtOnce)), q.name, tx.now)
	var headers []byte
	for len(messages) > 0 {
		sql, n := insertBody, 1
		if len(messages) >= bodiesAtOnce {
			sql, n = insertBodies, bodiesAtOnce
		}
		args, headers = args[:2], headers[:0]
		for _, m := range messages[:n] {
			start := len(headers)
			headers = appendHeader(headers, m)
			args = append(args, m.ID, headers[start:], m.Payload)
		}
		if changed, seq := tx.insert(sql, args...); changed > 0 {
			added, last = added+changed, seq
		}
		messages = messages[n:]
	}
	return added, last
}
