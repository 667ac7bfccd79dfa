package schedules

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// tickBatch is the most stored schedules that one step ticks.
	tickBatch = 500

	// indexSlack allows for an index's times being later than the records', by as long as a write took.
	indexSlack = 100 * time.Millisecond

	// yield is how long a worker leaves the due schedules to another that was quicker, so that many
	// workers do not all read every batch.
	yield = 200 * time.Millisecond
)

// ticker pushes the ticks of some schedules.
type ticker interface {
	// step deals with some of what is due. It returns the time on the store's clock, and when to step again.
	step(ctx context.Context) (now, next time.Time, err error)
}

// configuredTicker ticks one configured schedule.
type configuredTicker struct {
	scheduler *Scheduler
	plan      *plan
}

func (t configuredTicker) step(ctx context.Context) (now, next time.Time, err error) {
	reading, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	e, clock, err := readConfigured(reading, t.plan)
	now = clock.now()
	if err := cmp.Or(err, e.unreadable); err != nil {
		return now, now, err
	}
	started, _ := t.scheduler.startedAt.LoadOrStore(e.Name, now)
	switch {
	case e.version == 0 || e.Spec != e.String():
		switch e.Spec {
		case e.String():
		case "": // it is new, or the store has lost it along with the ticks that were pushed
			e.startFrom(now)
		default:
			// Not from now: during a deploy, old and new workers keep writing their own times, just when their ticks are due.
			e.startFrom(started.(time.Time))
		}
		e.Spec = e.String()
		e.reschedule()
		_, _, err = save(reading, []*entry{e}, now)
		return now, now, err
	case e.Paused:
		return now, e.tickAfter(now), nil
	case e.Due.After(now):
		return now, e.Due, nil
	}
	_, err = t.scheduler.tick(ctx, []*entry{e}, clock)
	return now, now, err
}

// queueTicker ticks the stored schedules of one queue. It reads only those that are due, and the next one.
type queueTicker struct {
	scheduler *Scheduler
	store     adapters.Store
	queue     string

	unreadable int // how many such records were last seen at the front of the index
}

func (t *queueTicker) step(ctx context.Context) (now, next time.Time, err error) {
	reading, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, clock, err := get(reading, t.store, markerKey(t.queue))
	if err != nil {
		return now, now, err
	}
	entries, err := t.earliest(reading, indexSlack, tickBatch)
	if err == nil && len(entries) == 0 {
		entries, err = t.earliest(reading, forever, 1)
	}
	now = clock.now()
	if err != nil || len(entries) == 0 {
		return now, now.Add(forever), err
	}
	first := slices.MinFunc(entries, func(a, b *entry) int { return a.Due.Compare(b.Due) })
	if first.Due.After(now) {
		return now, first.Due, nil
	}

	got, err := t.scheduler.tick(ctx, slices.DeleteFunc(entries, func(e *entry) bool { return e.Due.After(now) }), clock)
	if !got {
		return now, now.Add(yield), err
	}
	return now, now, err
}

// earliest returns the first n readable schedules that are due within a time. The others
// are left as they are, for a newer slmq or a person, so it has to read past them.
func (t *queueTicker) earliest(ctx context.Context, within time.Duration, n int) ([]*entry, error) {
	for limit := n + t.unreadable; ; limit *= 2 {
		records, err := t.store.Due(ctx, dueIndex(t.queue), within, limit)
		if err != nil {
			return nil, err
		}
		var entries []*entry
		for _, r := range records {
			if e := storedEntry(t.store, r); e.unreadable == nil && e.Queue == t.queue && !e.Paused {
				entries = append(entries, e)
			}
		}
		t.unreadable = len(records) - len(entries)
		if len(entries) >= n || len(records) < limit {
			return entries[:min(len(entries), n)], nil
		}
	}
}
