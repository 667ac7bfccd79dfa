package postgres

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
)

// description is the type description.
type description struct {
	state           *taskState
	id, key         *string
	header, payload []byte
}

func (d *description) columns() []any { return []any{&d.state, &d.id, &d.key, &d.header, &d.payload} }

// take returns the row that was scanned, and tells whether its header could be decoded.
func (d *description) take() (row adapters.Row, decoded bool) {
	defer func() { *d = description{} }()
	if d.state == nil {
		return adapters.Row{}, true
	}
	var key string
	if d.key != nil {
		key = *d.key
	}
	row, err := d.state.row(body{*d.id, d.header, d.payload}, key)
	return row, err == nil
}

// readRows calls a function whose last columns are a description. A task whose header cannot
// be decoded is read again with its payload.
func (t *table) readRows(ctx context.Context, function string, arguments args, whole bool, firstColumns ...any) (
	rows []adapters.Row, err error,
) {
	var undecoded []int
	err = t.broker.transact(ctx, func(s *session) {
		rows, undecoded = nil, nil
		var d description
		s.each(function, arguments, append(firstColumns, d.columns()...), func() {
			row, decoded := d.take()
			if !decoded && !whole {
				undecoded = append(undecoded, len(rows))
			}
			rows = append(rows, row)
		})
	})
	if err != nil || len(undecoded) == 0 {
		return rows, err
	}
	again, err := t.Read(ctx, column(undecoded, func(i int) string { return rows[i].ID }), true)
	for n, row := range again {
		if row.State != 0 {
			rows[undecoded[n]] = row
		}
	}
	return rows, err
}

// Read implements [adapters.Table].
func (t *table) Read(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	return t.readRows(ctx, "api_read", args{t.name, findable(ids), whole}, whole)
}

// List implements [adapters.Table].
func (t *table) List(ctx context.Context, query adapters.Query) ([]adapters.Row, string, error) {
	if !isText(query.Tree) || !isText(query.Profile) || !isText(query.Group) {
		return nil, "", nil
	}
	if query.Tree != "" {
		rows, err := t.readRows(ctx, "api_in_progress", args{t.name, query.Tree}, false)
		return rows, "", err
	}

	low, high, newest := int64(1), int64(math.MaxInt64), query.Order == adapters.Newest
	if query.Cursor != "" {
		seq, err := strconv.ParseUint(query.Cursor, 10, 62)
		switch {
		case err != nil:
			return nil, "", fmt.Errorf("cursor %.40q is not from this listing; start again without it", query.Cursor)
		case newest:
			high = int64(seq) - 1
		default:
			low = int64(seq) + 1
		}
	}
	var last *int64
	filter := args{t.name, orNull(string(query.Status)), orNull(query.Profile), bytesOrNull(query.Job), bytesOrNull(query.Key), orNull(query.Group)}
	rows, err := t.readRows(ctx, "api_list", append(filter, low, high, newest, int32(query.Limit)), false, &last)
	switch {
	case err != nil:
		return nil, "", err
	case last == nil:
		return rows[1:], "", nil
	default:
		return rows[1:], strconv.FormatInt(*last, 10), nil
	}
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func bytesOrNull(s string) []byte {
	if s == "" {
		return nil
	}
	return []byte(s)
}

// Stats implements [adapters.Table].
func (t *table) Stats(ctx context.Context) (stats adapters.Stats, err error) {
	err = t.broker.transact(ctx, func(s *session) {
		stats = adapters.NewStats()
		var profile, status string
		var tasks, waited int64
		var paused, estimated bool
		s.each("api_stats", args{t.name}, []any{&profile, &status, &tasks, &waited, &paused, &estimated}, func() {
			stats.Estimated = stats.Estimated || estimated
			stats.Oldest, stats.Paused = max(stats.Oldest, duration(waited)), stats.Paused || paused
			switch status {
			case "blocked":
				stats.Blocked, status = stats.Blocked+tasks, string(adapters.Pending)
			case "in_group":
				stats.InGroup, status = stats.InGroup+tasks, string(adapters.Pending)
			}
			if tasks != 0 {
				stats.Add(profile, adapters.Status(status), tasks)
			}
		})
	})
	return stats, err
}

// Locate implements [adapters.Store].
func (b *broker) Locate(ctx context.Context, ids []string) (queues []string, err error) {
	err = b.transact(ctx, func(s *session) {
		collect(s, "api_locate", args{findable(ids)}, &queues)
	})
	return queues, err
}

// KeyHolder implements [adapters.Table].
func (t *table) KeyHolder(ctx context.Context, key string) (id string, err error) {
	if !isText(key) {
		return "", nil
	}
	err = t.broker.transact(ctx, func(s *session) { s.scan("api_key_holder", args{t.name, key}, &id) })
	return id, err
}
