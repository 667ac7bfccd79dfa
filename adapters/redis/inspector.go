package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Stats implements [adapters.Inspector].
func (d *driver) Stats(ctx context.Context) (adapters.Stats, error) {
	reply, err := d.broker.run(ctx, &d.broker.stats, d.scope.args(0))
	if err != nil {
		return adapters.Stats{}, err
	}
	fields := array(reply)
	stats := adapters.Stats{
		Counts:   adapters.Counts{adapters.Pending: 0, adapters.Waiting: 0, adapters.Running: 0},
		Profiles: map[string]adapters.Counts{},
		Paused:   number(fields[0]) == 1,
		Oldest:   time.Duration(number(fields[1])) * time.Microsecond,
	}
	for _, row := range array(fields[2]) {
		row := array(row)
		profile, status, n := text(row[0]), adapters.Status(text(row[1])), number(row[2])
		stats.Counts[status] += n
		if profile == "" {
			continue
		}
		if stats.Profiles[profile] == nil {
			stats.Profiles[profile] = adapters.Counts{adapters.Pending: 0, adapters.Waiting: 0, adapters.Running: 0}
		}
		stats.Profiles[profile][status] += n
	}
	return stats, nil
}

// Find implements [adapters.Inspector].
func (d *driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	reply, err := d.broker.run(ctx, &d.broker.find, append(d.scope.args(1), id))
	if err != nil {
		return adapters.Task{}, err
	}
	fields := array(reply)
	if len(fields) == 0 {
		return adapters.Task{}, adapters.ErrNotFound
	}
	task, err := readTask(array(fields[0]), true)
	for _, row := range array(fields[1]) {
		row := array(row)
		task.Failures = append(task.Failures, adapters.Failure{Attempt: int(number(row[0])), At: moment(number(row[1])), Error: text(row[2])})
	}
	return task, err
}

// List implements [adapters.Inspector]. A cursor is a push time, which no two
// tasks of a queue share.
func (d *driver) List(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	if err := d.checkQuery(query); err != nil {
		return adapters.Page{}, err
	}
	args := append(d.scope.args(6), string(query.Status), query.Job, query.Profile, query.Order == adapters.Newest, query.Limit, query.Cursor)
	reply, err := d.broker.run(ctx, &d.broker.list, args)
	if err != nil {
		return adapters.Page{}, err
	}
	var page adapters.Page
	fields := array(reply)
	if next := number(fields[0]); next != 0 {
		page.Next = strconv.FormatInt(next, 10)
	}
	for _, row := range array(fields[1]) {
		task, err := readTask(array(row), false)
		if err != nil {
			return adapters.Page{}, err
		}
		page.Tasks = append(page.Tasks, task)
	}
	return page, nil
}

func (d *driver) checkQuery(query adapters.Query) error {
	_, err := strconv.ParseUint(cmp.Or(query.Cursor, "0"), 10, 63)
	switch {
	case err != nil:
		return fmt.Errorf("the cursor %.40q is not from a page of this queue", query.Cursor)
	case query.Limit < 1 || query.Limit > adapters.MaxPage:
		return fmt.Errorf("a page has from 1 to %d tasks, not %d", adapters.MaxPage, query.Limit)
	case query.Order != adapters.Oldest && query.Order != adapters.Newest:
		return adapters.Unsupported("Redis lists the oldest or the newest first, not by %q", query.Order)
	case query.Parent != "" || query.Tree != "", query.Status != "" && !slices.Contains(d.Capabilities().Lists, query.Status):
		return adapters.Unsupported("a Redis driver lists by the statuses of single tasks; trees are in the store")
	}
	return nil
}

// readTask reads a row of status, id, state, lease and body.
func readTask(row []any, withPayload bool) (adapters.Task, error) {
	s, err := decodeState(text(row[2]))
	if err != nil {
		return adapters.Task{}, err
	}
	task := adapters.Task{Status: adapters.Status(text(row[0])), PushedAt: moment(s.pushed), DueAt: moment(s.due), EndedAt: moment(s.ended)}
	task.Message, err = s.message(text(row[1]), row[4])
	if err == nil && !withPayload {
		task.Payload = nil
	}
	if s.result != "" {
		task.Result = []byte(s.result)
	}
	switch task.Status {
	case adapters.Finished:
		task.Progress = 1
	case adapters.Running:
		lease := unpacker{data: text(row[3])}
		lease.take(tokenSize + 1 + 8) // token, awaited and expiry
		task.Progress = lease.float()
	}
	return task, nil
}

func moment(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}

// Change implements [adapters.Inspector].
func (d *driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	args, err := d.changeArgs(change, ids)
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	reply, err := d.broker.run(ctx, &d.broker.change, args)
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	var errs []error
	for i, outcome := range array(reply) {
		switch outcome := text(outcome); outcome {
		case "ok":
		case "missing":
			errs = batch.Set(errs, len(ids), i, adapters.ErrNotFound)
		default:
			errs = batch.Set(errs, len(ids), i, fmt.Errorf("%w: cannot %s task %q, which is %s", adapters.ErrWrongStatus, change.Action, ids[i], outcome))
		}
	}
	return errs
}

func (d *driver) changeArgs(change adapters.Change, ids []string) ([]any, error) {
	switch {
	case !slices.Contains(d.Capabilities().Actions, change.Action):
		return nil, adapters.Unsupported("there is no action %q", change.Action)
	case len(ids) > adapters.MaxPage:
		return nil, fmt.Errorf("one change takes at most %d tasks, not %d", adapters.MaxPage, len(ids))
	case change.Profile != nil && *change.Profile == "":
		return nil, errors.New("a profile cannot be empty")
	}
	var newRank, profile, delay string
	if change.Priority != nil {
		newRank = fmt.Sprint(rank(*change.Priority))
	}
	if change.Profile != nil {
		profile = *change.Profile
	}
	if change.Delay != nil {
		delay = fmt.Sprint(micros(max(*change.Delay, 0)))
	}
	args := append(d.scope.args(4+len(ids)), string(change.Action), newRank, profile, delay)
	for _, id := range ids {
		args = append(args, id)
	}
	return args, nil
}

// Pause implements [adapters.Inspector].
func (d *driver) Pause(ctx context.Context, paused bool) error {
	_, err := d.broker.run(ctx, &d.broker.pause, append(d.scope.args(1), paused))
	if err == nil {
		d.enlist(ctx)
	}
	return err
}
