// Package combiner lets concurrent callers share one write.
package combiner

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters/batch"
)

// After a write of at least busyCalls, the next waits for as many calls, up to enoughCalls. It waits no
// longer than three such writes would take, nor than maxLinger.
const (
	busyCalls   = 8
	enoughCalls = 32
	maxLinger   = 2 * time.Millisecond
)

// Combiner merges the calls that arrive while a write is under way into the next
// write. A call that finds it idle waits for nothing.
type Combiner[T any] struct {
	limit int
	write func(context.Context, []T) []error

	mu      sync.Mutex
	writing bool
	waiting []*call[T]
	wanted  int           // how many calls the writer lingers for, if it does
	enough  chan struct{} // closed once they wait
}

type call[T any] struct {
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
// while their write is under way, they may still be written.
func (c *Combiner[T]) Do(ctx context.Context, items []T) []error {
	if err := ctx.Err(); err != nil {
		return batch.Fail(len(items), err)
	}
	c.mu.Lock()
	if !c.writing {
		c.writing = true
		c.mu.Unlock()
		defer c.handOver()
		return c.write(ctx, items)
	}
	own := &call[T]{items: items, done: make(chan struct{})}
	c.waiting = append(c.waiting, own)
	if len(c.waiting) == c.wanted {
		c.wanted = 0
		close(c.enough)
	}
	c.mu.Unlock()

	select {
	case <-own.done:
		return own.errs
	case <-ctx.Done():
		c.withdraw(own)
		return batch.Fail(len(items), ctx.Err())
	}
}

// withdraw keeps calls that nobody waits for from piling up behind a write that hangs.
func (c *Combiner[T]) withdraw(own *call[T]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.waiting, own); i >= 0 {
		c.waiting = slices.Delete(c.waiting, i, i+1)
	}
}

// handOver frees the caller that led from writing for those who came after it.
func (c *Combiner[T]) handOver() {
	if calls, items := c.next(); calls != nil {
		go c.drain(calls, items)
	}
}

func (c *Combiner[T]) drain(calls []*call[T], items []T) {
	for ; calls != nil; calls, items = c.next() {
		began := time.Now()
		errs, first := c.write(context.Background(), items), 0
		took := time.Since(began)
		for _, call := range calls {
			call.errs = batch.Part(errs, first, len(call.items))
			first += len(call.items)
			close(call.done)
		}
		runtime.Gosched() // the callers just woken may have more for the next write
		if len(calls) >= busyCalls {
			c.linger(min(len(calls), enoughCalls), min(3*took, maxLinger))
		}
	}
}

// linger waits for some calls. Callers that answer clients over a network come back one by one, and without
// this the first of them would get a write, and its fixed cost, to itself.
func (c *Combiner[T]) linger(calls int, limit time.Duration) {
	c.mu.Lock()
	if len(c.waiting) >= calls {
		c.mu.Unlock()
		return
	}
	enough := make(chan struct{})
	c.wanted, c.enough = calls, enough
	c.mu.Unlock()

	select {
	case <-enough:
	case <-time.After(limit):
	}
}

// next takes the calls of the next write, or else ends the writing.
func (c *Combiner[T]) next() (calls []*call[T], items []T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = 0
	if len(c.waiting) == 0 {
		c.writing, c.waiting = false, nil
		return nil, nil
	}
	n, size := 1, len(c.waiting[0].items)
	for ; n < len(c.waiting) && size+len(c.waiting[n].items) <= c.limit; n++ {
		size += len(c.waiting[n].items)
	}
	calls, c.waiting = c.waiting[:n], c.waiting[n:]
	items = make([]T, 0, size)
	for _, call := range calls {
		items = append(items, call.items...)
	}
	return calls, items
}
