package mirror

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// dedupWindow is how long a deduplication id holds, as on SQS.
const dedupWindow = 5 * time.Minute

// needsDedup tells whether the store has to drop the repeats of a planned message. The
// broker would do so without a word, and leave a row that waits for ever.
func (d *Driver) needsDedup(m *adapters.Message) bool {
	return m.Dedup != "" && !d.needsRowOnlyForKey(m.Plan)
}

func dedupName(m *adapters.Message) string { return "dedup/" + url.PathEscape(m.Dedup) }

// dropRepeats has each stored root take its deduplication id. It deletes the rows whose id another
// task holds, and returns their positions. If the store cannot tell, the task is sent.
func (d *Driver) dropRepeats(ctx context.Context, messages []adapters.Message, stored []int) (repeats []int) {
	var steps []step
	var positions []int
	for _, i := range stored {
		if m := &messages[i]; d.needsDedup(m) {
			take := &adapters.Write{Name: dedupName(m), Value: []byte(m.ID), TTL: dedupWindow}
			steps, positions = append(steps, step{record: take}), append(positions, i)
		}
	}
	var deletions []step
	for n, err := range d.commit(ctx, steps) {
		m := &messages[positions[n]]
		if !errors.Is(err, adapters.ErrConflict) {
			continue
		}
		holder, _, err := d.config.Store.Get(ctx, []adapters.Key{{Part: d.part(), Name: dedupName(m)}})
		if err == nil && holder[0].Version != 0 && string(holder[0].Value) != m.ID {
			u := &adapters.Update{ID: m.ID, From: adapters.StateDelayed, Delete: true, FreeKey: m.Plan.Unique}
			deletions, repeats = append(deletions, step{update: u, table: d.outbox}), append(repeats, positions[n])
		}
	}
	d.commit(ctx, deletions) // a row that stays is forwarded, and runs
	return repeats
}

// freeDedup frees the deduplication id of a push that is to be undone.
func (d *Driver) freeDedup(ctx context.Context, m *adapters.Message) error {
	if !d.needsDedup(m) {
		return nil
	}
	free := &adapters.Write{Name: dedupName(m), Expect: adapters.AnyVersion, Delete: true}
	return d.commit(ctx, []step{{record: free}})[0]
}
