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
	const overdue = ` FROM task_states INDEXED BY states_by_time
		WHERE state <> 'waiting' AND queue = ?1 AND state = +?2 AND at <= ?3 AND NOT failing`
	r, _ := tx.first(`SELECT count(*), coalesce(min(at), ?3)`+overdue+` AND profile = 'default'`, q.name, s, tx.now)
	n, oldest := r.int(), r.instant()
	move := func(profile string, n int64) {
		stats.Add(profile, s.status(), -n)
		stats.Add(profile, adapters.Waiting, n)
	}
	if n > 0 {
		move(adapters.DefaultProfile, n)
	}
	if _, onlyDefault := stats.Profiles[adapters.DefaultProfile]; onlyDefault && len(stats.Profiles) == 1 {
		return oldest // grouping is slow
	}
	for r := range tx.query(`SELECT profile, count(*), min(at)`+overdue+` AND profile <> 'default' GROUP BY profile`, q.name, s, tx.now) {
		move(r.text(), r.int())
		oldest = min(oldest, r.instant())
	}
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
