package limits

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// A worker looks for shelves this often while it knows of none, and at most
	// this often, at so many, while it does.
	lookIdle       = 5 * time.Second
	lookBusy       = 20 * time.Millisecond
	shelvesPerLook = 100

	century = 100 * 365 * 24 * time.Hour
)

// look is when to look at the shelves next.
type look struct {
	mu    sync.Mutex
	next  time.Time
	known bool // there are shelves, so a wait must end in time
}

// due tells whether it is time, and if so starts afresh.
func (l *look) due() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.next) {
		return false
	}
	l.next, l.known = time.Now().Add(lookIdle), false
	return true
}

func (l *look) within(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.known = true
	if next := time.Now().Add(max(d, lookBusy)); next.Before(l.next) {
		l.next = next
	}
}

func (l *look) wait() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.known {
		return forever
	}
	return time.Until(l.next)
}

// lookAtShelves sends back the parked tasks that time has made room for, or a
// worker's death, or another queue. It returns how soon to look again.
func (d *driver) lookAtShelves(ctx context.Context) (time.Duration, error) {
	if d.parker == nil || !d.look.due() {
		return d.look.wait(), nil
	}
	shelves, err := d.shelves(ctx, shelvesPerLook)
	if err == nil && len(shelves) > 0 {
		labels := make([]label, len(shelves))
		for i, s := range shelves {
			labels[i] = s.label
		}
		_, err = d.admit(ctx, nil, 0, labels...)
	}
	if err != nil || len(shelves) == shelvesPerLook {
		d.look.within(pollEvery)
	}
	return d.look.wait(), err
}

// shelves returns the queue's shelves, the first to be due first.
func (d *driver) shelves(ctx context.Context, most int) ([]*shelf, error) {
	records, err := d.store.Due(ctx, d.shelfIndex(), century, most)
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

// Stats counts parked tasks as waiting.
func (d *driver) Stats(ctx context.Context) (adapters.Stats, error) {
	stats, err := d.Inspector.Stats(ctx)
	if err != nil || d.parker == nil {
		return stats, err
	}
	shelves, err := d.shelves(ctx, math.MaxInt32)
	for _, s := range shelves {
		stats.Counts[adapters.Waiting] += int64(s.Tasks)
	}
	return stats, err
}
