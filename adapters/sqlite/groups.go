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

// groupSet names some groups of a queue, whose first tasks are not to be due before a time.
type groupSet struct {
	queue     string
	notBefore instant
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

// startGroups tells whether each of some new rows is the first in its group. If not, it notes their groups.
func (tx *txn) startGroups(rows []*adapters.Row) bool {
	queue, groups := rows[0].Queue, make([]string, len(rows))
	for i, r := range rows {
		groups[i] = r.GroupKey
	}
	groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	if len(groups) == len(rows) && tx.number(`SELECT 1 FROM json_each(?2) WHERE EXISTS (
		SELECT 1 FROM task_states INDEXED BY states_in_group WHERE queue = ?1 AND group_key = value AND place IS NOT NULL
	)`, queue, textList(groups)) == 0 {
		return true
	}
	set := groupSet{queue: queue}
	tx.groups[set] = append(tx.groups[set], groups...)
	return false
}

// leaveGroup notes that a task has gone from its group. The next waits out a lease that was taken away.
func (tx *txn) leaveGroup(t *task, leaseTaken bool) {
	set := groupSet{queue: t.queue}
	if leaseTaken && t.state == running {
		set.notBefore = t.at
	}
	tx.groups[set] = append(tx.groups[set], t.group)
}

// noteGroup notes that a group may have a new first task.
func (tx *txn) noteGroup(queue, group string) {
	set := groupSet{queue: queue}
	if groups := tx.groups[set]; len(groups) == 0 || groups[len(groups)-1] != group {
		tx.groups[set] = append(groups, group)
	}
}

// advanceGroups lets the first task of each group that has changed run.
func (tx *txn) advanceGroups() {
	for _, waitsOutLease := range []bool{true, false} { // a group may be in both kinds of set
		for set, groups := range tx.groups {
			if (set.notBefore != 0) == waitsOutLease {
				tx.advance(set.queue, groups, max(set.notBefore, tx.now))
			}
		}
	}
	clear(tx.groups)
}

func (tx *txn) advance(queue string, groups []string, due instant) {
	for r := range tx.query(`UPDATE OR FAIL task_states
		SET state = iif(max(due, ?3) > ?4, 'delayed', 'waiting'), due = max(due, ?3), at = max(due, ?3)
		WHERE seq IN (SELECT (
			SELECT seq FROM task_states INDEXED BY states_in_group
			WHERE queue = ?1 AND group_key = value AND place IS NOT NULL ORDER BY place LIMIT 1
		) FROM json_each(?2)) AND +state = 'in group' RETURNING profile, due > ?4, failing`, queue, textList(groups), due, tx.now) {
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
