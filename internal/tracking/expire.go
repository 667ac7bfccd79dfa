package tracking

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// maxExpiry is about how many nodes one exchange deletes.
const maxExpiry = 2000

// retention is how long the records of a tree outlast its end. Where they are
// the done log, they must at least see a task that was not acknowledged come back.
func (d *Driver) retention() time.Duration {
	if d.broker.Records {
		return d.config.History.Age
	}
	d.chores.mu.Lock()
	defer d.chores.mu.Unlock()
	return max(d.config.History.Age, 2*d.chores.lease)
}

// expire deletes some of the records of trees that are too old, or in excess.
// The root goes last, since it is what the index finds.
func (d *Driver) expire(ctx context.Context, excess []ref) (more bool, err error) {
	records, err := d.config.Store.Due(ctx, expiryIndex(d.config.Queue), 0, maxChoreTrees)
	if err != nil {
		return false, err
	}
	refs := slices.Concat(refsOf(records), excess)
	more = len(records) == maxChoreTrees || len(excess) == maxChoreTrees
	keys := make([]*keyClaim, len(refs))
	errs := d.each(ctx, refs, func(t *tree, i int) error {
		keys[i] = nil
		if t.root == nil || !t.root.isOver() {
			return nil
		}
		switch l := &t.root.Ledger; {
		case l.ExpiresAt > t.now && (i < len(records) || l.Awaited):
		case !t.shrink(max(maxExpiry/len(refs), minInstalment)):
			more = true
		case l.Unique.Key != "" && (l.Unique.Period == 0 || l.Withdrawn):
			keys[i] = new(t.keyClaim())
		default:
			t.erase()
		}
		return nil
	})

	claims := present(keys)
	dropped := d.dropKeys(ctx, claims)
	erased := d.each(ctx, rootsOf(claims), func(t *tree, i int) error {
		if batch.At(dropped, i) == nil && t.root != nil && t.root.Ledger.Expiring && t.root.Ledger.Last == 0 {
			t.erase()
		}
		return batch.At(dropped, i)
	})
	return more, errors.Join(batch.First(errs), batch.First(erased))
}

// shrink deletes at most count nodes, and tells whether only the root is left.
func (t *tree) shrink(count int) bool {
	l := &t.root.Ledger
	l.Expiring, l.ExpiresAt = true, t.now
	return t.prune(count)
}

// prune is shrink for a root that stays.
func (t *tree) prune(count int) bool {
	l := &t.root.Ledger
	t.save(t.root)
	for ; l.Last > 0 && count > 0; l.Last, count = l.Last-1, count-1 {
		t.tx.Put(adapters.Write{Name: nodeName(l.Last), Delete: true})
		if l.Payloads {
			t.tx.Put(adapters.Write{Name: payloadName(l.Last), Delete: true})
		}
	}
	return l.Last == 0
}
