package sqlite

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

func (q *queue) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if len(ids) > adapters.MaxPage {
		return batch.Fail(len(ids), fmt.Errorf("one change takes at most %d tasks, not %d", adapters.MaxPage, len(ids)))
	}
	var errs []error
	err := q.db.write(ctx, func(tx *txn) {
		errs = nil
		for i, id := range ids {
			errs = batch.Set(errs, len(ids), i, q.change(tx, change, id))
		}
	})
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	return errs
}

func (q *queue) change(tx *txn, change adapters.Change, id string) error {
	old, found := tx.find(q.name, id)
	if !found {
		return adapters.ErrNotFound
	}
	if change.Action == adapters.Delete {
		tx.remove(q.name, []int64{old.seq})
		tx.count(old.line, old.state, -1)
		return nil
	}
	t := old
	t.catchUp(tx.now)
	if !t.apply(change, tx.now) {
		return fmt.Errorf("%w: cannot %s task %q, which is %s", adapters.ErrWrongStatus, change.Action, id, t.state.status())
	}
	tx.save(old, t)
	return nil
}

// apply changes the task, and tells whether the action applies to it.
func (t *task) apply(change adapters.Change, now instant) bool {
	queued := t.state == pending || t.state == waiting
	switch action := change.Action; {
	case action == adapters.Retry && t.state == failed:
		t.tally, t.progress, t.recovered = adapters.Tally{}, 0, false
		t.schedule(now, 0)
	case action == adapters.Retry && t.state == pending:
		t.schedule(now, 0)
	case action == adapters.Cancel && (queued || t.state == running):
		if t.state == running {
			t.lease = -t.lease
		}
		t.state, t.at, t.error = failed, now, "cancelled"
	case action == adapters.Edit && (queued || t.state == failed):
		t.edit(change, now)
	case action == adapters.Await:
		t.awaited = true
		if t.state == finished {
			t.state = kept
		}
	default:
		return false
	}
	return true
}

func (t *task) edit(change adapters.Change, now instant) {
	if change.Priority != nil {
		t.priority = *change.Priority
	}
	if change.Profile != nil {
		t.profile = *change.Profile
	}
	// A task that waits already keeps its place unless it is put off.
	if change.Delay != nil && (t.state == pending || t.state == waiting && *change.Delay > 0) {
		t.schedule(now, *change.Delay)
	}
}

func (*queue) Purge(context.Context) error {
	return adapters.Unsupported("a SQLite queue is not purged in one step; list its tasks and delete them")
}

func (q *queue) Pause(ctx context.Context, paused bool) error {
	return q.db.write(ctx, func(tx *txn) {
		if paused {
			tx.exec(`INSERT OR IGNORE INTO pauses VALUES (?)`, q.name)
			return
		}
		tx.exec(`DELETE FROM pauses WHERE queue = ?`, q.name)
		tx.news[q.name] = true
	})
}
