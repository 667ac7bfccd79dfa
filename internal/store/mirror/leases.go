package mirror

import (
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// lease is what is known of a delivery that a worker holds.
type lease struct {
	source *source

	// record is the task's as this worker last wrote it. It has no state if the source
	// keeps records of its own. Only the write under way touches it.
	record Record
	clock  clock

	// mayBeRow means that the store has been sent the task with the children that its job added.
	mayBeRow bool

	// write is the last call that told the store of this delivery, and entry its place there.
	write *write
	entry int
}

// clock tells the store's time without asking, from one reading.
type clock struct {
	read int64
	at   time.Time
}

func newClock(now int64) clock { return clock{now, time.Now()} }
func (c clock) now() int64     { return after(c.read, time.Since(c.at)) }

// leases has an entry for each delivery that a worker holds.
type leases struct {
	mu   sync.Mutex
	held map[*adapters.Delivery]*lease
}

func (l *leases) add(d *adapters.Delivery, held *lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held[d] = held
}

func (l *leases) get(d *adapters.Delivery) *lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held[d]
}

func (l *leases) has(d *adapters.Delivery) bool { return l.get(d) != nil }

func (l *leases) remove(d *adapters.Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, d)
}
