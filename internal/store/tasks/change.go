package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// tries is how often an action is decided afresh on a task that workers keep changing.
const tries = 10

// Change implements [adapters.Inspector]. It reads each task, decides what the action
// means for it, and has the table apply that only if the task is still as it was read.
func (d *Driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if len(ids) > adapters.MaxPage {
		return batch.Fail(len(ids), fmt.Errorf("one change takes at most %d tasks, not %d", adapters.MaxPage, len(ids)))
	}
	if change.Action == adapters.PauseKey {
		return d.pauseKeys(ctx, change.Delay, ids)
	}
	errs, positions := make([]error, len(ids)), make([]int, len(ids))
	for i := range positions {
		positions[i] = i
	}
	for try := 0; try < tries && len(positions) > 0; try++ {
		var moved []int
		for n, err := range d.changeOnce(ctx, change, batch.Pick(ids, positions)) {
			if errs[positions[n]] = err; errors.Is(err, errMoved) {
				moved = append(moved, positions[n])
			}
		}
		positions = moved
	}
	return batch.Part(errs, 0, len(errs))
}

var errMoved = fmt.Errorf("%w: the task keeps changing", adapters.ErrWrongStatus)

// update is one that an action on some task calls for.
type update struct {
	adapters.Update
	table string
	task  int  // the position of that task
	other bool // it changes a related row, so ErrNotFound and ErrWrongStatus are ignored
}

// changeOnce returns an entry for each id.
func (d *Driver) changeOnce(ctx context.Context, change adapters.Change, ids []string) []error {
	rows, err := d.Lookup(ctx, ids, false)
	tops := rows
	if err == nil && (change.Action == adapters.Retry || change.Action == adapters.Skip) {
		tops, err = d.readTops(ctx, rows)
	}
	if err != nil {
		return batch.Fail(len(ids), err)
	}

	errs := make([]error, len(ids))
	var updates []update
	var tables []string
	for i := range rows {
		var own []update
		own, errs[i] = d.decide(ctx, change, &rows[i], &tops[i])
		for _, u := range own {
			u.task = i
			updates, tables = append(updates, u), append(tables, u.table)
		}
	}
	var outage error
	_ = d.inChunks(tables, func(table adapters.Table, positions []int) error {
		chunk := make([]adapters.Update, len(positions))
		for n, i := range positions {
			chunk[n] = updates[i].Update
		}
		answers := batch.Fail(len(chunk), outage)
		if outage == nil {
			answers = table.Update(ctx, chunk)
		}
		for n, err := range answers {
			u := &updates[positions[n]]
			errs[u.task] = cmp.Or(errs[u.task], u.verdict(err))
			if errors.Is(err, adapters.ErrUnreachable) {
				outage = err // each further chunk would wait as long
			}
		}
		return nil
	})
	return errs
}

// verdict returns what the table's answer to an update means for the action.
func (u *update) verdict(err error) error {
	switch {
	case u.other && (errors.Is(err, adapters.ErrNotFound) || errors.Is(err, adapters.ErrWrongStatus)):
		return nil
	case errors.Is(err, adapters.ErrWrongStatus):
		return errMoved
	}
	return err
}

// decide is the one place that says which action fits which task.
func (d *Driver) decide(ctx context.Context, change adapters.Change, row, top *adapters.Row) ([]update, error) {
	if row.State == 0 {
		return nil, adapters.ErrNotFound
	}
	if change.Status != "" && change.Status != row.Status() {
		return nil, fmt.Errorf("%w: task %q is %s by now", adapters.ErrWrongStatus, row.ID, row.Status())
	}
	u := update{Update: adapters.Update{ID: row.ID, From: row.State, Status: change.Status}, table: row.Queue}
	own := row.OwnStatus()
	queued := own == adapters.Pending || own == adapters.Waiting

	switch action := change.Action; {
	case action == adapters.Delete:
		u.From, u.Delete = 0, true
	case action == adapters.Await:
		u.From, u.Await = 0, true
		if row.Member { // the history keeps or drops a tree by its top
			top := topOf(row)
			return []update{u, {Update: adapters.Update{ID: top.id(), Await: true}, table: top.table, other: true}}, nil
		}
	case action == adapters.Cancel && (queued || own == adapters.Running):
		u.To, u.Error = adapters.StateBuried, "cancelled"
	case action == adapters.Edit && (queued || own == adapters.Failed):
		if err := d.edit(&u.Update, change, row); err != nil {
			return nil, err
		}
	case action == adapters.Retry && row.Superseded:
		return nil, fmt.Errorf("%w: a later push with the same debounce key has superseded the task, so its payload is out of date; delete it",
			adapters.ErrWrongStatus)
	case action == adapters.Retry && row.Status() == adapters.Failed:
		return d.retry(ctx, change, row, top)
	case action == adapters.Skip && row.Status() == adapters.Failed:
		return d.skip(ctx, change, row, top)
	case action == adapters.Retry && row.State == adapters.StateDelayed:
		u.Delay = new(time.Duration(0))
		if tally := row.Tally; tally.Retrying > 0 { // which has the rest of the delay, too
			tally.Retrying = 0
			u.Tally = &tally
		}
	case action == adapters.Retry && row.State == adapters.StateForwarded:
		return nil, fmt.Errorf("%w: the task has not failed, and only its broker can end its delay; cancel it, and then retry it", adapters.ErrWrongStatus)
	case action == adapters.Retry && row.State == adapters.StateInGroup:
		return nil, fmt.Errorf("%w: the task is waiting for an earlier one of its group", adapters.ErrWrongStatus)
	case action == adapters.Retry && own == adapters.Pending && len(dependenciesOf(row)) > 0:
		return nil, fmt.Errorf("%w: the task is waiting for others; retry those that have failed", adapters.ErrWrongStatus)
	case action == adapters.Retry && own == adapters.Pending:
		return nil, fmt.Errorf("%w: the task is waiting for its parent", adapters.ErrWrongStatus)
	case action != adapters.Retry && action != adapters.Cancel && action != adapters.Edit && action != adapters.Skip:
		return nil, adapters.Unsupported("there is no action %q", action)
	case own != row.Status():
		return nil, fmt.Errorf("%w: cannot %s a task that is %s itself; it is a descendant that failed", adapters.ErrWrongStatus, action, own)
	default:
		return nil, fmt.Errorf("%w: cannot %s task %q, which is %s", adapters.ErrWrongStatus, action, row.ID, own)
	}
	return []update{u}, nil
}

