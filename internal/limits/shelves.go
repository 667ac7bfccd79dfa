package limits

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/internal/txn"
)

const century = 100 * 365 * 24 * time.Hour

// Parker keeps tasks in the store, on named shelves, and loses none in a crash.
type Parker interface {
	// Park takes delivered tasks out of the broker. It returns nil or an error for each.
	Park(ctx context.Context, shelf string, deliveries []*adapters.Delivery) []error

	// Unpark sends a shelf's oldest tasks back: fewer than max only if no more are left.
	Unpark(ctx context.Context, shelf string, max int) (sent int, err error)

	// Discard deletes the tasks on a shelf.
	Discard(ctx context.Context, shelf string) error
}

// WithShelves gives a queue without lanes the place where [Wrap] parks tasks, and
// counts those as waiting. It needs no rules, so it serves processes that only
// inspect as well. It returns any other queue as it is.
func WithShelves(inner adapters.Driver, parker Parker, store adapters.Store, queue string) adapters.Driver {
	if can := inner.Capabilities(); can.Lanes || can.Ordered {
		return inner
	}
	return &shelved{inner, adapters.Inspect(inner), parker, store, queue}
}

type shelved struct {
	adapters.Driver
	adapters.Inspector
	parker Parker
	store  adapters.Store
	queue  string
}

func (d *shelved) Stats(ctx context.Context) (adapters.Stats, error) {
	stats, err := d.Inspector.Stats(ctx)
	if err != nil {
		return stats, err
	}
	shelves, err := readShelves(ctx, d.store, d.queue, math.MaxInt32)
	for _, s := range shelves {
		stats.Counts[adapters.Waiting] += int64(s.Tasks)
	}
	return stats, err
}

// Purge empties the shelves too. Their records go when a worker finds them empty.
func (d *shelved) Purge(ctx context.Context) error {
	if err := d.Inspector.Purge(ctx); err != nil {
		return err
	}
	shelves, err := readShelves(ctx, d.store, d.queue, math.MaxInt32)
	for i := 0; i < len(shelves) && err == nil; i++ {
		err = d.empty(ctx, shelves[i])
	}
	return err
}

func (d *shelved) empty(ctx context.Context, seen *shelf) error {
	if err := d.parker.Discard(ctx, seen.Name); err != nil {
		return err
	}
	return batch.First(txn.Run(ctx, d.store, txn.Job{Part: partition, Reads: []string{seen.Name}, Do: func(tx *txn.Tx) error {
		if s := load[shelf](tx, seen.Name); s.Name != "" {
			s.Tasks = max(s.Tasks-seen.Tasks, 0)
			s.put(tx, d.queue)
		}
		return nil
	}}))
}

func shelfIndex(queue string) string { return "shelves\n" + queue }

// readShelves returns a queue's shelves, the first to be due first.
func readShelves(ctx context.Context, store adapters.Store, queue string, most int) ([]*shelf, error) {
	records, err := store.Due(ctx, shelfIndex(queue), century, most)
	if err != nil {
		return nil, fmt.Errorf("limits: %w", err)
	}
	shelves := make([]*shelf, len(records))
	for i, record := range records {
		if shelves[i], err = decode[shelf](record.Name, record.Value); err != nil {
			return nil, err
		}
	}
	return shelves, nil
}
