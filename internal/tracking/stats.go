package tracking

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
)

// Stats implements [adapters.Inspector]. It corrects the broker's counts by what
// only the store knows.
func (d *Driver) Stats(ctx context.Context) (adapters.Stats, error) {
	// Before the broker, so that a task that moves there meanwhile is not missed.
	reminders, err := d.config.Store.Due(ctx, owedIndex(d.config.Queue), forever, adapters.MaxPage)
	var paused bool
	if err == nil {
		paused, err = d.readPause(ctx, 0)
	}
	if errors.Is(err, adapters.ErrNotFound) { // nobody has used the store yet
		return d.inspector.Stats(ctx)
	} else if err != nil {
		return adapters.Stats{}, err
	}
	stats, err := d.inspector.Stats(ctx)
	if err != nil {
		return stats, err
	}
	stats.Paused = stats.Paused || paused
	return stats, errors.Join(countOwed(&stats, reminders), d.countVigils(ctx, stats.Counts), d.countAncestors(ctx, stats.Counts))
}

// countOwed counts each tree that has yet to send some tasks as one that waits.
func countOwed(stats *adapters.Stats, reminders []adapters.Record) error {
	for _, record := range reminders {
		var r reminder
		if _, err := decode(record.Value, &r); err != nil {
			return err
		}
		if len(r.Profiles) > 0 {
			stats.Counts = oneMoreWaiting(stats.Counts)
		}
		for _, profile := range r.Profiles {
			if stats.Profiles != nil {
				stats.Profiles[profile] = oneMoreWaiting(stats.Profiles[profile])
			}
		}
	}
	return nil
}

func oneMoreWaiting(counts adapters.Counts) adapters.Counts {
	if counts == nil {
		counts = adapters.Counts{}
	}
	counts[adapters.Waiting]++
	return counts
}

// countVigils counts the copies that wait for a lease to run out as running.
func (d *Driver) countVigils(ctx context.Context, counts adapters.Counts) error {
	if d.broker.Records || counts[adapters.Pending] == 0 {
		return nil
	}
	vigils, err := d.config.Store.Due(ctx, vigilIndex(d.config.Queue), 0, int(min(counts[adapters.Pending], adapters.MaxPage)))
	counts[adapters.Pending] -= int64(len(vigils))
	counts[adapters.Running] += int64(len(vigils))
	return err
}

// countAncestors takes the tasks that have run, but whose descendants have not,
// out of those that the broker calls finished. It reads a page of them at most.
func (d *Driver) countAncestors(ctx context.Context, counts adapters.Counts) error {
	if _, ok := counts[adapters.Finished]; !ok {
		return nil
	}
	for _, status := range []adapters.Status{adapters.Success, adapters.Failed} {
		records, err := d.config.Store.Due(ctx, ranIndex(d.config.Queue, status), 0, adapters.MaxPage)
		if err != nil {
			return err
		}
		counts[adapters.Finished] = max(counts[adapters.Finished]-int64(len(records)), 0)
		if status != adapters.Success {
			continue // the failed count is of what was buried or cancelled, as the list is
		}
		if counts[status] = int64(len(records)); len(records) == adapters.MaxPage {
			delete(counts, status)
		}
	}
	return nil
}
