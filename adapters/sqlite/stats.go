package sqlite

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
)

// maxPriorities bounds the search for the oldest task behind the heads of lanes.
const maxPriorities = 2000

func (s state) status() adapters.Status {
	if s == kept {
		return adapters.Finished
	}
	return adapters.Status(s)
}

func (q *queue) Stats(ctx context.Context) (adapters.Stats, error) {
	var stats adapters.Stats
	err := q.db.read(ctx, func(tx *txn) {
		stats = adapters.Stats{Counts: noCounts(), Profiles: map[string]adapters.Counts{}}
		stats.Paused = tx.number(`SELECT 1 FROM pauses WHERE queue = ?`, q.name) != 0
		add := func(profile string, status adapters.Status, n int64) {
			if stats.Profiles[profile] == nil {
				stats.Profiles[profile] = noCounts()
			}
			stats.Profiles[profile][status] += n
			stats.Counts[status] += n
		}
		oldest := q.oldestWaiting(tx)
		for r := range tx.query(`SELECT profile, state, n FROM counts WHERE queue = ? AND n > 0`, q.name) {
			profile, s, n := r.text(), state(r.text()), r.int()
			if s == pending || s == running {
				overdue, since := q.overdue(tx, profile, s)
				add(profile, adapters.Waiting, overdue)
				n, oldest = n-overdue, min(oldest, since)
			}
			add(profile, s.status(), n)
		}
		stats.Oldest = tx.now.since(oldest)
	})
	return stats, err
}

func noCounts() adapters.Counts {
	counts := adapters.Counts{}
	for _, status := range adapters.Statuses() {
		counts[status] = 0
	}
	return counts
}

// overdue counts the tasks whose delay or lease has run out since a worker last
// looked, and tells when the first did.
func (q *queue) overdue(tx *txn, profile string, s state) (n int64, since instant) {
	const tasks = ` FROM tasks INDEXED BY tasks_by_time
		WHERE state <> 'waiting' AND queue = ?1 AND state = +?2 AND at <= ?3 AND profile = ?4`
	r, _ := tx.first(`SELECT (SELECT count(*)`+tasks+`), coalesce((SELECT at`+tasks+` ORDER BY at LIMIT 1), ?3)`,
		q.name, s, tx.now, profile)
	return r.int(), r.instant()
}

// oldestWaiting returns the earliest due time of a waiting task. Within a lane
// and a priority that is the first task's, so it hops from one to the next.
func (q *queue) oldestWaiting(tx *txn) instant {
	const lower = ` FROM tasks INDEXED BY tasks_in_line
		WHERE state = 'waiting' AND tasks.queue = ?1 AND tasks.profile = `
	oldest, hops := tx.now, 0
	for r := range tx.query(`SELECT due, profile, lane, priority,
		EXISTS (SELECT 1`+lower+`heads.profile AND tasks.lane = heads.lane AND tasks.priority < heads.priority)
		FROM heads WHERE queue = ?1`, q.name) {
		oldest = min(oldest, r.instant())
		profile, lane, priority, more := r.text(), r.text(), r.int(), r.bool()
		for ; more && hops < maxPriorities; hops++ {
			var next *row
			if next, more = tx.first(`SELECT priority, due`+lower+`?2 AND lane = ?3 AND priority < ?4 ORDER BY priority DESC, due`,
				q.name, profile, lane, priority); more {
				priority, oldest = next.int(), min(oldest, next.instant())
			}
		}
	}
	return oldest
}
