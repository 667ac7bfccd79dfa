package slmq

import (
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Debounce runs the task once pushes with this key have stopped for the quiet time. A push
// replaces the queue's task with that key if it has not started, starts its delay again, and
// returns that task's id. Otherwise it adds a task, which runs after the one that has started.
// So the last push is always followed by a run that sees it. It needs a store.
func Debounce(key string, quiet time.Duration) Option {
	return option(func(s *settings) {
		s.check(checkName("debounce key", key))
		Delay(quiet).apply(s)
		s.debounce = key
	})
}

// MaxDelay bounds how long pushes with [Debounce] can keep putting a task off, counted from the first.
func MaxDelay(d time.Duration) Option {
	return option(func(s *settings) {
		s.checkWait("maximum delay", d, time.Millisecond)
		s.maxDelay = d
	})
}

// checkDebounce refuses what a task cannot have together with [Debounce], or without it.
func (r *route) checkDebounce(s *settings, depth int) error {
	switch {
	case s.debounce == "" && s.maxDelay > 0:
		return errors.New("a maximum delay needs a debounce key")
	case s.debounce == "":
		return nil
	case s.unique != "":
		return adapters.Unsupported("a task cannot be both debounced and unique: debounce keeps the last push, and a unique key the first")
	case depth > 1 || s.hasTree():
		return adapters.Unsupported("a debounced task cannot be pushed in a tree; have its job add the children")
	case r.can.Ordered:
		return adapters.Unsupported("queue %q is FIFO, and cannot replace a task; debounce on another queue", r.name)
	case s.maxDelay > 0 && s.maxDelay < s.delay:
		return fmt.Errorf("the maximum delay %v is shorter than the delay %v", s.maxDelay, s.delay)
	}
	return nil
}
