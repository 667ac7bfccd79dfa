// Package batch lets concurrent callers share one write, and reports on the
// entries of a batch.
package batch

import (
	"context"
	"runtime"
	"sync"
)

// Combiner merges the calls that arrive while a write is under way into the next
// write. A lone call waits for nothing.
type Combiner[T any] struct {
	limit int
	write func(context.Context, []T) []error

	mu      sync.Mutex
	writing bool
	waiting []*round[T] // the last one is open to new callers
}

type round[T any] struct {
	items []T
	errs  []error
	done  chan struct{}
}

// New returns a combiner that merges calls up to limit items. Write returns nil
// or an error for each item. It sets its own deadline, since a shared write
// belongs to no caller's context.
func New[T any](limit int, write func(context.Context, []T) []error) *Combiner[T] {
	return &Combiner[T]{limit: limit, write: write}
}

// Do writes the items, and returns nil or an error for each. If the context ends
// first, they may still be written.
func (c *Combiner[T]) Do(ctx context.Context, items []T) []error {
	if err := ctx.Err(); err != nil {
		return Fail(len(items), err)
	}
	c.mu.Lock()
	if !c.writing {
		c.writing = true
		c.mu.Unlock()
		defer c.handOver()
		return c.write(ctx, items)
	}
	r := c.openRound(len(items))
	first := len(r.items)
	r.items = append(r.items, items...)
	c.mu.Unlock()

	select {
	case <-r.done:
		return Part(r.errs, first, len(items))
	case <-ctx.Done():
		return Fail(len(items), ctx.Err())
	}
}

func (c *Combiner[T]) openRound(size int) *round[T] {
	if n := len(c.waiting); n == 0 || len(c.waiting[n-1].items)+size > c.limit {
		c.waiting = append(c.waiting, &round[T]{done: make(chan struct{})})
	}
	return c.waiting[len(c.waiting)-1]
}

// handOver frees the caller that led from writing for those who came after it.
func (c *Combiner[T]) handOver() {
	if r := c.nextRound(); r != nil {
		go c.drain(r)
	}
}

func (c *Combiner[T]) drain(r *round[T]) {
	for ; r != nil; r = c.nextRound() {
		r.errs = c.write(context.Background(), r.items)
		close(r.done)
		runtime.Gosched() // the callers just woken may have more for the next round
	}
}

func (c *Combiner[T]) nextRound() *round[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		c.writing, c.waiting = false, nil
		return nil
	}
	r := c.waiting[0]
	c.waiting[0], c.waiting = nil, c.waiting[1:]
	return r
}
