package migrate

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/slmq/go-slmq/adapters"
)

// Runner runs a broker's migrations one at a time, on a goroutine of their own, so that
// they outlast the deadline of the call that began them. Its zero value is ready.
type Runner struct {
	mu      sync.Mutex
	current *run
	closed  bool
}

type run struct {
	name   string
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

// Do runs a migration, or joins the one of that name, and waits for it. If that ends with
// a passing failure, or the caller's time does, the error is [adapters.ErrNotSent].
func (r *Runner) Do(ctx context.Context, name string, migrate func(context.Context) error) error {
	for {
		current := r.start(name, migrate)
		if current == nil {
			return errors.New("the broker is closed")
		}
		select {
		case <-current.done:
		case <-ctx.Done():
			return fmt.Errorf(`%w: data of an earlier slmq is still being migrated; "slmq migrate" waits for that: %w`, adapters.ErrNotSent, ctx.Err())
		}
		switch {
		case current.name != name:
		case current.err == nil:
			return nil
		case errors.Is(current.err, adapters.ErrUnreachable):
			return fmt.Errorf("%w: migrating data of an earlier slmq: %w", adapters.ErrNotSent, current.err)
		default:
			return fmt.Errorf("migrating data of an earlier slmq: %w", current.err)
		}
	}
}

func (r *Runner) start(name string, migrate func(context.Context) error) *run {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != nil || r.closed {
		return r.current
	}
	ctx, cancel := context.WithCancel(context.Background())
	started := &run{name: name, cancel: cancel, done: make(chan struct{})}
	r.current = started
	go func() {
		defer close(started.done)
		defer cancel()
		started.err = migrate(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.current = nil
	}()
	return started
}

// Close cancels a migration, and waits for it to return. The next process resumes it.
func (r *Runner) Close() {
	r.mu.Lock()
	current := r.current
	r.closed = true
	r.mu.Unlock()
	if current != nil {
		current.cancel()
		<-current.done
	}
}
