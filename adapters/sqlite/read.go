package sqlite

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/packed"
)

func (q *table) Read(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	rows := make([]adapters.Row, len(ids))
	err := q.db.read(ctx, func(tx *txn) {
		clear(rows)
		for i, id := range ids {
			if t, found := tx.find(q.name, id); found {
				rows[i] = tx.describe(t, whole)
			}
		}
	})
	return rows, err
}

// describe includes the payload of a task whose header cannot be decoded, whole or not.
func (tx *txn) describe(t task, whole bool) adapters.Row {
	t.catchUp(tx.now)
	r, _ := tx.first(`SELECT pushed, unique_key, result, id, header, CASE WHEN ? THEN payload END
		FROM task_bodies JOIN task_states USING (seq) WHERE seq = ?`, whole, t.seq)
	row := adapters.Row{
		Queue: t.queue, State: t.state.public(), Waits: t.waits, Counters: t.Counters, Links: packed.ReadLinks(t.links),
		Member: t.member, NoJob: t.noJob, Cause: t.cause, Progress: t.progress, Superseded: t.isSuperseded(),
		PushedAt: r.instant().time(), Unique: r.text(), Result: r.bytes(),
	}
	var err error
	row.Message, err = t.message(r.text(), r.bytes(), r.bytes())
	if err != nil && !whole {
		return tx.describe(t, true)
	}
	if t.due != 0 {
		row.DueAt = t.due.time()
	}
	if t.state == failed || t.state.hasRun() && t.hasEnded() {
		row.EndedAt = t.at.time()
	}
	if whole {
		for r := range tx.query(`SELECT attempt, at, error FROM task_failures WHERE seq = ? ORDER BY n`, t.seq) {
			row.Failures = append(row.Failures, adapters.Failure{Attempt: int(r.int()), At: r.instant().time(), Error: r.text()})
		}
	}
	return row
}

func (b *broker) Locate(ctx context.Context, ids []string) ([]string, error) {
	queues := make([]string, len(ids))
	err := b.db.read(ctx, func(tx *txn) {
		for i, id := range ids {
			r, _ := tx.first(`SELECT queue FROM task_bodies WHERE id = ?`, id)
			queues[i] = r.text()
		}
	})
	return queues, err
}
