package sqlite

import (
	"iter"
	"slices"
)

// state is where a task stands in the database.
type state string

const (
	pending  state = "pending"
	waiting  state = "waiting"
	running  state = "running"
	finished state = "finished"
	kept     state = "kept" // finished and awaited, so not counted against the history
	failed   state = "failed"
)

// line is the tasks that are claimed strictly in order: one lane of one profile.
type line struct{ queue, profile, lane string }

type counter struct {
	queue, profile string
	state          state
}

// txn is a transaction. It notes which tasks enter and leave each state, and
// brings the counts and the heads of the lanes up to date once, not once a task.
type txn struct {
	*conn
	now instant

	counts  map[counter]int64
	changed map[line]bool
	news    map[string]bool // the queues whose waiting claims should look again
}

func (db *database) newTxn(c *conn) *txn {
	return &txn{
		conn: c, now: instant(db.clock().UnixMicro()),
		counts: map[counter]int64{}, changed: map[line]bool{}, news: map[string]bool{},
	}
}

// count notes that n tasks of a line have entered a state, or left it if n is negative.
func (tx *txn) count(l line, s state, n int64) {
	tx.counts[counter{l.queue, l.profile, s}] += n
	if s == waiting {
		tx.changed[l] = true
	}
	if n > 0 && (s == waiting || s == pending) {
		tx.news[l.queue] = true
	}
}

func (tx *txn) move(l line, from, to state, n int64) {
	tx.count(l, from, -n)
	tx.count(l, to, n)
}

// flush writes what count has noted.
func (tx *txn) flush() {
	for c, n := range tx.counts {
		if n != 0 {
			tx.exec(`INSERT OR FAIL INTO counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n`,
				c.queue, c.state, c.profile, n)
		}
	}
	for l := range tx.changed {
		tx.updateHead(l)
	}
	clear(tx.counts)
	clear(tx.changed)
}

func (tx *txn) updateHead(l line) {
	for head := range tx.places(l, 0) {
		// An unchanged head must dirty no page: that is every push to a backlog.
		tx.exec(`INSERT OR FAIL INTO heads VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
			SET priority = excluded.priority, due = excluded.due, seq = excluded.seq
			WHERE (priority, due, seq) <> (excluded.priority, excluded.due, excluded.seq)`,
			l.queue, l.profile, l.lane, head.priority, head.due, head.seq)
		return
	}
	tx.exec(`DELETE FROM heads WHERE queue = ? AND profile = ? AND lane = ?`, l.queue, l.profile, l.lane)
}

// remove deletes tasks, which the caller counts.
func (tx *txn) remove(queue string, seqs []int64) {
	for first, last := range ranges(seqs) {
		tx.countBytes(queue, first, last, -1)
		tx.exec(`DELETE FROM tasks WHERE seq BETWEEN ? AND ?`, first, last)
		tx.exec(`DELETE FROM bodies WHERE seq BETWEEN ? AND ?`, first, last)
		tx.exec(`DELETE FROM failures WHERE seq BETWEEN ? AND ?`, first, last)
	}
}

// ranges sorts numbers, and yields the ends of each stretch of consecutive ones.
// Tasks mostly travel in the order of their push, so one statement serves many.
func ranges(seqs []int64) iter.Seq2[int64, int64] {
	slices.Sort(seqs)
	return func(yield func(first, last int64) bool) {
		for run := range runs(seqs, func(a, b *int64) bool { return *a+1 == *b }) {
			if !yield(run[0], run[len(run)-1]) {
				return
			}
		}
	}
}

// runs cuts items wherever one does not go together with the next.
func runs[T any](items []T, together func(a, b *T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start := 0
		for i := range items {
			if i+1 == len(items) || !together(&items[i], &items[i+1]) {
				if !yield(items[start : i+1]) {
					return
				}
				start = i + 1
			}
		}
	}
}
