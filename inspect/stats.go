package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/presence"
)

// Stats describes a queue. What is unknown is missing, and never zero.
type Stats struct {
	adapters.Stats

	// Workers is nil if they cannot be known: the queue has no store to tell of them, or that is down.
	// A worker reports every five seconds, and one that is killed stays for twenty.
	Workers []Worker

	// Spooled counts the tasks that wait in this machine's spool for the broker, and SpoolRefused those that stay
	// there because the broker has refused them. Neither are in Counts.
	Spooled, SpoolRefused int64
}

// Stats returns the queue's counts and live workers. It is quick however long the queue is. With an error it still
// returns what it could read, and Counts or Workers is nil if that is unknown.
func (q *Queue) Stats(ctx context.Context) (stats Stats, err error) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	var reading sync.WaitGroup
	var workersErr error
	if q.store != nil {
		reading.Go(func() { stats.Workers, workersErr = presence.Workers(ctx, q.store, q.name) })
	}
	spoolErr := q.countSpool(ctx, &stats)
	stats.Stats, err = q.counts(ctx)
	reading.Wait()

	switch {
	case errors.Is(workersErr, adapters.ErrNotFound): // nobody has used the store yet
		stats.Workers = []Worker{}
	case workersErr != nil && err == nil:
		err = q.named(fmt.Errorf("workers: %w", workersErr))
	}
	return stats, errors.Join(err, spoolErr)
}

func (q *Queue) countSpool(ctx context.Context, stats *Stats) error {
	if q.spool == nil {
		return nil
	}
	spool, err := q.spool.Stats(ctx)
	if err != nil && !errors.Is(err, adapters.ErrNotFound) { // then nothing was ever spooled
		return q.named(fmt.Errorf("spool: %w", err))
	}
	stats.Spooled = spool.Counts[adapters.Pending] + spool.Counts[adapters.Waiting] + spool.Counts[adapters.Running]
	stats.SpoolRefused = spool.Counts[adapters.Failed]
	return nil
}

func (q *Queue) counts(ctx context.Context) (adapters.Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	stats, err := q.broker.Stats(ctx)
	if err != nil {
		return adapters.Stats{}, q.named(err)
	}
	return stats, nil
}

// UnservedProfiles returns the profiles that have waiting tasks, and no live worker that takes them.
// There are none if the workers cannot be known.
func (s Stats) UnservedProfiles() (profiles []string) {
	counts := s.Profiles
	if counts == nil {
		counts = map[string]adapters.Counts{adapters.DefaultProfile: s.Counts}
	}
	for _, profile := range slices.Sorted(maps.Keys(counts)) {
		takes := func(w Worker) bool { return len(w.Profiles) == 0 || slices.Contains(w.Profiles, profile) }
		if s.Workers != nil && counts[profile][adapters.Waiting] > 0 && !slices.ContainsFunc(s.Workers, takes) {
			profiles = append(profiles, profile)
		}
	}
	return profiles
}

// Totals adds up the stats of queues, and keeps track of what the sums lack. The zero value is ready for use.
//
//	var totals inspect.Totals
//	for _, q := range queues {
//		stats, _ := q.Stats(ctx) // whatever the error, the stats say what is known
//		totals.Add(stats)
//	}
//	waiting := totals.Tasks(adapters.Waiting) // prints as "21", "at least 1" or "unknown"
type Totals struct {
	queues  int
	tasks   adapters.Counts
	counted map[adapters.Status]int // by how many queues

	workers     map[string]bool
	withWorkers int // how many queues know theirs
}

// Add adds a queue. Add empty stats for queues that could not be opened or listed.
func (t *Totals) Add(stats Stats) {
	if t.queues++; t.queues == 1 {
		t.tasks, t.counted, t.workers = adapters.Counts{}, map[adapters.Status]int{}, map[string]bool{}
	}
	for status, n := range stats.Counts {
		t.tasks[status] += n
		t.counted[status]++
	}
	if stats.Workers != nil {
		t.withWorkers++
	}
	for _, worker := range stats.Workers {
		t.workers[worker.ID] = true
	}
}

// Tasks returns how many tasks have a status.
func (t *Totals) Tasks(status adapters.Status) Total {
	return Total{int(t.tasks[status]), t.counted[status] < t.queues}
}

// Workers returns how many workers are live. One that serves several queues counts once.
func (t *Totals) Workers() Total { return Total{len(t.workers), t.withWorkers < t.queues} }

// Total is a sum over queues.
type Total struct {
	N          int
	Incomplete bool // some queue could not tell, so there may be more
}

// String never shows an incomplete sum as an exact one, or as zero.
func (t Total) String() string {
	switch {
	case !t.Incomplete:
		return comma(t.N)
	case t.N == 0:
		return "unknown"
	}
	return "at least " + comma(t.N)
}
