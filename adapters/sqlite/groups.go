package sqlite

import "cmp"

// membership is what a task has to do with a group. A group is a linked list: each task
// names the one ahead of it, and group_ends names the last. So a settle writes near
// the tasks that it has ended, and not in a place for each group.
type membership struct {
	group    string
	ahead    int64 // the number of the task ahead of it, or atFront; zero unless it is in the group
	debounce string

	irreplaceable, superseded bool
}

const atFront = -1

// setOutOfGroup is what a statement sets for tasks that leave their groups.
const setOutOfGroup = `, ahead = 0, debounce = NULL`

// followGroup has a task that is about to be saved join its group, leave it, or go on waiting there.
func (tx *txn) followGroup(old, t *task) {
	if t.state.hasRun() {
		t.debounce = ""
	} else if t.debounce != "" && (t.state == failed || t.state == forwarded) {
		t.irreplaceable = true
	}
	queued := t.state == waiting || t.state == delayed
	switch {
	case t.group == "":
	case t.ahead != 0 && (t.state == failed || t.state.hasRun()):
		tx.leaveGroup(old, t.lease < 0)
		t.ahead = 0
	case t.ahead == 0 && queued:
		t.state = inGroup
		for _, ahead := range tx.joinGroups(t.seq, t.seq) { // there is none after an error
			t.ahead = ahead
		}
		if t.ahead == atFront {
			tx.fronts = append(tx.fronts, t.seq)
		}
	case t.ahead > 0 && queued:
		t.state = inGroup
	}
}

// joinGroups puts a range of tasks at the back of their groups, and returns what is ahead of each.
func (tx *txn) joinGroups(first, last int64) (aheads []int64) {
	ends := map[string]int64{}
	for r := range tx.query(`SELECT seq, group_key,
		coalesce((SELECT seq FROM group_ends WHERE queue = task_bodies.queue AND key = group_key), ?)
		FROM task_bodies WHERE seq BETWEEN ? AND ?`, atFront, first, last) {
		seq, group := r.int(), r.text()
		aheads = append(aheads, cmp.Or(ends[group], r.int()))
		ends[group] = seq
	}
	tx.exec(`INSERT OR REPLACE INTO group_ends SELECT seq, queue, group_key FROM task_bodies WHERE seq BETWEEN ? AND ?`, first, last)
	return aheads
}

// leaveGroup unlinks a task, if it is in its group. A lease that was taken away pauses the group until its end.
func (tx *txn) leaveGroup(t *task, leaseTaken bool) {
	ahead := tx.number(`SELECT ahead FROM task_states WHERE seq = ?`, t.seq) // that one may have left since t was loaded
	if ahead == 0 {
		return
	}
	if leaseTaken && t.state == running {
		tx.exec(`DELETE FROM paused_groups INDEXED BY paused_groups_by_time WHERE until <= ?`, tx.now)
		tx.exec(`INSERT OR REPLACE INTO paused_groups VALUES (?, ?, ?)`, t.queue, t.group, t.at)
	}
	tx.exec(`UPDATE OR FAIL task_states SET ahead = 0 WHERE seq = ?`, t.seq)
	behind := tx.number(`SELECT seq FROM task_states WHERE ahead = ? AND ahead > 0`, t.seq)
	switch {
	case behind != 0:
		tx.exec(`UPDATE OR FAIL task_states SET ahead = ? WHERE seq = ?`, ahead, behind)
		if ahead == atFront {
			tx.fronts = append(tx.fronts, behind)
		}
	case ahead == atFront:
		tx.exec(`DELETE FROM group_ends WHERE seq = ?`, t.seq)
	default:
		tx.exec(`UPDATE OR FAIL group_ends SET seq = ? WHERE seq = ?`, ahead, t.seq)
	}
}

// advanceBehind lets the tasks run that are behind some that have just run. Their groups cannot be paused.
func (tx *txn) advanceBehind(queue string, ended set) {
	var seqs []int64
	for r := range tx.queryOn(ended, `SELECT seq, nullif(profile, 'default'), due > ?3, failing
		FROM task_states INDEXED BY states_in_group WHERE ahead IN () AND ahead > 0`, tx.now) {
		seqs = append(seqs, r.int())
		profile, to := r.profile(), waiting
		if r.bool() {
			to = delayed
		}
		if !r.bool() {
			tx.move(queue, profile, inGroup, to, 1)
		}
		tx.news[queue] = true
	}
	tx.execOn(setOf(seqs), `UPDATE OR FAIL task_states
		SET state = iif(due > ?3, 'delayed', 'waiting'), due = max(due, ?3), at = max(due, ?3), ahead = ?4 WHERE seq IN ()`, tx.now, atFront)
	tx.execOn(ended, `DELETE FROM group_ends WHERE seq IN ()`)
}

// advanceGroups queues the tasks that have come to the front of their groups, for the end of any pause.
func (tx *txn) advanceGroups() {
	for _, seq := range tx.fronts {
		old, _ := tx.load(seq)
		if old.ahead != atFront || old.state == running || old.state == forwarded {
			continue
		}
		t := old
		t.due = max(t.due, instant(tx.number(`SELECT until FROM paused_groups WHERE queue = ? AND key = ?`, t.queue, t.group)))
		if t.state == inGroup {
			t.due = max(t.due, tx.now)
		}
		t.enqueue(tx.now)
		tx.save(old, t)
	}
	tx.fronts = nil
}

// resumeGroup ends any pause of a task's group, if it is the first there.
func (tx *txn) resumeGroup(t *task) {
	if t.ahead == atFront {
		tx.exec(`DELETE FROM paused_groups WHERE queue = ? AND key = ?`, t.queue, t.group)
	}
}

func (tx *txn) hasPausedGroups() bool {
	return tx.number(`SELECT 1 FROM paused_groups INDEXED BY paused_groups_by_time WHERE until > ?`, tx.now) == 1
}
