package limits

import (
	"context"
	"sync"
	"time"
)

const (
	// A worker looks for shelves this often while it knows of none, and at most
	// this often, at so many, while it does.
	lookIdle       = 5 * time.Second
	lookBusy       = 20 * time.Millisecond
	shelvesPerLook = 100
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
	shelves, err := readShelves(ctx, d.store, d.queue, shelvesPerLook)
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
