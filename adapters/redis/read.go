package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Stats implements [adapters.Table]. It first passes on any signals that are on their way.
func (t *table) Stats(ctx context.Context) (adapters.Stats, error) {
	reply, err := t.broker.run(ctx, &t.broker.stats, t.scope.args(0))
	if err == nil && number(array(reply)[2]) == 1 && t.broker.outboxes.flushAside(ctx, []string{t.name}, true) {
		reply, err = t.broker.run(ctx, &t.broker.stats, t.scope.args(0))
	}
	if err != nil {
		return adapters.Stats{}, err
	}
	fields, stats := array(reply), adapters.NewStats()
	stats.Paused, stats.Oldest = number(fields[0]) == 1, time.Duration(number(fields[1]))*time.Microsecond
	stats.Blocked, stats.InGroup, stats.Lapsed = number(fields[4]), number(fields[5]), number(fields[6])
	for counts := texts(fields[3]); len(counts) > 0; counts = counts[2:] {
		status, profile, _ := strings.Cut(counts[0], "\n")
		n, _ := strconv.ParseInt(counts[1], 10, 64) // Redis has counted it
		stats.Add(profile, adapters.Status(status), n)
	}
	return stats, nil
}

// Read implements [adapters.Table].
func (t *table) Read(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	args := append(t.scope.args(1+len(ids)), whole)
	for _, id := range ids {
		args = append(args, id)
	}
	reply, err := t.broker.run(ctx, &t.broker.read, args)
	if err != nil {
		return nil, err
	}
	fields, rows := array(reply), make([]adapters.Row, len(ids))
	cell := func(column, i int) string {
		if cells := array(fields[column]); i < len(cells) {
			return text(cells[i])
		}
		return ""
	}
	for i, id := range ids {
		if task := (stored{id, cell(1, i), cell(2, i), cell(3, i), cell(4, i)}); task.state != "" && id != "" {
			if rows[i], err = task.row(t.name, number(fields[0]), whole); err != nil {
				return nil, err
			}
		}
	}
	return rows, nil
}

// List implements [adapters.Table]. A cursor is a task's number.
func (t *table) List(ctx context.Context, query adapters.Query) (rows []adapters.Row, next string, err error) {
	if _, err := strconv.ParseUint(query.Cursor, 10, 52); err != nil && query.Cursor != "" {
		return nil, "", fmt.Errorf("the cursor %.40q is not from a page of this queue", query.Cursor)
	}
	args := append(t.scope.args(9), string(query.Status), query.Job, query.Profile, query.Order == adapters.Newest, query.Limit, query.Cursor, query.Tree)
	args = append(args, query.Key, query.Group)
	reply, err := t.broker.run(ctx, &t.broker.list, args)
	if err != nil {
		return nil, "", err
	}
	fields := array(reply)
	if cursor := number(fields[1]); cursor >= 0 {
		next = strconv.FormatInt(cursor, 10)
	}
	for _, task := range array(fields[2]) {
		cells := texts(task)
		row, err := stored{id: cells[0], state: cells[1], body: cells[2]}.row(t.name, number(fields[0]), false)
		if err != nil {
			return nil, "", err
		}
		rows = append(rows, row)
	}
	return rows, next, nil
}
