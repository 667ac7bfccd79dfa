package sqlite

import "github.com/slmq/go-slmq/adapters"

type counter struct {
	queue, profile string
	state          state
}

// totals is the size of a queue's history.
type totals struct{ tasks, bytes int64 }

// txn is a transaction. It notes which tasks enter and leave each state, and
// brings the counts up to date once, not once a task.
type txn struct {
	*conn
	now instant

	counts  map[counter]int64
	history map[string]totals // by queue
	news    map[string]bool   // the queues whose waiting claims should look again
	waves   map[string]*wave  // by queue

	fronts []int64 // tasks that have come to the front of their groups, for advanceGroups

	lastLinks   string
	lastDecoded []adapters.Link
}

func (db *database) newTxn(c *conn) *txn {
	if db.guard != "" {
		c.number(db.guard)
	}
	return &txn{
		conn: c, now: instant(db.clock().UnixMicro()),
		counts: map[counter]int64{}, history: map[string]totals{}, news: map[string]bool{}, waves: map[string]*wave{},
	}
}

// count notes that n tasks like t have entered its state, or left it if n is negative.
func (tx *txn) count(t *task, n int64) {
	tx.counts[counter{t.queue, t.profile, t.counted()}] += n
	switch {
	case t.state == finished:
		tx.addToHistory(t.queue, n, n*(t.size+t.Bytes))
	case n > 0 && (t.state == waiting || t.state == delayed):
		tx.news[t.queue] = true
	}
}

// move counts tasks that are not failing, and leaves the history to the caller.
func (tx *txn) move(queue, profile string, from, to state, n int64) {
	tx.counts[counter{queue, profile, from}] -= n
	tx.counts[counter{queue, profile, to}] += n
	if to == waiting {
		tx.news[queue] = true
	}
}

func (tx *txn) addToHistory(queue string, tasks, bytes int64) {
	sum := tx.history[queue]
	tx.history[queue] = totals{sum.tasks + tasks, sum.bytes + bytes}
}

// nextNumbers returns the first of n numbers that are higher than any that a queue has had.
func (tx *txn) nextNumbers(queue string, n int64) (first int64) {
	for r := range tx.query(`INSERT OR FAIL INTO queues (name, last_number) VALUES (?1, ?2)
		ON CONFLICT DO UPDATE SET last_number = last_number + ?2 RETURNING last_number`, queue, n) {
		first = r.int() - n + 1
	}
	return first
}

// flush writes the counts.
func (tx *txn) flush() {
	for c, n := range tx.counts {
		if n == 0 {
			continue
		}
		tx.exec(`INSERT OR FAIL INTO task_counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n`,
			c.queue, c.state, c.profile, n)
		if n < 0 && c.profile != adapters.DefaultProfile {
			tx.exec(`DELETE FROM task_counts WHERE queue = ? AND state = ? AND profile = ? AND n = 0`, c.queue, c.state, c.profile)
		}
	}
	for queue, change := range tx.history {
		tx.exec(`INSERT OR FAIL INTO queues (name, history_tasks, history_bytes) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
			SET history_tasks = history_tasks + excluded.history_tasks, history_bytes = history_bytes + excluded.history_bytes`,
			queue, change.tasks, change.bytes)
	}
	clear(tx.counts)
	clear(tx.history)
}
