package sqlite

import "github.com/slmq/go-slmq/adapters"

const (
	// between selects the tasks of queue ?1 in state ?2 whose delay or lease ends after ?3, and by ?4.
	between       = ` AND queue = ?1 AND state = +?2 AND at > ?3 AND at <= ?4`
	fromTimeIndex = ` FROM task_states INDEXED BY states_by_time WHERE state <> 'waiting'` + between

	manyOverdue = 10_000 // fewer are counted with no sample
	mostCounted = 25_000

	overdueSample, leastOverdueSample = 1000, 100
)

// firstOverdue returns when the first delay or lease ran out that no worker has noticed, or else now.
func (q *table) firstOverdue(tx *txn, s state) instant {
	if r, found := tx.first(`SELECT at`+fromTimeIndex+` AND NOT failing ORDER BY at LIMIT 1`, q.name, s, -never, tx.now); found {
		return r.instant()
	}
	return tx.now
}

// countOverdueDelays counts, by profile, those of the delayed tasks that have fallen due. While no worker
// runs they may be most of them, and it is then quicker to count the others. If both are very many, it estimates.
func (q *table) countOverdueDelays(tx *txn, delays map[string]int64, onlyDefault bool) (overdue map[string]int64, estimated bool) {
	if tx.number(`SELECT 1`+fromTimeIndex+` LIMIT 1 OFFSET ?5`, q.name, delayed, -never, tx.now, manyOverdue) == 0 {
		return q.countBetween(tx, delayed, -never, tx.now, onlyDefault), false
	}
	overdue, sampleSize := q.estimateOverdue(tx, delays)
	var due, later int64
	for profile, n := range delays {
		due, later = due+overdue[profile], later+n-overdue[profile]
	}
	switch {
	case min(due, later) > mostCounted && sampleSize >= leastOverdueSample:
		return overdue, true
	case due < later:
		return q.countBetween(tx, delayed, -never, tx.now, onlyDefault), false
	}
	overdue = q.countBetween(tx, delayed, tx.now, never, onlyDefault)
	for profile, n := range delays {
		overdue[profile] = n - overdue[profile]
	}
	return overdue, false
}

// estimateOverdue goes by a sample of the table. It also returns how many of the queue's delayed tasks that had.
func (q *table) estimateOverdue(tx *txn, delays map[string]int64) (overdue map[string]int64, sampleSize int64) {
	overdue = map[string]int64{}
	for r := range tx.query(sampled+`SELECT profile, count(*) FILTER (WHERE at <= ?2), count(*) FROM task_states NOT INDEXED
		WHERE `+inSample+` AND queue = ?1 AND state = 'delayed' AND NOT failing GROUP BY profile`, q.name, tx.now, overdueSample) {
		profile, due, all := r.text(), r.int(), r.int()
		overdue[profile] = delays[profile] * due / all
		sampleSize += all
	}
	return overdue, sampleSize
}

// countBetween counts tasks by profile. Counting a range of the index is several times as quick as testing
// its entries, so the few exceptions are subtracted.
func (q *table) countBetween(tx *txn, s state, after, by instant, onlyDefault bool) map[string]int64 {
	args := []any{q.name, s, after, by}
	counts := map[string]int64{adapters.DefaultProfile: tx.number(`SELECT count(*)`+fromTimeIndex, args...)}
	if counts[adapters.DefaultProfile] == 0 {
		return counts
	}
	counts[adapters.DefaultProfile] -= tx.number(`SELECT count(*) FROM task_states INDEXED BY states_failing WHERE failing`+between, args...)
	if !onlyDefault {
		for r := range tx.query(`SELECT profile, count(*)`+fromTimeIndex+` AND NOT failing AND profile <> 'default' GROUP BY profile`, args...) {
			profile, n := r.text(), r.int()
			counts[profile] = n
			counts[adapters.DefaultProfile] -= n
		}
	}
	return counts
}
