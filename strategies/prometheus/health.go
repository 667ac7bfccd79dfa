package prometheus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/events"
)

// maxSilence is well over the longest wait of a fetch, with its deadline and the
// pause after a failure.
const maxSilence = 2 * time.Minute

// Health returns nil while a worker runs and fetches from all its queues. A
// paused queue is healthy, and so is one whose slots are all busy.
func (m *Metrics) Health() error {
	fetchers := m.working()
	if len(fetchers) == 0 {
		return errors.New("no worker is running")
	}
	var errs []error
	for _, f := range fetchers {
		if err := f.health(); err != nil {
			errs = append(errs, fmt.Errorf("queue %q: %w", f.queue, err))
		}
	}
	return errors.Join(errs...)
}

// fetcher is what is known of one worker's loop on one queue.
type fetcher struct {
	queue      string
	knowsWaits atomic.Bool // the broker tells how long tasks wait, so a zero is real

	mu      sync.Mutex
	stopped <-chan struct{} // nil before the first fetch
	err     error           // of the last fetch
	active  time.Time       // when a fetch last began or a job last ended
	running int
}

func (f *fetcher) fetching(ctx context.Context, e *events.ProcessQueue) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopped, f.err = ctx.Done(), e.Err; e.Max > 0 || f.active.IsZero() {
		f.active = time.Now()
	}
}

// started also shows that a fetch has succeeded. If the task took the last slot,
// no event tells of that until it ends.
func (f *fetcher) started() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running, f.err = f.running+1, nil
}

func (f *fetcher) ended() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running, f.active = f.running-1, time.Now()
}

func (f *fetcher) jobs() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.running
}

func (f *fetcher) health() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	select {
	case <-f.stopped:
		return errors.New("the worker is stopping")
	default:
	}
	switch silence := time.Since(f.active); {
	case f.err != nil:
		return fmt.Errorf("the last fetch failed: %w", f.err)
	case f.active.IsZero():
		return errors.New("the worker has yet to fetch")
	case f.running == 0 && silence > maxSilence:
		return fmt.Errorf("nothing has been fetched for %v", silence.Round(time.Second))
	}
	return nil
}
