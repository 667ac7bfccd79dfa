package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// Change implements [adapters.Inspector]. It acts on a task's row if there is one, and
// else on its record and its message.
func (d *Driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if change.Action == adapters.PauseKey {
		return d.tables[0].Change(ctx, change, ids) // keys take turns in the local table, and never in an outbox
	}
	errs := d.changeRows(ctx, d.inspector, change, ids)
	if change.Action != adapters.Await && change.Action != adapters.Edit {
		d.flush(ctx) // a retried task, or a follow-up; this process may have no forwarder
	}
	var plain []int
	for i, err := range errs {
		if errors.Is(err, adapters.ErrNotFound) {
			plain = append(plain, i)
		}
	}
	if len(plain) == 0 {
		return errs
	}
	answers := d.changePlain(ctx, change, batch.Pick(ids, plain))
	for n, i := range plain {
		errs[i] = batch.At(answers, n)
	}
	if change.Action == adapters.Delete && !d.broker.can.Records {
		d.deleteFromHistory(ctx, ids, plain, errs)
	}
	return batch.Part(errs, 0, len(ids))
}

// deleteFromHistory is for the plain tasks at some positions, whose records have been deleted. One that
// succeeded just before that has got a row meanwhile.
func (d *Driver) deleteFromHistory(ctx context.Context, ids []string, positions []int, errs []error) {
	positions = slices.DeleteFunc(positions, func(i int) bool { return errs[i] != nil })
	if len(positions) == 0 {
		return
	}
	deletion := adapters.Change{Action: adapters.Delete, Status: adapters.Finished}
	for n, err := range d.inspector.Change(ctx, deletion, batch.Pick(ids, positions)) {
		if !errors.Is(err, adapters.ErrNotFound) && !errors.Is(err, adapters.ErrWrongStatus) {
			errs[positions[n]] = err
		}
	}
}

func (d *Driver) changeRows(ctx context.Context, table adapters.Inspector, change adapters.Change, ids []string) []error {
	errs := table.Change(ctx, change, ids)
	if change.Action == adapters.Delete && !d.broker.can.Records {
		// The done log would still show those that had finished.
		var deleted []string
		for i, id := range ids {
			if batch.At(errs, i) == nil {
				deleted = append(deleted, id)
			}
		}
		d.changeRecords(ctx, adapters.Change{Action: adapters.Delete}, deleted)
	}
	return errs
}

// errAskBroker means that the broker has to act, as the record alone cannot.
var errAskBroker = errors.New("the broker has to act")

func (d *Driver) changePlain(ctx context.Context, change adapters.Change, ids []string) []error {
	if d.broker.can.Records {
		return d.broker.inspector.Change(ctx, change, ids)
	}
	errs := d.changeRecords(ctx, change, ids)
	var positions []int
	for i, err := range errs {
		if errors.Is(err, errAskBroker) || errors.Is(err, adapters.ErrNotFound) && change.Action != adapters.Skip {
			positions = append(positions, i)
		}
	}
	if len(positions) == 0 {
		return errs
	}
	if change.Action == adapters.Skip {
		change = adapters.Change{Action: adapters.Delete} // of the buried copy
	}
	answers := d.broker.inspector.Change(ctx, change, batch.Pick(ids, positions))
	var refused []string
	for n, i := range positions {
		switch err, recorded := batch.At(answers, n), errors.Is(errs[i], errAskBroker); {
		case recorded && change.Action == adapters.Delete && (errors.Is(err, adapters.ErrNotFound) || isNotOffered(err)):
			errs[i] = nil
		case recorded && change.Action == adapters.Retry && err != nil:
			errs[i], refused = err, append(refused, ids[i])
		case recorded || !isNotOffered(err): // an action that only the store offers finds no task without a record
			errs[i] = err
		}
	}
	d.warn("cannot record that a retry failed; the task is shown as waiting until it is retried again",
		batch.First(d.editRecords(ctx, refused, undoRetry)))
	return errs
}

// isNotOffered tells whether a broker has no such call, rather than that it could not reach every task.
func isNotOffered(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, adapters.ErrIncomplete)
}

func (d *Driver) changeRecords(ctx context.Context, change adapters.Change, ids []string) []error {
	return d.editRecords(ctx, ids, func(r *Record, s *step, now int64) error {
		if change.Action == adapters.Skip { // the task leaves the broker as a deleted one does, and joins the history
			row := adapters.Row{Message: r.Message, PushedAt: timeOf(r.PushedAt), Failures: r.failures()}
			s.insertion = &adapters.Insertion{Rows: []adapters.Row{d.tables[0].SkippedRow(row)}, Outcome: true}
		}
		return r.change(change, now)
	})
}

