package dashboard

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/slmq/go-slmq/inspect"
)

// operationMemory is how long an operation's result can be asked for after its end.
const operationMemory = time.Hour

// operation is a change to tasks. It outlives the request that started it, so that neither a second click nor a
// proxy's timeout cuts it short.
type operation struct {
	request
	stop context.CancelFunc
	done chan struct{}

	mu    sync.Mutex
	state operationState
}

type operationState struct {
	inspect.Outcome
	Err   error
	Ended time.Time // zero while it runs
}

func (o *operation) current() operationState {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.state
}

func (o *operation) set(state operationState) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.state = state
}

// operations holds those that run or have lately ended, by their idempotency keys.
type operations struct {
	mu    sync.Mutex
	byKey map[string]*operation
}

type operationFunc func(ctx context.Context, progress func(inspect.Outcome)) (inspect.Outcome, error)

// start runs an operation, or returns the one with the same key. One that has failed may be tried again.
func (all *operations) start(ctx context.Context, key string, req request, run operationFunc) *operation {
	all.mu.Lock()
	defer all.mu.Unlock()
	if earlier := all.byKey[key]; earlier != nil && earlier.current().Err == nil {
		return earlier
	}
	maps.DeleteFunc(all.byKey, func(_ string, o *operation) bool {
		ended := o.current().Ended
		return !ended.IsZero() && time.Since(ended) > operationMemory
	})
	if all.byKey == nil {
		all.byKey = map[string]*operation{}
	}

	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	o := &operation{request: req, stop: stop, done: make(chan struct{})}
	all.byKey[key] = o
	go func() {
		defer close(o.done)
		defer stop()
		outcome, err := run(ctx, func(outcome inspect.Outcome) { o.set(operationState{Outcome: outcome}) })
		o.set(operationState{outcome, err, time.Now()})
	}()
	return o
}

// find returns nil for a key that is not known.
func (all *operations) find(key string) *operation {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byKey[key]
}

// stopAll returns when every operation has ended.
func (all *operations) stopAll() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, o := range all.byKey {
		o.stop()
	}
	for _, o := range all.byKey {
		<-o.done
	}
}
