package sqlite

import (
	"cmp"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// settle is a settle with its receipt and its position in the exchange.
type settle struct {
	*adapters.Settle
	*receipt
	index int

	// finishesAs is set for the success of a task that has no counters. Most settles
	// are such, and need not read their tasks.
	finishesAs state
}

func newSettle(s *adapters.Settle, index int) settle {
	r, ok := s.Delivery.Receipt.(*receipt)
	if !ok {
		r = new(receipt) // another driver's matches no task
	}
	result := settle{Settle: s, receipt: r, index: index}
	t := task{state: success, awaited: r.awaited, relations: r.relations}
	if s.Verb == adapters.Done && s.Growth == nil && t.Counters == (adapters.Counters{}) {
		t.classify()
		result.finishesAs = t.state
	}
	return result
}

func setOfSettles(settles []settle) set {
	seqs := make([]int64, len(settles))
	for i := range settles {
		seqs[i] = settles[i].seq
	}
	return setOf(seqs)
}

func (q *table) settleAll(tx *txn, settles []adapters.Settle, c adapters.Claim) (errs []error) {
	if len(settles) == 0 {
		return nil
	}
	all := make([]settle, len(settles))
	for i := range settles {
		all[i] = newSettle(&settles[i], i)
	}
	slices.SortFunc(all, func(a, b settle) int { return cmp.Or(cmp.Compare(a.lease, b.lease), cmp.Compare(a.seq, b.seq)) })
	q.settleSlots(tx, all, c)
	for run := range runs(all, func(a, b *settle) bool {
		return a.finishesAs == b.finishesAs && a.lease == b.lease && a.profile == b.profile && a.awaited == b.awaited && a.Tally == b.Tally
	}) {
		if run[0].finishesAs != "" && q.finishTogether(tx, run) {
			continue
		}
		for _, s := range run {
			errs = batch.Set(errs, len(settles), s.index, s.apply(tx, c.Lease))
		}
	}
	tx.propagate()
	return errs
}

// finishTogether finishes tasks in one statement if all are as they were claimed, and
// tells whether they were.
func (q *table) finishTogether(tx *txn, run []settle) bool {
	first, n, tasks := run[0], int64(len(run)), setOfSettles(run)
	var unchanged int64
	for r := range tx.queryOn(tasks, `SELECT count(*) FROM task_states
		WHERE seq IN () AND lease = ?3 AND +state = 'running' AND awaited = ?4`, first.lease, first.awaited) {
		unchanged += r.int()
	}
	if unchanged != n {
		return false
	}
	var leaving string
	if slices.ContainsFunc(run, func(s settle) bool { return s.inGroup }) {
		leaving = setOutOfGroup
		tx.advanceBehind(q.name, tasks)
	}
	tx.execOn(tasks, `UPDATE OR FAIL task_states
		SET state = ?3, at = ?4, attempts = ?5, lost = ?6, unknown = ?7, retrying = ?8, progress = 1`+leaving+` WHERE seq IN ()`,
		first.finishesAs, tx.now, first.Tally.Attempts, first.Tally.Lost, first.Tally.Unknown, first.Tally.Retrying)
	tx.move(q.name, first.profile, running, first.finishesAs, n)

	happened := events{adapters.OnRan: true, adapters.OnFinished: true, adapters.OnRetired: first.finishesAs.hasRetired()}
	var holders []int64
	var total int64
	for siblings := range runs(run, func(a, b *settle) bool { return a.relations == b.relations }) {
		from, shared := sender{tasks: len(siblings)}, siblings[0].relations
		for _, s := range siblings {
			from.bytes += s.size + int64(len(s.Result))
			if len(s.Result) > 0 {
				tx.exec(`UPDATE OR FAIL task_states SET result = ?, size = size + ? WHERE seq = ?`, s.Result, len(s.Result), s.seq)
			}
			if shared.unique {
				holders = append(holders, s.seq)
			}
		}
		tx.send(shared.links, happened, from)
		total += from.bytes
	}
	tx.freeKeys(holders...)
	if first.finishesAs == finished {
		tx.addToHistory(q.name, n, total)
	}
	return true
}

// apply accepts a lease that has run out as long as no claim has noticed: the
// task has had no other holder.
func (s *settle) apply(tx *txn, lease time.Duration) error {
	if s.Verb == adapters.Forget {
		return nil
	}
	old, found := tx.load(s.seq)
	switch {
	case found && old.lease == -s.lease:
		return adapters.ErrCancelled
	case !found || old.lease != s.lease, old.state != running && s.Verb == adapters.Renew:
		return adapters.ErrLeaseLost
	case old.state != running:
		return nil // a repeat
	}

	t := old
	switch s.Verb {
	case adapters.Renew:
		t.at = tx.now.add(lease)
		if s.Progress >= 0 { // SQLite has no NaN
			t.progress = s.Progress
		}
	case adapters.Done:
		t.tally = s.Tally
		tx.succeed(&t, s.Result, s.Growth)
	case adapters.Release:
		t.tally, t.progress = s.Tally, 0
		if s.Delay > 0 {
			t.due = tx.now.add(s.Delay)
		}
		t.enqueue(tx.now)
		tx.noteFailure(&t, s.Error)
	case adapters.Bury:
		t.state, t.at, t.tally = failed, tx.now, s.Tally
		tx.noteFailure(&t, s.Error)
	default:
		t.state, t.progress = waiting, 0
	}
	tx.save(old, t)
	return nil
}

// succeed records that a task's job has run. The caller saves the task.
func (tx *txn) succeed(t *task, result []byte, growth *adapters.Growth) {
	t.state, t.progress, t.size = success, 1, t.size+int64(len(result))
	if len(result) > 0 {
		tx.exec(`UPDATE OR FAIL task_states SET result = ? WHERE seq = ?`, result, t.seq)
	}
	tx.grow(t, growth)
}

func (tx *txn) noteFailure(t *task, text string) {
	if text == "" {
		return
	}
	t.error = text
	tx.addFailure(t.seq, adapters.Failure{Attempt: t.tally.Attempts, At: tx.now.time(), Error: text})
	tx.exec(`DELETE FROM task_failures WHERE seq = ?1 AND n <= (
		SELECT n FROM task_failures WHERE seq = ?1 ORDER BY n DESC LIMIT 1 OFFSET ?2 + 0)`, t.seq, adapters.MaxFailures)
}

func (tx *txn) addFailure(seq int64, f adapters.Failure) {
	tx.exec(`INSERT OR FAIL INTO task_failures (seq, attempt, at, error) VALUES (?, ?, ?, ?)`, seq, f.Attempt, f.At.UnixMicro(), f.Error)
}