func (d *Driver) edit(u *adapters.Update, change adapters.Change, row *adapters.Row) error {
	queue := d.queueOf(row)
	sibling, err := d.config.Sibling(queue)
	switch can := sibling.Capabilities; {
	case err != nil:
		return err
	case row.NoJob:
		return fmt.Errorf("%w: the task has no job, and so no priority, profile or time; edit its children", adapters.ErrWrongStatus)
	case row.State == adapters.StateForwarded:
		return adapters.Unsupported("queue %q cannot edit a task that its broker holds; SQLite, Postgres and Redis can", queue)
	case change.Priority != nil && !can.Priorities, change.Profile != nil && !can.Profiles, change.Delay != nil && !can.Delays:
		return adapters.Unsupported("queue %q has no such setting for a task; SQLite, Postgres and Redis have priorities, profiles and delays", queue)
	case change.Profile != nil && *change.Profile == "":
		return errors.New("a profile cannot be empty")
	case row.State == adapters.StateBuried && change.Delay != nil && change.Priority == nil && change.Profile == nil:
		return fmt.Errorf("%w: a failed task has no time to run at; retry it first", adapters.ErrWrongStatus)
	}
	u.Priority, u.Profile = change.Priority, change.Profile
	// A task that waits already keeps its place unless it is put off.
	if change.Delay != nil && row.State != adapters.StateBuried && (row.State != adapters.StateReady || *change.Delay > 0) {
		u.Delay = new(max(*change.Delay, 0))
	}
	return nil
}

// retry gives a fresh start to a task that is buried, and to all that are buried below it.
func (d *Driver) retry(ctx context.Context, change adapters.Change, row, top *adapters.Row) ([]update, error) {
	return d.mendBuried(ctx, change, row, top, func(buried *adapters.Row) (adapters.Update, error) {
		u := adapters.Update{To: adapters.StateReady}
		if buried.Waits == 0 {
			u.Delay = new(time.Duration(0))
		}
		return u, nil
	})
}

// mendBuried applies an update, with a new tally, to a failed task if it is buried and to all that are buried
// below it. If mend refuses every one of them, its refusal is the error.
func (d *Driver) mendBuried(
	ctx context.Context, change adapters.Change, row, top *adapters.Row, mend func(*adapters.Row) (adapters.Update, error),
) (updates []update, err error) {
	var key *adapters.UniqueKey
	if top.Unique != "" {
		key = &adapters.UniqueKey{Queue: top.Queue, Key: top.Unique, ID: top.ID}
	}
	var refusal error
	visit := func(r *adapters.Row) (descend bool) {
		if r.State == adapters.StateBuried {
			u, err := mend(r)
			u.ID, u.From, u.Tally, u.NeedsKey = r.ID, r.State, new(adapters.Tally), key
			if err == nil {
				updates = append(updates, update{Update: u, table: r.Queue, other: r != row})
			}
			refusal = cmp.Or(refusal, err)
		}
		return r.Failed > 0 && !change.Alone
	}
	if visit(row) {
		err = d.Descendants(ctx, row, visit)
	}
	switch {
	case err != nil:
		return nil, err
	case len(updates) > 0:
		return updates, nil
	case refusal != nil:
		return nil, refusal
	case change.Alone:
		return nil, fmt.Errorf("%w: it is a descendant that failed", adapters.ErrWrongStatus)
	}
	return nil, fmt.Errorf("%w: a descendant was deleted, so the task can never finish", adapters.ErrWrongStatus)
}
