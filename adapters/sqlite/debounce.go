package sqlite

import (
	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// replaceable is a task that has not started, with the row that it is to be from now on.
type replaceable struct {
	stored task // zero if it is yet to be added
	pushed instant
	row    adapters.Row
}

// debounce adds rows, or gives their messages to the last tasks with their keys if those have not started.
// Of several rows with one key, only the last is written.
func (q *table) debounce(tx *txn, insertions []adapters.Insertion) (errs []error) {
	ids, keys := make([]string, len(insertions)), make([]string, len(insertions))
	for i, in := range insertions {
		ids[i], keys[i] = in.Rows[0].ID, in.Rows[0].Debounce
	}
	known := q.knownIDs(tx, ids)
	byKey, started := q.lastTasks(tx, keys)

	var added []*adapters.Row
	var replaced []*replaceable
	var superseded []int64
	for i, in := range insertions {
		row, t := in.Rows[0], byKey[keys[i]]
		switch {
		case known[row.ID]:
		case t == nil:
			t = &replaceable{pushed: tx.now, row: row}
			known[row.ID], byKey[keys[i]], added = true, t, append(added, &t.row)
			if seq, found := started[keys[i]]; found {
				superseded = append(superseded, seq)
			}
		default:
			if t.row.State == 0 {
				replaced = append(replaced, t)
			}
			if row.MaxDelay > 0 {
				row.Delay = min(row.Delay, t.pushed.add(row.MaxDelay).time().Sub(tx.now.time()))
			}
			row.ID, row.Awaited = t.row.ID, row.Awaited || t.row.Awaited
			t.row, errs = row, batch.Set(errs, len(insertions), i, error(&adapters.ReplacedError{ID: row.ID}))
		}
	}
	tx.execOn(setOf(superseded), `UPDATE OR FAIL task_states SET superseded = 1 WHERE seq IN ()`)
	tx.addRows(added)
	paused := len(replaced) > 0 && tx.hasPausedGroups()
	for _, t := range replaced {
		tx.replace(t.stored, &t.row)
		if paused {
			tx.fronts = append(tx.fronts, t.stored.seq)
		}
	}
	return errs
}

func (q *table) knownIDs(tx *txn, ids []string) map[string]bool {
	known := map[string]bool{}
	for r := range tx.query(`SELECT task_bodies.id FROM json_each(?2) AS ids
		CROSS JOIN task_bodies ON task_bodies.id = ids.value AND queue = ?1`, q.name, textList(ids)) {
		known[r.text()] = true
	}
	return known
}

// lastTasks finds the last tasks that have some keys. By key, it returns those that a push replaces, whose rows
// have only ids, and the numbers of the others, which have been claimed or have failed.
func (q *table) lastTasks(tx *txn, keys []string) (replaceables map[string]*replaceable, started map[string]int64) {
	replaceables, started = map[string]*replaceable{}, map[string]int64{}
	for r := range tx.query(`SELECT keys.key, pushed, task_bodies.id, `+taskColumns+`
		FROM json_each(?2) AS keys CROSS JOIN task_states CROSS JOIN task_bodies USING (seq)
		WHERE seq = (SELECT max(seq) FROM task_states INDEXED BY states_debounced WHERE queue = ?1 AND debounce = keys.value)`,
		q.name, textList(keys)) {
		key, t := keys[r.int()], &replaceable{pushed: r.instant()}
		t.row.ID, t.stored = r.text(), r.task()
		if t.stored.isReplaceable() {
			replaceables[key] = t
		} else {
			started[key] = t.stored.seq
		}
	}
	return replaceables, started
}

func (t *task) isReplaceable() bool { return t.lease == 0 && t.tally.Lost == 0 && !t.irreplaceable }

func (t *task) isSuperseded() bool { return t.superseded && t.state == failed }

// replace gives a task the message of a row, and starts its delay again.
func (tx *txn) replace(old task, row *adapters.Row) {
	header := envelope.AppendHeader(nil, row.Message)
	tx.exec(`UPDATE OR FAIL task_bodies SET header = ?, payload = ? WHERE seq = ?`, header, row.Payload, old.seq)
	t := old
	t.lane, t.profile, t.priority, t.awaited = row.Lane(), row.Profile, row.Priority, old.awaited || row.Awaited
	t.size, t.due = int64(len(header)+len(row.Payload)), tx.now.add(row.Delay)
	t.enqueue(tx.now)
	tx.save(old, t)
}
