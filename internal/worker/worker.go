package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/listen"
	"github.com/slmq/go-slmq/internal/support/sigpipe"
)

// startWait is how long Start waits for the brokers to be checked. One that is
// slower than this is checked in the background.
const startWait = 2 * time.Second

// Worker runs once: it cannot be started again after it has stopped.
type Worker struct {
	grace   time.Duration
	log     *zap.Logger
	bus     *events.Bus
	onPanic func(any)
	loops   []*loop
	lone    atomic.Pointer[Run] // see quarantine

	// The stages of a worker's end, in order.
	stopping    stage // no more fetching
	interrupted stage // the grace period runs
	abandoning  stage // jobs that were cancelled and have not returned are given up on
	over        stage // the brokers are given up on
	done        chan struct{}

	// Only a second Interrupt skips the grace period. A Shutdown does not count,
	// since one signal may well cause both.
	insisting atomic.Bool

	mu      sync.Mutex
	started bool
	reason  string
	err     error
}

// stage is a context that ends when the worker reaches that stage.
type stage struct {
	context.Context
	reach context.CancelFunc
}

func newStage(parent context.Context) stage {
	ctx, reach := context.WithCancel(parent)
	return stage{ctx, reach}
}

func (s stage) reached() bool { return s.Err() != nil }

// New returns a worker that has not started.
func New(config Config) *Worker {
	w := &Worker{grace: config.Grace, log: config.Logger, onPanic: listen.LogPanics(config.Logger), done: make(chan struct{})}
	w.over = newStage(context.Background())
	w.abandoning = newStage(w.over)
	w.interrupted = newStage(w.abandoning)
	w.stopping = newStage(w.interrupted)

	scopes := make([]listen.Scope, len(config.Queues))
	for i, queue := range config.Queues {
		scopes[i] = listen.Scope{Queue: queue.Name, Strategies: queue.Strategies}
	}
	var buses []*events.Bus
	w.bus, buses = listen.Attach(config.Strategies, scopes)
	for i, queue := range config.Queues {
		w.loops = append(w.loops, newLoop(w, queue, buses[i]))
	}
	return w
}

// Start sets the worker going and returns. The context bounds only the start.
func (w *Worker) Start(ctx context.Context) error {
	w.mu.Lock()
	again := w.started
	w.started = true
	w.mu.Unlock()
	if again {
		return errors.New("a worker runs only once")
	}

	sigpipe.Catch() // a dead log reader must not take the running jobs with it
	bootstrap := &events.Bootstrap{Worker: w}
	panicked := listen.EmitOrFail(w.over, &w.bus.Bootstrap, bootstrap, w.log)
	if err := cmp.Or(panicked, bootstrap.Err()); err != nil {
		w.fail(err)
	}
	go w.run()

	wait := startWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/4)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for _, l := range w.loops {
		select {
		case <-l.checked.Done():
		case <-ctx.Done():
		}
	}
	if w.failure() != nil {
		w.Interrupt("")
		return w.Wait()
	}
	return nil
}

func (w *Worker) run() {
	var loops sync.WaitGroup
	for _, l := range w.loops {
		loops.Go(l.run)
	}
	loops.Wait()
	w.over.reach()

	w.mu.Lock()
	reason := w.reason
	w.mu.Unlock()
	w.bus.Finish.Emit(context.Background(), &events.Finish{Worker: w, Reason: reason}, w.onPanic)
	w.bus.ProcessState.Emit(context.Background(), &events.ProcessState{Worker: w}, w.onPanic)
	close(w.done)
}

// Wait blocks until the worker has ended, and returns what broke it, if anything.
func (w *Worker) Wait() error {
	<-w.done
	return w.failure()
}

func (w *Worker) fail(err error) {
	w.mu.Lock()
	if w.err == nil {
		w.err = err
	}
	w.mu.Unlock()
	w.Stop(err.Error())
}

func (w *Worker) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// Running returns how many tasks of a queue are running in this worker.
func (w *Worker) Running(queue string) (n int) {
	for _, l := range w.loops {
		if l.Name == queue {
			n += l.leases.countExecuting()
		}
	}
	return n
}

// Backlog implements [events.Worker].
func (w *Worker) Backlog(ctx context.Context, queue string) (events.Backlog, error) {
	for _, l := range w.loops {
		if l.Name == queue {
			return l.backlog(ctx)
		}
	}
	return events.Backlog{}, fmt.Errorf("queue %q: %w among the worker's", queue, adapters.ErrNotFound)
}
