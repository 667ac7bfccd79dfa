package mirror

import (
	"context"
	"errors"
	"slices"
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
	stats, missing := d.broker.inspector.Stats(ctx)
	if missing != nil && !errors.Is(missing, adapters.ErrNotFound) {
		return stats, missing
	}
	if err := add(d.tables[0]); err != nil {
		return adapters.Stats{}, err
	}
	for _, part := range parts {
		addStats(&stats, part)
	}
	// The broker need not have the queue yet if only rows have been pushed, or it has only been paused.
	if missing != nil && !stats.Paused && !slices.ContainsFunc(adapters.Statuses(), func(s adapters.Status) bool { return stats.Counts[s] > 0 }) {
		return adapters.Stats{}, missing
	}
	if len(parts) == 0 {
		return stats, nil
	}
	return stats, d.countWaitingCopies(ctx, stats.Counts)
}

func addStats(sum *adapters.Stats, part adapters.Stats) {
	sum.Paused, sum.Oldest = sum.Paused || part.Paused, max(sum.Oldest, part.Oldest)
	sum.Blocked, sum.InGroup, sum.Lapsed = sum.Blocked+part.Blocked, sum.InGroup+part.InGroup, sum.Lapsed+part.Lapsed
	sum.Estimated = sum.Estimated || part.Estimated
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

// Find implements [adapters.Inspector]. A task that moves has its row before it loses its
// message or its record, so a second look at the rows misses none.
func (d *Driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	return d.find(ctx, id, true)
}

// find spares the broker a search for the buried copy unless the payload is needed.
func (d *Driver) find(ctx context.Context, id string, needsPayload bool) (adapters.Task, error) {
	task, err := d.findRow(ctx, id)
	if !errors.Is(err, adapters.ErrNotFound) {
		return task, err
	}
	task, err = d.findPlain(ctx, id, needsPayload)
	if !errors.Is(err, adapters.ErrNotFound) {
		return task, err
	}
	return d.findRow(ctx, id)
}

func (d *Driver) findRow(ctx context.Context, id string) (adapters.Task, error) {
	task, err := d.inspector.Find(ctx, id)
	if err != nil {
		return task, err
	}
	found := []adapters.Task{task}
	err = d.overlayCopies(ctx, found)
	return found[0], err
}

// overlayCopies completes the forwarded rows among some tasks.
func (d *Driver) overlayCopies(ctx context.Context, tasks []adapters.Task) error {
	var ids []string
	var forwarded []*adapters.Task
	for i := range tasks {
		if tasks[i].Tracked {
			ids, forwarded = append(ids, tasks[i].ID), append(forwarded, &tasks[i])
		}
	}
	if len(ids) == 0 {
		return nil
	}
	records, now, err := d.readRecords(ctx, ids)
	if err != nil {
		return err
	}
	for i, r := range records {
		switch {
		case r.State == Moved:
			// If the copy has just gone, the row is all there is to show.
			if moved, err := d.tables[0].Find(ctx, ids[i]); err == nil {
				overlay(forwarded[i], moved)
			}
		case r.State != "" && !r.isOver():
			overlay(forwarded[i], r.describe(now))
		}
	}
	return nil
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
func (d *Driver) findPlain(ctx context.Context, id string, needsPayload bool) (adapters.Task, error) {
	if d.broker.can.Records {
		return d.broker.inspector.Find(ctx, id)
	}
	records, now, err := d.readLiveRecords(ctx, []string{id})
	if err != nil {
		return adapters.Task{}, err
	}
	r := &records[0]
	switch {
	case r.State == "":
		task, err := d.broker.inspector.Find(ctx, id)
		if isNotOffered(err) {
			err = adapters.ErrNotFound
		}
		return task, err
	case r.State == Deleted || r.State == Moved || r.Message.Tracked: // the last is of a row that was deleted
		return adapters.Task{}, adapters.ErrNotFound
	}
	task := r.describe(now)
	if needsPayload && r.State == Failed && r.CopyBuried && len(task.Payload) == 0 {
		buried, _ := d.broker.inspector.Find(ctx, id) // the task is worth showing without its payload
		task.Payload = buried.Payload
	}
	return task, nil
}

func (r *Record) describe(now int64) adapters.Task {
	task := adapters.Task{
		Message: r.Message, Status: r.status(now), Progress: r.Progress, Result: r.Result, Failures: r.failures(),
		PushedAt: timeOf(r.PushedAt), DueAt: timeOf(r.DueAt), EndedAt: timeOf(r.EndedAt),
	}
	task.Delay = 0
	if r.State == Done {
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
		if r := &records[i]; (r.State == Queued || r.State == Failed) && max(r.PushedAt, r.LeaseEnd, r.EndedAt) < purgedAt {
			r.State = ""
		}
	}
	return records, now, nil
}
