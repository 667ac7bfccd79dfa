package sqlite

// The size of a queue's history is a row of the counts table. It is stored negated,
// because readers of that table take every positive row for a number of tasks. While
// the row is absent nothing is counted, and the next trim measures the history anew.
const sizeRow = `queue = ?1 AND state = 'history-bytes'`

const taskSize = `octet_length(header) + coalesce(octet_length(payload), 0) + coalesce(octet_length(result), 0)`

// countBytes adds the finished tasks in a range to the size of the history, or with
// a sign of -1 subtracts them.
func (tx *txn) countBytes(queue string, first, last int64, sign int) {
	tx.exec(`UPDATE OR FAIL counts SET n = n - ?4 * (SELECT coalesce(sum(`+taskSize+`), 0) FROM tasks JOIN bodies USING (seq)
		WHERE tasks.seq BETWEEN ?2 AND ?3 AND +state = 'finished') WHERE `+sizeRow, queue, first, last, sign)
}

func (tx *txn) forgetBytes(queue string) { tx.exec(`DELETE FROM counts WHERE `+sizeRow, queue) }

const inHistory = ` FROM tasks INDEXED BY tasks_by_time JOIN bodies USING (seq)
	WHERE state <> 'waiting' AND tasks.queue = ?1 AND state = 'finished'`

func (tx *txn) historyBytes(queue string) int64 {
	r, found := tx.first(`SELECT -n FROM counts WHERE `+sizeRow, queue)
	if size := r.int(); found && size >= 0 {
		return size
	}
	size := tx.number(`SELECT sum(`+taskSize+`)`+inHistory, queue)
	tx.exec(`INSERT OR REPLACE INTO counts VALUES (?, 'history-bytes', '', ?)`, queue, -size)
	return size
}

// trimBytes deletes the oldest finished tasks, up to a number, until the rest fit.
func (q *queue) trimBytes(tx *txn, most int64) {
	if q.history.Bytes <= 0 {
		return
	}
	excess := tx.historyBytes(q.name) - q.history.Bytes
	if excess <= 0 {
		return
	}
	excess += q.history.Bytes / 64 // as with the count, so that most commits need not trim
	var n int64
	for r := range tx.query(`SELECT `+taskSize+inHistory+` ORDER BY at`, q.name) {
		n++
		excess -= r.int()
		if excess <= 0 || n == most {
			q.trim(tx, finished, never, n)
			return
		}
	}
	// Even the whole history is not enough. It is one huge task, or the size is too
	// high because a worker that does not count bytes has trimmed.
	tx.forgetBytes(q.name)
	if tx.historyBytes(q.name) > q.history.Bytes {
		q.trim(tx, finished, never, n)
	}
}
