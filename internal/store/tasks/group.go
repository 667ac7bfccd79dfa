package tasks

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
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

func (d *Driver) pauseKeys(ctx context.Context, length *time.Duration, keys []string) (errs []error) {
	if length == nil {
		return batch.Fail(len(keys), errors.New("a pause needs a length"))
	}
	for i, key := range keys {
		errs = batch.Set(errs, len(keys), i, d.table.PauseKey(ctx, key, max(*length, 0)))
	}
	return errs
}
