package worker

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// StuckTimeout is how long a job has to return once its context is cancelled.
	// After that it is stuck, and the worker goes on without it.
	StuckTimeout = 3 * time.Second

	// lastCall is how long an interrupted worker with no job left keeps trying to
	// reach its broker.
	lastCall = 4 * time.Second
)

// errShutdown is the cause with which jobs are cancelled to be handed back.
var errShutdown = errors.New("the worker is shutting down")

// Stop implements [events.Worker].
func (w *Worker) Stop(reason string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopping.reached() {
		w.reason = reason
		w.stopping.reach()
	}
}

// Interrupt implements [events.Worker].
func (w *Worker) Interrupt(reason string) {
	w.interrupt(reason)
	if w.insisting.Swap(true) {
		w.cancelJobs(StuckTimeout)
	} else {
		go w.cancelJobsAfter(w.grace, StuckTimeout)
	}
}

func (w *Worker) interrupt(reason string) {
	w.Stop(reason)
	w.interrupted.reach()
}

// Shutdown interrupts the worker and waits for its end. It shortens each stage
// so as to return before the context's deadline, with time to spare for whatever
// else must stop by then.
func (w *Worker) Shutdown(ctx context.Context, reason string) error {
	w.interrupt(reason)
	w.mu.Lock()
	started := w.started
	w.mu.Unlock()
	if !started {
		return nil
	}

	grace, timeout := w.grace, StuckTimeout
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		reserve := min(left/2, 5*time.Second)
		grace, timeout = min(grace, left-reserve), min(timeout, reserve/2)
		defer time.AfterFunc(left-reserve/5, w.over.reach).Stop()
	}
	go w.cancelJobsAfter(grace, timeout)

	select {
	case <-w.done:
		return w.failure()
	case <-ctx.Done():
		w.cancelJobs(timeout)
		return ctx.Err()
	}
}

func (w *Worker) cancelJobsAfter(grace, timeout time.Duration) {
	backoff.Sleep(w.over, grace)
	w.cancelJobs(timeout)
}

func (w *Worker) cancelJobs(timeout time.Duration) {
	time.AfterFunc(timeout, w.abandoning.reach)
	for _, l := range w.loops {
		for _, run := range l.leases.unended() {
			l.cancel(run, errShutdown, timeout)
		}
	}
}

// giveUp ends the loop's calls to a broker that keeps an interrupted worker
// waiting. What is unsettled then comes back when its lease runs out.
func (l *loop) giveUp() {
	<-l.worker.interrupted.Done()
	l.leases.await(l.calls, func() bool { return l.leases.running == 0 })
	backoff.Sleep(l.calls, l.can.LongPoll+lastCall)
	l.calls.reach()
}
