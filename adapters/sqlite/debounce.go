package sqlite

import (
	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// debounce adds a row, or gives its message to the last task with its key if that has not started.
func (q *table) debounce(tx *txn, row *adapters.Row) error {
	r, found := tx.first(`SELECT id, pushed, EXISTS (SELECT 1 FROM task_bodies WHERE id = ?3 AND queue = ?1), `+taskColumns+`
		FROM task_states INDEXED BY states_debounced CROSS JOIN task_bodies USING (seq)
		WHERE task_states.queue = ?1 AND debounce = ?2 ORDER BY seq DESC LIMIT 1`, q.name, row.Debounce, row.ID)
	id, pushed, repeat, old := r.text(), r.instant(), r.bool(), r.task()
	switch {
	case repeat:
		return nil
	case !found || old.hasStarted():
		tx.addRows([]*adapters.Row{row})
		return nil
	}

	header := envelope.AppendHeader(nil, row.Message)
	tx.exec(`UPDATE OR FAIL task_bodies SET header = ?, payload = ? WHERE seq = ?`, header, row.Payload, old.seq)
	t := old
	t.lane, t.profile, t.priority, t.awaited = row.Lane(), row.Profile, row.Priority, old.awaited || row.Awaited
	t.size, t.due = int64(len(header)+len(row.Payload)), tx.now.add(row.Delay)
	if row.MaxDelay > 0 {
		t.due = min(t.due, pushed.add(row.MaxDelay))
	}
	t.enqueue(tx.now)
	tx.save(old, t)
	return &adapters.ReplacedError{ID: id}
}

// hasStarted tells whether a task that has not been retried by a person was ever claimed.
func (t *task) hasStarted() bool { return t.lease != 0 || t.tally.Lost > 0 || t.state == forwarded }
