package schedules

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// taskRows has the rows of the tasks that were looked for and found.
type taskRows map[taskRef]*adapters.Row

// readTasks looks for the tasks that entries' ticks depend on: that of a claim, and under [OverlapSkip]
// the last one. Since such a task has a key, it is a row on every broker.
func (s *Scheduler) readTasks(ctx context.Context, entries []*entry) (taskRows, error) {
	wanted := map[string][]string{} // ids by queue
	for _, e := range entries {
		if e.Claim.TaskQueue != "" {
			wanted[e.Claim.TaskQueue] = append(wanted[e.Claim.TaskQueue], e.Claim.TaskID)
		}
		if e.Overlap == OverlapSkip && e.TaskQueue != "" {
			wanted[e.TaskQueue] = append(wanted[e.TaskQueue], e.TaskID)
		}
	}
	found := taskRows{}
	for queue, all := range wanted {
		table := s.config.Table(queue)
		if table == nil { // the schedule has moved from a queue that is gone
			continue
		}
		for ids := range slices.Chunk(all, adapters.MaxPage) {
			rows, err := table.Read(ctx, ids, false)
			if err != nil {
				return nil, err
			}
			for i := range rows {
				if rows[i].State != 0 {
					found[taskRef{TaskID: ids[i], TaskQueue: queue}] = &rows[i]
				}
			}
		}
	}
	return found, nil
}

// overlapped returns the id of the task that [OverlapSkip] drops a tick for, or "".
func (e *entry) overlapped(rows taskRows, now time.Time) string {
	switch {
	case e.Overlap != OverlapSkip:
		return ""
	case isUnderWay(rows[e.taskRef], e.RunUntil.After(now)):
		return e.TaskID
	case isUnderWay(rows[e.Claim.taskRef], e.Claim.isLeased(now)):
		return e.Claim.TaskID
	}
	return ""
}

// isUnderWay tells whether anything in a task's tree can still run. A task without a row
// has left the history or was deleted, unless it is being pushed.
func isUnderWay(row *adapters.Row, beingPushed bool) bool {
	if row == nil {
		return beingPushed
	}
	if row.Metadata[tickKey] == "" { // it held the unique key, and its tree does not count what is stuck
		return !row.HasEnded()
	}
	return row.Status() != adapters.Finished && !row.IsStuck()
}

// skip drops the ticks that are due, but for one that a worker is pushing.
func (e *entry) skip(now time.Time) {
	if !e.Claim.Tick.IsZero() && !e.Claim.isLeased(now) {
		e.Skipped, e.Claim = e.Claim.Tick, claim{}
	}
	if tick := e.upcoming(now); !tick.After(now) {
		e.Skipped, e.After = tick, tick
	}
	e.Error = ""
}
