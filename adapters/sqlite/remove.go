package sqlite

import (
	"github.com/slmq/go-slmq/adapters"
)

// removalColumns are all that the deletion of a task depends on.
const removalColumns = `seq, task_states.queue, profile, state, size, relations`

func (r *row) removal() task {
	return task{seq: r.int(), queue: r.text(), profile: r.text(), state: state(r.text()), size: r.int(), relations: decodeRelations(r.text())}
}

func (tx *txn) toRemove(sql string, args ...any) (tasks []task) {
	for r := range tx.query(sql, args...) {
		tasks = append(tasks, r.removal())
	}
	return tasks
}

// remove deletes tasks, and sends the signals that follow.
func (tx *txn) remove(tasks []task) {
	var seqs, holders []int64
	for i := range tasks {
		t := &tasks[i]
		seqs = append(seqs, t.seq)
		if t.unique && !t.hasEnded() {
			holders = append(holders, t.seq)
		}
		tx.count(t, -1)
		if t.links == "" {
			continue
		}
		from := sender{tasks: 1}
		if !t.hasEnded() {
			from.cause.ID = tx.idOf(t)
		}
		tx.send(t.links, events{adapters.OnAbandoned: !t.hasEnded(), adapters.OnDeleted: true, adapters.OnRetired: !t.state.hasRetired()}, from)
	}
	tx.freeKeys(holders...)
	set := setOf(seqs)
	tx.execOn(set, `DELETE FROM task_states WHERE seq IN ()`)
	tx.execOn(set, `DELETE FROM task_bodies WHERE seq IN ()`)
	tx.execOn(set, `DELETE FROM task_failures WHERE seq IN ()`)
}
