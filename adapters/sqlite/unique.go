package sqlite

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
)

func (q *table) KeyHolder(ctx context.Context, key string) (id string, err error) {
	err = q.db.read(ctx, func(tx *txn) { id = tx.holder(q.name, key) })
	return id, err
}

// holder returns the id of the task that holds a key, or "".
func (tx *txn) holder(queue, key string) string {
	r, _ := tx.first(`SELECT id FROM unique_keys WHERE queue = ? AND key = ? AND (expires IS NULL OR expires > ?)`, queue, key, tx.now)
	return r.text()
}

// takeKeyFor holds a row's key for its period.
func (tx *txn) takeKeyFor(r *adapters.Row) {
	tx.exec(`INSERT OR REPLACE INTO unique_keys VALUES (?, ?, ?, NULL, ?)`, r.Queue, r.Unique, r.ID, tx.now.add(r.UniqueFor))
	// Each key that is taken frees two, so expired ones never pile up.
	tx.exec(`DELETE FROM unique_keys WHERE (queue, key) IN (
		SELECT queue, key FROM unique_keys INDEXED BY unique_keys_by_expiry WHERE expires <= ? LIMIT 2)`, tx.now)
}

// takeKeys gives tasks their keys, which the caller has seen to be free.
func (tx *txn) takeKeys(tasks set) {
	tx.execOn(tasks, `INSERT OR REPLACE INTO unique_keys SELECT queue, unique_key, id, seq, NULL FROM task_bodies WHERE seq IN ()`)
}

func (tx *txn) retakeKey(t *task) {
	r, _ := tx.first(`SELECT unique_key FROM task_bodies WHERE seq = ?`, t.seq)
	if tx.holder(t.queue, r.text()) == "" {
		tx.takeKeys(setOf([]int64{t.seq}))
	}
}

func (tx *txn) freeKeys(seqs ...int64) {
	tx.execOn(setOf(seqs), `DELETE FROM unique_keys WHERE seq IN ()`)
}
