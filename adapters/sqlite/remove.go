package sqlite

import (
	"github.com/slmq/go-slmq/adapters"
)

// removalColumns are all that the deletion of a task depends on.
const removalColumns = `seq, task_states.queue, profile, state, at, size, task_states.group_key, ` + relationColumns

func (r *row) removed() task {
	return task{
		seq: r.int(), queue: r.text(), profile: r.text(), state: state(r.text()), at: r.instant(), size: r.int(),
		membership: membership{group: r.text()}, relations: decodeRelations(r.text(), r.text()),
	}
}

// removal gathers tasks, to delete them together.
type removal struct{ seqs, keyHolders []int64 }

// add counts a task as gone, and sends the signals that follow.
func (r *removal) add(tx *txn, t *task) {
	r.seqs = append(r.seqs, t.seq)
	if t.unique && !t.hasEnded() {
		r.keyHolders = append(r.keyHolders, t.seq)
	}
	tx.count(t, -1)
	if t.group != "" && !t.state.hasRun() {
		tx.leaveGroup(t, t.state == running)
	}
	if t.links == "" {
		return
	}
	from := sender{tasks: 1}
	if !t.hasEnded() {
		from.cause.ID = tx.idOf(t)
	}
	tx.send(t.links, events{
		adapters.OnAbandoned: !t.hasEnded(), adapters.OnDeleted: true, adapters.OnRetired: !t.state.hasRetired(),
		adapters.OnDropped: !t.state.hasFinished() && !t.isStuck(),
	}, from)
}

func (r *removal) apply(tx *txn) {
	tx.freeKeys(r.keyHolders...)
	set := setOf(r.seqs)
	tx.execOn(set, `DELETE FROM task_states WHERE seq IN ()`)
	tx.execOn(set, `DELETE FROM task_bodies WHERE seq IN ()`)
	tx.execOn(set, `DELETE FROM task_failures WHERE seq IN ()`)
}

func (tx *txn) toRemove(sql string, args ...any) (tasks []task) {
	for r := range tx.query(sql, args...) {
		tasks = append(tasks, r.removed())
	}
	return tasks
}

// remove deletes tasks, and sends the signals that follow.
func (tx *txn) remove(tasks []task) {
	var all removal
	for i := range tasks {
		all.add(tx, &tasks[i])
	}
	all.apply(tx)
}
