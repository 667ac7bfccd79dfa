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
	if stats.Counts == nil {
		stats.Counts = adapters.Counts{}
	}
	stats.Paused = stats.Paused || paused
	return stats, errors.Join(countOwed(&stats, reminders), d.countVigils(ctx, stats.Counts), d.countRolls(ctx, stats))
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

// countRolls adds the tasks whose status only the store knows. It cannot tell them
// by profile, so it drops the profiles' counts that they would change.
func (d *Driver) countRolls(ctx context.Context, stats adapters.Stats) error {
	indexes := make([]string, len(rolls))
	for i, r := range rolls {
		indexes[i] = r.index(d.config.Queue)
	}
	sizes, err := d.config.Store.Count(ctx, indexes)
	if err != nil {
		return err
	}
	for i, r := range rolls {
		if stats.Counts[r.status] += sizes[i]; sizes[i] == 0 {
			continue
		}
		if finished := stats.Counts[adapters.Finished]; r.ran && finished > 0 {
			stats.Counts[adapters.Finished] = max(finished-sizes[i], 0)
		}
		for _, counts := range stats.Profiles {
			if delete(counts, r.status); r.ran {
				delete(counts, adapters.Finished)
			}
		}
	}
	return nil
}
