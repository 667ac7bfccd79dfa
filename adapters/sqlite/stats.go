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
		delays := map[string]int64{} // by profile
		stats.Paused = tx.number(`SELECT paused FROM queues WHERE name = ?`, q.name) != 0
		for r := range tx.query(`SELECT profile, state, n FROM task_counts WHERE queue = ? AND n > 0`, q.name) {
			profile, s, n := r.text(), state(r.text()), r.int()
			if s.status() != "" {
				stats.Add(profile, s.status(), n)
			}
			switch s {
			case delayed:
				delays[profile] = n
			case blocked:
				stats.Blocked += n
			case inGroup:
				stats.InGroup += n
			}
		}
		stats.Oldest = tx.now.since(min(q.oldestWaiting(tx), q.firstOverdue(tx, delayed), q.firstOverdue(tx, running)))

		// The tasks whose delay or lease has run out since a worker last looked count as waiting.
		onlyDefault := len(stats.Profiles) == 1 && stats.Profiles[adapters.DefaultProfile] != nil
		overdueDelays, estimated := q.countOverdueDelays(tx, delays, onlyDefault)
		stats.Estimated = estimated
		for s, overdue := range map[state]map[string]int64{
			delayed: overdueDelays, running: q.countBetween(tx, running, -never, tx.now, onlyDefault),
		} {
			for profile, n := range overdue {
				if n > 0 {
					stats.Add(profile, s.status(), -n)
					stats.Add(profile, adapters.Waiting, n)
				}
			}
		}
	})
	return stats, err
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
