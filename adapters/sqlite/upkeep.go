package sqlite

import (
	"math"
	"time"
)

// chunk is the most tasks that one step of upkeep moves, so that the lock is
// never held for long.
const chunk = 1000

const never = instant(math.MaxInt64)

// upkeep trims the history and, before a claim, makes those tasks wait whose
// delay or lease has run out. It tells whether the queue is paused, and how long
// it is until the next delay or lease runs out.
func (q *queue) upkeep(tx *txn, settled int, claiming bool) (paused bool, next time.Duration) {
	const earliest = `coalesce((SELECT at FROM tasks INDEXED BY tasks_by_time WHERE state <> 'waiting' AND queue = ?1 AND state = `
	const orNever = ` ORDER BY at LIMIT 1), ?2), `
	r, _ := tx.first(`SELECT `+
		earliest+`'pending'`+orNever+earliest+`'running'`+orNever+earliest+`'finished'`+orNever+earliest+`'kept'`+orNever+`
		(SELECT sum(n) FROM counts WHERE queue = ?1 AND state = 'finished'),
		EXISTS (SELECT 1 FROM pauses WHERE queue = ?1)`, q.name, never)
	delayEnd, leaseEnd, oldestFinished, oldestKept := r.instant(), r.instant(), r.instant(), r.instant()
	excess, paused := r.int()+tx.uncounted(q.name, finished)-int64(q.history.Count), r.bool()

	// Trimming a little more than is needed spares most commits the pages it dirties.
	most, cutoff := int64(chunk+settled), tx.now-instant(q.history.Age.Microseconds())
	if excess > 0 {
		q.trim(tx, finished, never, min(excess+int64(q.history.Count/64), most))
	}
	if oldestFinished <= cutoff {
		q.trim(tx, finished, cutoff, most)
	}
	if oldestKept <= cutoff {
		q.trim(tx, kept, cutoff, most)
	}
	q.trimBytes(tx, most)
	if claiming && delayEnd <= tx.now {
		q.promote(tx)
	}
	if claiming && leaseEnd <= tx.now {
		q.recover(tx)
	}
	return paused, min(delayEnd, leaseEnd, tx.now.add(time.Hour)).since(tx.now)
}

// uncounted returns the change to a count that is not yet flushed.
func (tx *txn) uncounted(queue string, s state) (n int64) {
	for c, change := range tx.counts {
		if c.queue == queue && c.state == s {
			n += change
		}
	}
	return n
}

// upTo selects the earliest tasks in a state, up to a time and a number.
const upTo = ` FROM tasks INDEXED BY tasks_by_time
	WHERE state <> 'waiting' AND queue = ? AND state = +? AND at <= ? ORDER BY at LIMIT ? + 0`

func (q *queue) trim(tx *txn, s state, until instant, most int64) {
	var seqs []int64
	for r := range tx.query(`SELECT seq, profile`+upTo, q.name, s, until, most) {
		seqs = append(seqs, r.int())
		tx.count(line{queue: q.name, profile: r.text()}, s, -1)
	}
	tx.remove(q.name, seqs)
}

func (q *queue) promote(tx *txn) {
	var seqs []int64
	for r := range tx.query(`SELECT seq, profile, lane`+upTo, q.name, pending, tx.now, chunk) {
		seqs = append(seqs, r.int())
		tx.move(line{q.name, r.text(), r.text()}, pending, waiting, 1)
	}
	for first, last := range ranges(seqs) {
		tx.exec(`UPDATE OR FAIL tasks SET state = 'waiting' WHERE seq BETWEEN ? AND ?`, first, last)
	}
}

func (q *queue) recover(tx *txn) {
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
}
