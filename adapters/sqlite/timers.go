package sqlite

import "math"

// chunk is the most tasks that one step moves, so that the lock is never held for long.
const chunk = 1000

const never = instant(math.MaxInt64)

// survey is what an exchange must know of a queue. One statement reads it all, so
// on most calls the timers, the history and the lanes cost nothing more.
type survey struct {
	delayEnd, leaseEnd, laneOpens instant // the first of each
	oldestFinished, oldestAwaited instant

	paused      bool
	hasKeyLines bool
	history     totals
	limits      string
	reopened    instant
}

func (q *table) survey(tx *txn) survey {
	const earliest = `coalesce((SELECT at FROM task_states INDEXED BY states_by_time WHERE state <> 'waiting' AND queue = ?1 AND state = `
	const orNever = ` ORDER BY at LIMIT 1), ?2), `
	r, _ := tx.first(`SELECT `+earliest+`'delayed'`+orNever+earliest+`'running'`+orNever+
		`coalesce((SELECT min(opens) FROM lanes WHERE queue = ?1), ?2), `+
		earliest+`'finished'`+orNever+earliest+`'awaited'`+orNever+
		`paused, EXISTS (SELECT 1 FROM key_lines WHERE queue = ?1), history_tasks, history_bytes, limits, reopened
		FROM (SELECT 1) LEFT JOIN queues ON name = ?1`, q.name, never)
	unwritten := tx.history[q.name]
	return survey{
		delayEnd: r.instant(), leaseEnd: r.instant(), laneOpens: r.instant(), oldestFinished: r.instant(), oldestAwaited: r.instant(),
		paused: r.bool(), hasKeyLines: r.bool(),
		history: totals{r.int() + unwritten.tasks, r.int() + unwritten.bytes}, limits: r.text(), reopened: r.instant(),
	}
}

// upTo selects the earliest tasks in a state, up to a time and a number.
const upTo = ` FROM task_states INDEXED BY states_by_time
	WHERE state <> 'waiting' AND queue = ? AND state = +? AND at <= ? ORDER BY at LIMIT ? + 0`

// runTimers makes a chunk of those tasks wait whose delay or lease has run out, and
// returns when there may be more.
func (q *table) runTimers(tx *txn, s survey) instant {
	if s.delayEnd <= tx.now {
		q.promote(tx)
	}
	if s.leaseEnd <= tx.now {
		q.recover(tx)
	}
	return min(s.delayEnd, s.leaseEnd)
}

func (q *table) promote(tx *txn) {
	var seqs []int64
	for r := range tx.query(`SELECT seq, profile, failing`+upTo, q.name, delayed, tx.now, chunk) {
		seqs = append(seqs, r.int())
		if profile, failing := r.text(), r.bool(); !failing {
			tx.move(q.name, profile, delayed, waiting, 1)
		}
	}
	tx.execOn(setOf(seqs), `UPDATE OR FAIL task_states SET state = 'waiting' WHERE seq IN ()`)
}

func (q *table) recover(tx *txn) {
	var seqs []int64
	for r := range tx.query(`SELECT seq`+upTo, q.name, running, tx.now, chunk) {
		seqs = append(seqs, r.int())
	}
	for _, seq := range seqs {
		old, _ := tx.load(seq)
		t := old
		t.catchUp(tx.now)
		tx.save(old, t)
	}
	tx.exec(`DELETE FROM limit_slots WHERE expires <= ?`, tx.now)
}
