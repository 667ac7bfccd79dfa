package tracking

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/txn"
)

// A unique key has a partition of its own, and only points at a task. Whether
// that task still holds it is read from the task's record, so no crash can leave
// a key taken. A push writes its tree as tentative, takes the key, and confirms
// the tree; whoever finds a tentative tree abandoned takes the same steps.

// keyName is the one record in a key's partition.
const keyName = "holder"

// reopening is how long a retry may take from getting its key to reviving its task.
const reopening = 30 * time.Second

// uniqueKey is a root's claim to a key.
type uniqueKey struct {
	Key    string
	Period time.Duration `json:",omitzero"`
	Round  int           `json:",omitzero"` // how many retries have taken the key again
}

// keyHolder is the record of a key.
type keyHolder struct {
	ID       string
	Periodic bool `json:",omitzero"` // the record expires with the period
	Round    int  `json:",omitzero"`
	TakenAt  instant
}

// keyClaim is a task's wish for a key.
type keyClaim struct {
	queue, id string
	uniqueKey
}

func (t *tree) keyClaim() keyClaim { return keyClaim{t.root.Queue, t.id, t.root.Ledger.Unique} }

// checkKeys gives a [adapters.DuplicateError] for each key that another task holds.
func (d *Driver) checkKeys(ctx context.Context, claims []keyClaim) []error {
	return d.onKeys(ctx, claims, func(tx *txn.Tx, c keyClaim, holder keyHolder) error {
		return d.contest(ctx, c, holder, instantOf(tx.Now))
	})
}

// takeKeys is checkKeys, and takes those that are free.
func (d *Driver) takeKeys(ctx context.Context, claims []keyClaim) []error {
	return d.onKeys(ctx, claims, func(tx *txn.Tx, c keyClaim, holder keyHolder) error {
		now := instantOf(tx.Now)
		tx.Put(adapters.Write{Name: keyName, Value: encode(keyHolder{c.id, c.Period > 0, c.Round, now}), TTL: c.Period})
		return d.contest(ctx, c, holder, now)
	})
}

// dropKeys deletes the records of keys that still point at their claimants.
func (d *Driver) dropKeys(ctx context.Context, claims []keyClaim) []error {
	return d.onKeys(ctx, claims, func(tx *txn.Tx, c keyClaim, holder keyHolder) error {
		if holder.ID == c.id {
			tx.Put(adapters.Write{Name: keyName, Delete: true})
		}
		return nil
	})
}

func (d *Driver) onKeys(ctx context.Context, claims []keyClaim, do func(*txn.Tx, keyClaim, keyHolder) error) []error {
	jobs := make([]txn.Job, len(claims))
	for i, c := range claims {
		jobs[i] = txn.Job{Part: keyPart(c.queue, c.Key), Reads: []string{keyName}, Do: func(tx *txn.Tx) error {
			var holder keyHolder
			if record := tx.Get(keyName); len(record) > 0 {
				if _, err := decode(record, &holder); err != nil {
					return err
				}
			}
			return do(tx, c, holder)
		}}
	}
	return txn.Run(ctx, d.config.Store, jobs...)
}

// contest refuses a claim if the task that the key points at still holds it.
func (d *Driver) contest(ctx context.Context, c keyClaim, holder keyHolder, now instant) error {
	if holder.ID == "" || holder.ID == c.id {
		return nil
	}
	return batch.First(d.each(ctx, []ref{{root: holder.ID}}, func(t *tree, _ int) error {
		if holder.holds(t.root, now) {
			return &adapters.DuplicateError{Key: c.Key, ID: holder.ID}
		}
		return nil
	}))
}

// holds tells whether the holder, whose root is given or gone, has the key.
func (h keyHolder) holds(root *node, now instant) bool {
	switch {
	case h.Periodic:
		return root == nil || !root.Ledger.Withdrawn
	case root == nil || root.Deleted:
		return false
	}
	return root.outcome() == open || h.Round > root.Ledger.Unique.Round && now < h.TakenAt.add(reopening)
}

// withdraw undoes a push. The root stays for a while, in case a copy did get out.
func (t *tree) withdraw() {
	t.remove(t.root)
	t.prune(t.root.Ledger.Last)
	t.root.Ledger.Tentative, t.root.Ledger.Withdrawn = false, true
	t.strikeOut(func(debt) bool { return true })
}
