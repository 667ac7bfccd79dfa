package mirror

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
)

// Stats implements [adapters.Inspector]. Each task is counted by the broker or by a table, and not by both.
func (d *Driver) Stats(ctx context.Context) (adapters.Stats, error) {
	// The outbox comes before the broker and the local table after it, in the order in
	// which tasks move, so that none is missed.
	var parts []adapters.Stats
	add := func(table adapters.Inspector) error {
		stats, err := table.Stats(ctx)
		if errors.Is(err, adapters.ErrNotFound) { // nobody has used the store yet
			return nil
		}
		parts = append(parts, stats)
		return err
	}
	if d.outbox != "" {
		if err := add(d.rows); err != nil {
			return adapters.Stats{}, err
		}
	}
	stats, err := d.broker.inspector.Stats(ctx)
	if err == nil {
		err = add(d.tables[0])
	}
	if err != nil || len(parts) == 0 {
		return stats, err
	}
	for _, part := range parts {
		addStats(&stats, part)
	}
	return stats, d.countWaitingCopies(ctx, stats.Counts)
}

func addStats(sum *adapters.Stats, part adapters.Stats) {
	sum.Paused, sum.Oldest = sum.Paused || part.Paused, max(sum.Oldest, part.Oldest)
	sum.Counts = addCounts(sum.Counts, part.Counts)
	for profile, counts := range part.Profiles {
		if sum.Profiles != nil {
			sum.Profiles[profile] = addCounts(sum.Profiles[profile], counts)
		}
	}
}

func addCounts(sum, part adapters.Counts) adapters.Counts {
	if sum == nil {
		sum = adapters.Counts{}
	}
	for status, n := range part {
		sum[status] += n
	}
	return sum
}

// countWaitingCopies counts the copies that wait for a lease to run out as running.
func (d *Driver) countWaitingCopies(ctx context.Context, counts adapters.Counts) error {
	if d.broker.can.Records || counts[adapters.Pending] == 0 {
		return nil
	}
	notes, err := d.config.Store.Due(ctx, d.waitingCopies(), 0, int(min(counts[adapters.Pending], adapters.MaxPage)))
	counts[adapters.Pending] -= int64(len(notes))
	counts[adapters.Running] += int64(len(notes))
	return err
}

// Pause implements [adapters.Inspector].
func (d *Driver) Pause(ctx context.Context, paused bool) error {
	err := d.tables[0].Pause(ctx, paused)
	// Someone without the store may have paused the broker.
	if err == nil && d.broker.can.Pauses && (!paused || d.broker.can.Records) {
		return d.broker.inspector.Pause(ctx, paused)
	}
	return err
}

// Find implements [adapters.Inspector]. It looks in the order in which tasks move.
func (d *Driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	plain, plainErr := d.findPlain(ctx, id)
	task, err := d.inspector.Find(ctx, id)
	switch {
	case errors.Is(err, adapters.ErrNotFound):
		return plain, plainErr
	case err == nil && task.Tracked && plainErr == nil:
		overlay(&task, plain)
	}
	return task, err
}

// overlay completes a forwarded row with what is known of its copy.
func overlay(task *adapters.Task, copy adapters.Task) {
	if task.Status == adapters.Waiting && copy.Status != adapters.Finished {
		task.Status, task.Tally, task.Error, task.Failures, task.DueAt = copy.Status, copy.Tally, copy.Error, copy.Failures, copy.DueAt
	}
	if task.Children == 0 {
		task.Progress = copy.Progress
	}
}

// findPlain returns a task as the broker or its record has it.
func (d *Driver) findPlain(ctx context.Context, id string) (adapters.Task, error) {
	if d.broker.can.Records {
		return d.broker.inspector.Find(ctx, id)
	}
	records, now, err := d.readLiveRecords(ctx, []string{id})
	if err != nil {
		return adapters.Task{}, err
	}
	r := &records[0]
	if r.State == Deleted || r.State == Moved {
		return adapters.Task{}, adapters.ErrNotFound
	}
	task := r.describe(now)
	if r.State == "" && d.hasRow(ctx, id) {
		return task, adapters.ErrNotFound // the broker's search is slow
	}
	if r.State != "" && (r.State != Failed || len(task.Payload) > 0) {
		return task, nil
	}
	buried, err := d.broker.inspector.Find(ctx, id)
	switch {
	case r.State != "":
		task.Payload = buried.Payload
		return task, nil
	case errors.Is(err, errors.ErrUnsupported):
		return buried, adapters.ErrNotFound
	}
	return buried, err
}

