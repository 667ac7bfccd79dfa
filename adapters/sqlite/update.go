package sqlite

import (
	"cmp"
	"context"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

func (q *table) Update(ctx context.Context, updates []adapters.Update) []error {
	var errs []error
	err := q.db.write(ctx, func(tx *txn) {
		errs = nil
		for i := range updates {
			errs = batch.Set(errs, len(updates), i, q.update(tx, &updates[i]))
			if updates[i].NeedsKey != nil {
				tx.propagate() // the top takes its key before the next update asks for it
			}
		}
		tx.propagate()
	})
	if err != nil {
		return batch.Fail(len(updates), err)
	}
	return errs
}

func (q *table) update(tx *txn, u *adapters.Update) error {
	old, found := tx.find(q.name, u.ID)
	if !found {
		return adapters.ErrNotFound
	}
	t := old
	t.catchUp(tx.now)
	if err := tx.allows(&t, u); err != nil {
		return err
	}
	if u.Delete {
		tx.remove([]task{old})
		if u.FreeKey != "" {
			tx.exec(`DELETE FROM unique_keys WHERE queue = ? AND key = ? AND id = ?`, q.name, u.FreeKey, u.ID)
		}
		return nil
	}

	if u.Delay != nil {
		tx.resumeGroup(&t)
	}
	t.edit(u, tx.now)
	if u.To == adapters.StateRan {
		tx.succeed(&t, u.Result, u.Growth)
	}
	if len(u.Failures) > 0 {
		tx.exec(`DELETE FROM task_failures WHERE seq = ?`, t.seq)
		for _, failure := range u.Failures {
			tx.addFailure(t.seq, failure)
		}
	}
	tx.save(old, t)
	return nil
}

func (tx *txn) allows(t *task, u *adapters.Update) error {
	seen := adapters.Row{State: t.state.public(), Counters: t.Counters}
	if u.From != 0 && u.From != seen.State || u.Status != "" && u.Status != seen.Status() {
		return adapters.ErrWrongStatus
	}
	if t.isSuperseded() && u.To == adapters.StateReady {
		return adapters.ErrWrongStatus
	}
	if key := u.NeedsKey; key != nil {
		if holder := tx.holder(key.Queue, key.Key); holder != "" && holder != key.ID {
			return &adapters.DuplicateError{Key: key.Key, ID: holder}
		}
	}
	return nil
}

// edit makes the changes of an update that touch nothing but the task's state.
func (t *task) edit(u *adapters.Update, now instant) {
	t.awaited, t.error = t.awaited || u.Await, cmp.Or(u.Error, t.error)
	if u.Priority != nil {
		t.priority = *u.Priority
	}
	if u.Profile != nil {
		t.profile = *u.Profile
	}
	if u.Tally != nil {
		t.tally, t.recovered = *u.Tally, false
	}
	if u.Delay != nil && t.waits > 0 {
		t.due, t.delay = 0, *u.Delay
	} else if u.Delay != nil {
		t.due, t.delay = now.add(*u.Delay), 0
	}

	switch {
	case t.state == running && u.To == adapters.StateBuried:
		t.lease = -t.lease
	case t.state == running && u.To != 0:
		t.lease = 0
	}
	switch {
	case u.To == adapters.StateBuried:
		t.state, t.at = failed, now
	case u.To == adapters.StateForwarded:
		t.state = forwarded
	case u.To == adapters.StateReady:
		t.progress = 0
		if t.waits == 0 && (t.delay > 0 || t.due == 0) {
			t.release(now)
		}
		t.enqueue(now)
	case t.state == delayed || t.state == waiting || t.state == held:
		t.enqueue(now) // a task that was held may belong in another lane by now
	}
}

func (q *table) Reserve(ctx context.Context, ids []string, counts []int) ([]int, error) {
	numbers := make([]int, len(ids))
	err := q.db.write(ctx, func(tx *txn) {
		clear(numbers)
		for i, id := range ids {
			if old, found := tx.find(q.name, id); found {
				t := old
				t.LastNumber += counts[i]
				tx.save(old, t)
				numbers[i] = t.LastNumber
			}
		}
	})
	return numbers, err
}
