package tasks

import (
	"cmp"
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
)

// groupKey returns the group in which the table is to keep a pushed task.
func (d *Driver) groupKey(m *adapters.Message) string {
	if d.config.Ordered {
		return ""
	}
	return m.Group
}

// debounce gives a row the debounce key of its plan, if there is one. The tasks of one key form
// a group, so that each runs after the one before it. Within a group of the application's they do so anyway.
func debounce(row *adapters.Row, plan *adapters.Plan) {
	if plan.Debounce != "" {
		row.Debounce, row.MaxDelay = row.Group+"\n"+plan.Debounce, plan.MaxDelay // names hold no control characters
		row.GroupKey = cmp.Or(row.Group, row.Debounce)
	}
}

// pauseKey carries out [adapters.PauseKey] for a row.
func (d *Driver) pauseKey(ctx context.Context, change adapters.Change, row *adapters.Row) error {
	if change.Delay == nil {
		return errors.New("a pause needs a length")
	}
	return d.tableOf(row.Queue).PauseKey(ctx, row.Key, *change.Delay)
}