func (d *Driver) hasRow(ctx context.Context, id string) bool {
	rows, err := d.rows.Lookup(ctx, []string{id}, false)
	return err == nil && rows[0].State != 0
}

func (r *Record) describe(now int64) adapters.Task {
	task := adapters.Task{
		Message: r.Message, Status: r.status(now), Progress: r.Progress, Result: r.Result, Failures: r.failures(),
		PushedAt: timeOf(r.PushedAt), DueAt: timeOf(r.DueAt), EndedAt: timeOf(r.EndedAt),
	}
	if task.Delay = 0; r.State == Done {
		task.Progress = 1
	}
	return task
}

// readLiveRecords is readRecords for people: it gives no state to the record of a task that
// has been purged, and none to any if nobody has used the store yet.
func (d *Driver) readLiveRecords(ctx context.Context, ids []string) ([]Record, int64, error) {
	records, now, err := d.readRecords(ctx, ids)
	var purge []adapters.Record
	if err == nil {
		purge, _, err = d.config.Store.Get(ctx, []adapters.Key{{Part: d.part(), Name: purgedName}})
	}
	if errors.Is(err, adapters.ErrNotFound) {
		return make([]Record, len(ids)), now, nil
	} else if err != nil {
		return nil, 0, err
	}
	purgedAt, _ := strconv.ParseInt(string(purge[0].Value), 10, 64) // zero if it never was
	for i := range records {
		if r := &records[i]; (r.State == Queued || r.State == Failed) && max(r.PushedAt, r.LeaseEnd, r.EndedAt) <= purgedAt {
			r.State = ""
		}
	}
	return records, now, nil
}

// tableCursor is the form of a cursor beyond the broker's list: a table, and a cursor of its own.
const tableCursor = "table %d %q"

// List implements [adapters.Inspector]. In either order, the broker's tasks come first.
func (d *Driver) List(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	if query.Parent != "" || query.Tree != "" {
		return d.listTree(ctx, query)
	}
	var first int
	var cursor string
	if _, err := fmt.Sscanf(query.Cursor, tableCursor, &first, &cursor); err != nil {
		first, cursor = 0, ""
		if query.Status != adapters.Success || !d.broker.can.Records {
			if page, err = d.broker.inspector.List(ctx, query); err != nil || page.Next != "" {
				return page, err
			}
		}
	}
	for i := max(first, 0); i < len(d.tables); i, cursor = i+1, "" {
		rest := query
		rest.Cursor, rest.Limit = cursor, max(query.Limit-len(page.Tasks), 1)
		part, err := d.tables[i].List(ctx, rest)
		switch {
		case errors.Is(err, adapters.ErrNotFound): // nobody has used the store yet
			return page, nil
		case err != nil:
			return adapters.Page{}, err
		case len(page.Tasks) == query.Limit && (len(part.Tasks) > 0 || part.Next != ""):
			page.Next = fmt.Sprintf(tableCursor, i, cursor)
			return page, nil
		}
		if page.Tasks = append(page.Tasks, part.Tasks...); part.Next != "" {
			page.Next = fmt.Sprintf(tableCursor, i, part.Next)
			return page, nil
		}
	}
	return page, nil
}

func (d *Driver) listTree(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := d.rows.List(ctx, query)
	if errors.Is(err, adapters.ErrNotFound) { // a plain task is a tree of one
		task, err := d.Find(ctx, query.Tree+query.Parent)
		if task.Payload = nil; err == nil && query.Tree != "" {
			page.Tasks = append(page.Tasks, task)
		}
		return page, err
	}
	var ids []string
	var positions []int
	for i, task := range page.Tasks {
		if task.Tracked {
			ids, positions = append(ids, task.ID), append(positions, i)
		}
	}
	if len(ids) == 0 {
		return page, err
	}
	records, now, err := d.readRecords(ctx, ids)
	for n := 0; n < len(records) && err == nil; n++ {
		if records[n].State != "" && !records[n].isOver() {
			overlay(&page.Tasks[positions[n]], records[n].describe(now))
		}
	}
	return page, err
}
