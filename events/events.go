// Package events is slmq's one extension mechanism: a worker and a pusher emit
// events, and strategies listen.
//
// A worker emits [Bootstrap]; then, again and again, [ProcessQueue] followed by
// [ProcessIdle] or, for each task, [ProcessJob] and [JobProcessed]; and at last
// [Finish] and [ProcessState]. A pusher emits [Push] and [Pushed].
//
// Listeners run synchronously. Those for different tasks or queues run at the
// same time, so they guard what they share. A listener's panic is logged. On
// [Bootstrap], [ProcessJob] and [Push] it also fails the start, the attempt or
// the push.
package events

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Worker is what a listener may ask of the worker. Every worker event embeds it.
type Worker interface {
	// Stop ends fetching on all queues, and lets running jobs finish however long
	// they take. The first reason stands.
	Stop(reason string)

	// Interrupt is Stop with a limit: after the grace period, running jobs are
	// cancelled and handed back. A second call skips what is left of the wait.
	Interrupt(reason string)

	// Backlog asks the broker of one of the worker's queues what is left.
	Backlog(ctx context.Context, queue string) (Backlog, error)
}

// Backlog counts a queue's tasks across all workers, as far as its broker can
// tell. Waiting and Running count only what this worker could take, and Waiting
// is at least 1 until one of its fetches finds nothing.
type Backlog struct {
	Pending, Waiting, Running, Failed int64
}

// Task describes a task to listeners.
type Task struct {
	ID, Job, Queue string
	Key            string // whose task it is, such as a tenant
	Attempt        int    // from 1; zero at a push
	Metadata       map[string]string

	// MaxAttempts is how many attempts the task has in all. It is zero if the task is
	// retried for a time instead, and at a push also if that is left to the worker.
	MaxAttempts int

	// Payload is what the job gets, encoded but not encrypted; do not change it. In a
	// worker it is nil if it could not be fetched or decrypted.
	Payload []byte
}

// Bootstrap is emitted once, before the first fetch. Its context ends when the
// last job has ended, so it suits a strategy's own goroutines.
type Bootstrap struct {
	Worker
	err error
}

// Fail keeps the worker from starting; it returns err.
func (e *Bootstrap) Fail(err error) { e.err = err }

// Err returns what a listener passed to Fail.
func (e *Bootstrap) Err() error { return e.err }

// ProcessQueue is emitted before each fetch. A listener may block to put the
// fetch off; its context ends when the worker stops fetching.
type ProcessQueue struct {
	Worker
	Queue string

	// Max is the most tasks to fetch. A listener may lower it.
	Max int

	// Err is why the previous fetch failed, or nil.
	Err error
}

// ProcessIdle is emitted after a fetch that found nothing.
type ProcessIdle struct {
	Worker
	Queue string

	// RunBatches, if a listener sets it, ends the wait of the queue's batches that are not full.
	RunBatches bool
}

// ProcessJob is emitted before a task runs. Its context gives the run to slmq.Current.
type ProcessJob struct {
	Worker
	Task
	Waited time.Duration // since the task fell due; zero if the broker cannot tell

	// InBatch means that the task shares one call of its job with others. What is put around
	// Execute is then open for all of them at once, and its context goes to the task's entry.
	InBatch bool

	// Execute runs the job. A listener may replace it with a function that calls
	// the old one, to put a span or a transaction around it. So the wrapper of a
	// later listener is outside that of an earlier one.
	//
	// A wrapper's context gives the run to slmq.Current. The error that it gets may be a [BuryError],
	// a [RetryError], a [ReleaseError] or a [PanicError], and the one that it returns decides the outcome.
	// No wrapper is called for a task that cannot run, as when its payload cannot be had.
	Execute func(ctx context.Context) error

	// HandBack, if a listener sets it, returns the task to its queue without a
	// run. No attempt is used, later listeners are not called, and no
	// [JobProcessed] follows.
	HandBack bool
}

// JobProcessed is emitted after a task has run, before its broker is told.
type JobProcessed struct {
	Worker
	Task
	Status   JobStatus
	Err      error
	Result   []byte // what a job that succeeded has set; do not change it
	Duration time.Duration
	Waited   time.Duration // as in [ProcessJob]
	Unrun    bool          // the task could not run, as when its payload cannot be had

	Delay    time.Duration // until the next run, after a recoverable failure
	Released bool          // the task went back without using an attempt

	// If the task is retried for a time: that time, and how much of it has passed.
	RetryFor, Retrying time.Duration
}

// Finish is emitted once, when the last job has ended.
type Finish struct {
	Worker
	Reason string
}

// ProcessState is the last event. It collects the closing report.
type ProcessState struct {
	Worker
	Lines []string
}

// Push is emitted before a task is sent, and for each of its descendants. A
// listener may change the metadata, which is never nil.
type Push struct {
	Task
	err error
}

// ErrRefused matches the error of a push that a listener has refused.
var ErrRefused = errors.New("refused")

// Refuse keeps the task, and the whole of its tree, from being sent. The push returns an error that is
// both err and [ErrRefused]. Later listeners are not called, and no [Pushed] follows. Nil changes nothing.
func (e *Push) Refuse(err error) {
	if err != nil {
		e.err = fmt.Errorf("%w: %w", ErrRefused, err)
	}
}

// Err returns the error of a push that a listener has refused.
func (e *Push) Err() error { return e.err }

// Pushed is emitted after the broker has taken a task, or has failed to.
type Pushed struct {
	Task
	Err error
}
