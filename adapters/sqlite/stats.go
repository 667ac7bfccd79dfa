package sqlite

import (
	"context"
	"math"

	"github.com/slmq/go-slmq/adapters"
)

// maxPriorities bounds the search for the oldest waiting task.
const maxPriorities = 2000

func (q *table) Stats(ctx context.Context) (adapters.Stats, error) {
	var stats adapters.Stats
	err := q.db.read(ctx, func(tx *txn) {
		stats = adapters.NewStats()
		stats.Paused = tx.number(`SELECT paused FROM queues WHERE name = ?`, q.name) != 0
		for r := range tx.query(`SELECT profile, state, n FROM task_counts WHERE queue = ? AND n > 0`, q.name) {
			profile, s, n := r.text(), state(r.text()), r.int()
			if s.status() != "" {
				stats.Add(profile, s.status(), n)
			}
			switch s {
			case blocked:
				stats.Blocked += n
			case inGroup:
				stats.InGroup += n
			}
		}
		stats.Oldest = tx.now.since(min(q.oldestWaiting(tx), q.countOverdue(tx, &stats, delayed), q.countOverdue(tx, &stats, running)))
	})
	return stats, err
}

// countOverdue counts as waiting the tasks whose delay or lease has run out since a
// worker last looked, and tells when the first did.
func (q *table) countOverdue(tx *txn, stats *adapters.Stats, s state) instant {
	const due = ` AND queue = ?1 AND state = +?2 AND at <= ?3`
	const overdue = ` FROM task_states INDEXED BY states_by_time WHERE state <> 'waiting'` + due
	first, found := tx.first(`SELECT at`+overdue+` AND NOT failing ORDER BY at LIMIT 1`, q.name, s, tx.now)
	if !found {
		return tx.now
	}
	oldest := first.instant()
	move := func(profile string, n int64) {
		if n > 0 {
			stats.Add(profile, s.status(), -n)
			stats.Add(profile, adapters.Waiting, n)
		}
	}

	// Counting a range of the index is several times as quick as testing its entries, so the few exceptions are subtracted.
	n := tx.number(`SELECT count(*)`+overdue, q.name, s, tx.now) -
		tx.number(`SELECT count(*) FROM task_states INDEXED BY states_failing WHERE failing`+due, q.name, s, tx.now)
	if _, hasDefault := stats.Profiles[adapters.DefaultProfile]; !hasDefault || len(stats.Profiles) > 1 {
		for r := range tx.query(`SELECT profile, count(*)`+overdue+` AND NOT failing AND profile <> 'default' GROUP BY profile`, q.name, s, tx.now) {
			profile, ofProfile := r.text(), r.int()
			move(profile, ofProfile)
			n -= ofProfile
		}
	}
	move(adapters.DefaultProfile, n)
	return oldest
}

// oldestWaiting returns the earliest due time of a task that is in line or held back.
// Within a priority that is the first task's, so it hops from one to the next.
func (q *table) oldestWaiting(tx *txn) instant {
	oldest := tx.now
	if r, found := tx.first(`SELECT at`+upTo, q.name, held, never, 1); found {
		oldest = r.instant()
	}
	for _, line := range []string{`states_in_line WHERE profile = 'default'`, `states_in_other_lines WHERE profile <> 'default'`} {
		priority := int64(math.MaxInt64)
		for range maxPriorities {
			r, found := tx.first(`SELECT priority, due FROM task_states INDEXED BY `+line+`
				AND state = 'waiting' AND queue = ? AND priority < ? ORDER BY priority DESC, due`, q.name, priority)
			if !found {
				break
			}
			priority, oldest = r.int(), min(oldest, r.instant())
		}
	}
	return oldest
}
