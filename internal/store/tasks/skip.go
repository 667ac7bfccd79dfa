package tasks

import (
	"context"
	"fmt"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// skippedPrefix comes before the last error of a task that was skipped. A job's own error may start
// with the same, but a task whose job has succeeded has an attempt in its tally, and a skipped one has none.
const skippedPrefix = "skipped: "

func wasSkipped(row *adapters.Row) bool {
	return row.State == adapters.StateRan && row.Tally.Attempts == 0 && strings.HasPrefix(row.Error, skippedPrefix)
}

// skip counts a task that is buried as one that has run, and so all that are buried below it. It leaves out
// those that wait for others, since what waits for them in turn relies on those others too.
func (d *Driver) skip(ctx context.Context, change adapters.Change, row, top *adapters.Row) ([]update, error) {
	return d.mendBuried(ctx, change, row, top, func(buried *adapters.Row) (adapters.Update, error) {
		if buried.Waits > 0 {
			return adapters.Update{}, fmt.Errorf("%w: task %s still waits for other tasks; skip it when its turn has come",
				adapters.ErrWrongStatus, buried.ID)
		}
		return adapters.Update{To: adapters.StateRan, Error: skippedPrefix + buried.Error}, nil
	})
}

// SkippedRow returns the row, for the history, of a task that has been skipped without having one.
func (d *Driver) SkippedRow(row adapters.Row) adapters.Row {
	row.Queue, row.State, row.Delay = d.config.Table, adapters.StateRan, 0
	row.Tally, row.Error = adapters.Tally{}, skippedPrefix+row.Error
	return row
}
