package sqlite

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// membership is what a task has to do with a group.
type membership struct {
	group    string
	place    int64 // zero unless it is in the group
	debounce string
}

// leaveGroups is what a statement sets for tasks that leave their groups.
const leaveGroups = `, place = NULL, debounce = NULL`

// followGroup has a task that is about to be saved join its group, or leave it. One that joins waits
// there, until advanceGroups finds it to be the first.
func (tx *txn) followGroup(old, t *task) {
	queued := t.state == waiting || t.state == delayed
	switch {
	case t.group == "":
	case t.place != 0 && (t.state == failed || t.state.hasRun()):
		tx.leaveGroup(old, t.lease < 0)
		t.place, t.debounce = 0, ""
	case t.place == 0 && queued:
		t.state, t.place = inGroup, tx.nextNumbers(t.queue, 1)
		tx.noteGroup(t.queue, t.group)
	case old.state == inGroup && queued:
		t.state = inGroup
	}
}

// startGroups tells whether each of some new rows is the first in its group, and no group is paused. If not, it notes their groups.
func (tx *txn) startGroups(rows []*adapters.Row) bool {
	queue, groups := rows[0].Queue, make([]string, len(rows))
	for i, r := range rows {
		groups[i] = r.GroupKey
	}
	groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	if len(groups) == len(rows) && !tx.hasPausedGroups() &&
		tx.number(`SELECT 1 FROM json_each(?2) WHERE `+firstInGroup+` IS NOT NULL`, queue, textList(groups)) == 0 {
		return true
	}
	tx.groups[queue] = append(tx.groups[queue], groups...)
	return false
}

// leaveGroup notes that a task has gone from its group. A lease that was taken away pauses the group until its end.
func (tx *txn) leaveGroup(t *task, leaseTaken bool) {
	if leaseTaken && t.state == running {
		tx.exec(`DELETE FROM paused_groups INDEXED BY paused_groups_by_time WHERE until <= ?`, tx.now)
		tx.exec(`INSERT OR REPLACE INTO paused_groups VALUES (?, ?, ?)`, t.queue, t.group, t.at)
	}
	tx.noteGroup(t.queue, t.group)
}

// resumeGroup ends any pause of a task's group, if it is the first there.
func (tx *txn) resumeGroup(t *task) {
	if t.place != 0 && t.state != inGroup {
		tx.exec(`DELETE FROM paused_groups WHERE queue = ? AND key = ?`, t.queue, t.group)
	}
}

// noteGroup notes that a group's first task may have changed.
func (tx *txn) noteGroup(queue, group string) {
	if groups := tx.groups[queue]; len(groups) == 0 || groups[len(groups)-1] != group {
		tx.groups[queue] = append(groups, group)
	}
}

// firstInGroup selects the first task of the group "value" in queue ?1.
const firstInGroup = `(SELECT seq FROM task_states INDEXED BY states_in_group
	WHERE queue = ?1 AND group_key = value AND place IS NOT NULL ORDER BY place LIMIT 1)`

// advanceGroups lets the first task of each group that has changed run.
func (tx *txn) advanceGroups() {
	for queue, groups := range tx.groups {
		list := textList(groups)
		tx.advance(queue, list)
		tx.keepGroupsPaused(queue, list)
	}
	clear(tx.groups)
}

func (tx *txn) advance(queue, groups string) {
	for r := range tx.query(`UPDATE OR FAIL task_states SET state = iif(due > ?3, 'delayed', 'waiting'), due = max(due, ?3), at = max(due, ?3)
		WHERE seq IN (SELECT `+firstInGroup+` FROM json_each(?2)) AND +state = 'in group'
		RETURNING profile, due > ?3, failing`, queue, groups, tx.now) {
		profile, to := r.text(), waiting
		if r.bool() {
			to = delayed
		}
		if !r.bool() {
			tx.move(queue, profile, inGroup, to, 1)
		}
		tx.news[queue] = true
	}
}

// keepGroupsPaused puts off the first tasks of those of some groups that are paused.
func (tx *txn) keepGroupsPaused(queue, groups string) {
	if !tx.hasPausedGroups() {
		return
	}
	ends := map[int64]instant{} // by the task
	for r := range tx.query(`SELECT until, `+firstInGroup+` FROM json_each(?2)
		CROSS JOIN paused_groups ON queue = ?1 AND paused_groups.key = value WHERE until > ?3`, queue, groups, tx.now) {
		until := r.instant()
		ends[r.int()] = until
	}
	for seq, until := range ends {
		if old, found := tx.load(seq); found && old.due < until && old.state != running && old.state != forwarded {
			t := old
			t.due = until
			t.enqueue(tx.now)
			tx.save(old, t)
		}
	}
}

func (tx *txn) hasPausedGroups() bool {
	return tx.number(`SELECT 1 FROM paused_groups INDEXED BY paused_groups_by_time WHERE until > ?`, tx.now) == 1
}