// editRecords applies edit to each record that there is, and returns an entry for each id.
// It writes a record, with what edit has added to its step, unless the error is another than errAskBroker.
func (d *Driver) editRecords(ctx context.Context, ids []string, edit func(r *Record, s *step, now int64) error) []error {
	errs, positions := make([]error, len(ids)), make([]int, len(ids))
	for i := range positions {
		positions[i] = i
	}
	for try := 0; try < 2*tries && len(positions) > 0; try++ {
		records, now, failure := d.readLiveRecords(ctx, batch.Pick(ids, positions))
		steps := make([]step, len(positions))
		for n, i := range positions {
			switch {
			case failure != nil:
				errs[i] = failure
			case records[n].State == "":
				errs[i] = adapters.ErrNotFound
			default:
				var s step
				errs[i] = edit(&records[n], &s, now)
				if errs[i] == nil || errors.Is(errs[i], errAskBroker) {
					s.record = d.write(&records[n], now, 0)
					steps[n] = s
				}
			}
		}
		var again []int
		for n, err := range d.commit(ctx, steps) {
			if err != nil {
				errs[positions[n]] = err
			}
			if errors.Is(err, adapters.ErrConflict) {
				again = append(again, positions[n])
			}
		}
		positions = again
	}
	return errs
}

// change applies an action to a record. A copy that is not buried meets the record when it is delivered.
func (r *Record) change(change adapters.Change, now int64) error {
	status := r.status(now)
	switch action := change.Action; {
	case r.State == Deleted || r.State == Moved:
		return adapters.ErrNotFound
	case r.Message.Tracked && action != adapters.Delete: // its row has been deleted
		return adapters.ErrNotFound
	case change.Status != "" && change.Status != status:
		return fmt.Errorf("%w: task %q is %s by now", adapters.ErrWrongStatus, r.Message.ID, status)
	case action == adapters.Await:
		r.Message.Awaited = true
		return nil
	case action == adapters.Delete, action == adapters.Skip && status == adapters.Failed:
		buried := r.CopyBuried
		r.end(Deleted, nil)
		if buried {
			return errAskBroker
		}
		return nil
	case action == adapters.Cancel && status != adapters.Failed && status != adapters.Finished:
		r.State, r.Cancelled, r.EndedAt, r.Progress, r.Message.Error = Failed, true, now, 0, "cancelled"
		return nil
	case action == adapters.Edit && status != adapters.Running && status != adapters.Finished:
		return errAskBroker
	case action == adapters.Retry && (r.State == Failed || r.State == Queued && r.CopyBuried): // the latter stopped half-way
		r.revive(now)
		if r.CopyBuried {
			return errAskBroker
		}
		return nil
	case action == adapters.Retry && status == adapters.Pending:
		return adapters.Unsupported("this broker cannot cut a delay short; SQLite, Postgres and Redis can")
	}
	return fmt.Errorf("%w: cannot %s task %q, which is %s", adapters.ErrWrongStatus, change.Action, r.Message.ID, status)
}

// undoRetry fails again a task whose copy the broker left buried.
func undoRetry(r *Record, _ *step, now int64) error {
	if r.State == Queued && r.CopyBuried {
		r.State, r.EndedAt = Failed, now
	}
	return nil
}

// purgedName is the record of when the queue was last purged. Records that are older
// are of tasks that are gone, and are left to expire.
const purgedName = "purged"

// Purge implements [adapters.Inspector]. Rows go first, and parents before their children,
// so that nothing is released or called for meanwhile.
func (d *Driver) Purge(ctx context.Context) error {
	if d.broker.can.Records {
		return d.rows.Purge(ctx) // it refuses, since every task can be listed and deleted
	}
	for _, table := range d.tables {
		if err := d.purgeTable(ctx, table); err != nil && !errors.Is(err, adapters.ErrNotFound) {
			return err
		}
	}
	// The broker need not have the queue yet if only rows have been pushed.
	if err := d.broker.inspector.Purge(ctx); err != nil && !errors.Is(err, adapters.ErrNotFound) {
		return err
	}
	_, now, err := d.config.Store.Get(ctx, nil)
	if err == nil {
		mark := &adapters.Write{Name: purgedName, Expect: adapters.AnyVersion, Value: strconv.AppendInt(nil, now.UnixMilli(), 10)}
		err = d.commit(ctx, []step{{record: mark}})[0]
	}
	if errors.Is(err, adapters.ErrNotFound) {
		return nil // nobody has used the store yet
	}
	return err
}

func (d *Driver) purgeTable(ctx context.Context, table *tasks.Driver) error {
	offloading := adapters.Inspect(d.config.Offload(table))
	_, start, err := d.config.Store.Get(ctx, nil)
	for query := (adapters.Query{Limit: adapters.MaxPage / 2}); err == nil; {
		var rows []adapters.Row
		if rows, query.Cursor, err = table.Table().List(ctx, query); err != nil {
			break
		}
		ids := make([]string, len(rows))
		for i := range rows {
			ids[i] = rows[i].ID
		}
		for _, failure := range d.changeRows(ctx, offloading, adapters.Change{Action: adapters.Delete}, ids) {
			if failure != nil && !errors.Is(failure, adapters.ErrNotFound) {
				return failure
			}
		}
		if query.Cursor == "" || len(rows) > 0 && rows[len(rows)-1].PushedAt.After(start) {
			break
		}
	}
	return err
}
