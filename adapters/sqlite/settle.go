package sqlite

import (
	"cmp"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// held is a settle with its receipt and its position in the exchange.
type held struct {
	*adapters.Settle
	receipt
	index int
}

// plain tells whether the settle is a success with nothing to store.
func (h *held) plain() bool { return h.Verb == adapters.Done && len(h.Result) == 0 }

func settleAll(tx *txn, queue string, settles []adapters.Settle, lease time.Duration) (errs []error) {
	all := make([]held, 0, len(settles))
	for i := range settles {
		if s := &settles[i]; s.Verb != adapters.Forget {
			r, _ := s.Delivery.Receipt.(receipt) // another driver's matches no task
			all = append(all, held{s, r, i})
		}
	}
	slices.SortFunc(all, func(a, b held) int { return cmp.Compare(a.seq, b.seq) })
	for run := range runs(all, func(a, b *held) bool {
		return a.plain() && b.plain() && a.seq+1 == b.seq && a.lease == b.lease && a.profile == b.profile && a.Tally == b.Tally
	}) {
		if run[0].plain() && finishRun(tx, queue, run) {
			continue
		}
		for _, h := range run {
			errs = batch.Set(errs, len(settles), h.index, settle(tx, h, lease))
		}
	}
	return errs
}

// finishRun is the short way for plain successes, and tells whether it served all.
func finishRun(tx *txn, queue string, run []held) bool {
	h := run[0]
	n := tx.exec(`UPDATE OR FAIL tasks SET state = 'finished', at = ?, attempts = ?, lost = ?, unknown = ?, progress = 1
		WHERE seq BETWEEN ? AND ? AND lease = ? AND state = 'running' AND NOT awaited`,
		tx.now, h.Tally.Attempts, h.Tally.Lost, h.Tally.Unknown, h.seq, run[len(run)-1].seq, h.lease)
	tx.move(line{queue: queue, profile: h.profile}, running, finished, n)
	all := n == int64(len(run))
	if all {
		tx.countBytes(queue, h.seq, run[len(run)-1].seq, 1)
	} else if n > 0 {
		tx.forgetBytes(queue)
	}
	return all
}

// settle accepts a lease that has run out as long as no claim has noticed: the
// task has had no other holder.
func settle(tx *txn, h held, lease time.Duration) error {
	old, found := tx.load(h.seq)
	switch {
	case found && old.lease == -h.lease:
		return adapters.ErrCancelled
	case !found || old.lease != h.lease, old.state != running && h.Verb == adapters.Renew:
		return adapters.ErrLeaseLost
	case old.state != running:
		return nil // a repeat
	}

	t := old
	switch h.Verb {
	case adapters.Renew:
		t.at = tx.now.add(lease)
		if h.Progress >= 0 { // SQLite has no NaN
			t.progress = h.Progress
		}
	case adapters.Done:
		t.state, t.at, t.tally, t.progress = finished, tx.now, h.Tally, 1
		if t.awaited {
			t.state = kept
		}
		tx.exec(`UPDATE OR FAIL tasks SET result = ? WHERE seq = ?`, h.Result, t.seq)
	case adapters.Release:
		t.state, t.tally, t.progress = waiting, h.Tally, 0
		if h.Delay > 0 {
			t.schedule(tx.now, h.Delay)
		}
		noteFailure(tx, &t, h.Error)
	case adapters.Bury:
		t.state, t.at, t.tally = failed, tx.now, h.Tally
		noteFailure(tx, &t, h.Error)
	default:
		t.state, t.progress = waiting, 0
	}
	tx.save(old, t)
	return nil
}

func noteFailure(tx *txn, t *task, text string) {
	if text == "" {
		return
	}
	t.error = text
	tx.exec(`INSERT OR FAIL INTO failures (seq, attempt, at, error) VALUES (?, ?, ?, ?)`, t.seq, t.tally.Attempts, tx.now, text)
	tx.exec(`DELETE FROM failures WHERE seq = ?1 AND n <= (
		SELECT n FROM failures WHERE seq = ?1 ORDER BY n DESC LIMIT 1 OFFSET ?2 + 0)`, t.seq, adapters.MaxFailures)
}
