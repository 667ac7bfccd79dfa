package dashboard

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// countPatience is how long a page waits for a count before it shows how far that is.
	countPatience = 100 * time.Millisecond

	// countIdle is how long a count goes on, or is kept, after a page last asked for it.
	countIdle = time.Minute
)

// counter makes counts that may take longer than a page can wait. They run in the background, and all pages that ask
// for one share it. The zero value is ready for use.
type counter[T any] struct {
	patience time.Duration // if set, in place of countPatience
	limit    int           // if set, a further count takes the place of the one that has been idle longest

	// maxRunning, if set, is how many counts run at once. A further one stops the one that has been idle longest.
	// It is for counts that are never outdated, since one that was stopped does not start again.
	maxRunning int

	mu     sync.Mutex
	counts map[string]*runningCount[T]
}

// counted is the state of a count.
type counted[T any] struct {
	Value    T // that of the last count that ended or, before there is one, what has been counted so far
	Err      error
	Ended    time.Time // zero while the value is partial
	Took     time.Duration
	Counting bool
	Stopped  bool // to make room for another; the value stays partial
}

type runningCount[T any] struct {
	counted[T]
	ctx     context.Context
	stop    context.CancelFunc
	idle    *time.Timer
	askedAt time.Time
	done    chan struct{}
}

type countFunc[T any] func(ctx context.Context, progress func(T)) (T, error)

// get returns the count with a key. It counts if there is none, if the last failed, or if that is outdated.
func (c *counter[T]) get(key string, outdated func(counted[T]) bool, run countFunc[T]) counted[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := c.counts[key]
	if count == nil {
		count = c.add(key)
	}
	count.idle.Reset(countIdle)
	count.askedAt = time.Now()
	if !count.Counting && (count.Ended.IsZero() || count.Err != nil || outdated(count.counted)) {
		c.makeRoom()
		count.Counting, count.done = true, make(chan struct{})
		go c.run(count, run)
	}

	done := count.done
	c.mu.Unlock()
	select {
	case <-done:
	case <-time.After(cmp.Or(c.patience, countPatience)):
	}
	c.mu.Lock()
	return count.counted
}

func (c *counter[T]) makeRoom() {
	running := slices.DeleteFunc(slices.Collect(maps.Values(c.counts)), func(count *runningCount[T]) bool { return !count.Counting })
	if c.maxRunning == 0 || len(running) < c.maxRunning {
		return
	}
	idlest := slices.MinFunc(running, func(a, b *runningCount[T]) int { return a.askedAt.Compare(b.askedAt) })
	idlest.stop()
	idlest.counted = counted[T]{Value: idlest.Value, Ended: time.Now(), Stopped: true}
}

// has tells whether a count is kept, or under way.
func (c *counter[T]) has(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.counts[key] != nil
}

func (c *counter[T]) remove(key string) {
	c.counts[key].idle.Stop()
	c.counts[key].stop()
	delete(c.counts, key)
}

func (c *counter[T]) add(key string) *runningCount[T] {
	if c.limit > 0 && len(c.counts) == c.limit {
		c.remove(slices.MinFunc(slices.Collect(maps.Keys(c.counts)), func(a, b string) int {
			return c.counts[a].askedAt.Compare(c.counts[b].askedAt)
		}))
	}
	count := &runningCount[T]{}
	count.ctx, count.stop = context.WithCancel(context.Background())
	count.idle = time.AfterFunc(countIdle, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.counts[key] == count {
			c.remove(key)
		}
	})
	if c.counts == nil {
		c.counts = map[string]*runningCount[T]{}
	}
	c.counts[key] = count
	return count
}

func (c *counter[T]) run(count *runningCount[T], run countFunc[T]) {
	start := time.Now()
	value, err := run(count.ctx, func(partial T) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if count.Ended.IsZero() || count.Err != nil {
			count.counted = counted[T]{Value: partial, Counting: true}
		}
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if count.ctx.Err() == nil { // for a page that still waits, a count that was reset is under way and has not failed
		count.counted = counted[T]{Value: value, Err: err, Ended: time.Now(), Took: time.Since(start)}
	}
	close(count.done)
}

// reset stops and forgets every count.
func (c *counter[T]) reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range c.counts {
		c.remove(key)
	}
}
