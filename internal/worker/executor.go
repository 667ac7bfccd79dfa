package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/listen"
)

var (
	errStuck  = errors.New("the job is stuck: it ignores its context")
	errGoexit = errors.New("the job ended its goroutine with runtime.Goexit")

	errNoExecute = errors.New("a listener has set Execute to nil")
)

// execute is one slot. It keeps its goroutine, and so its grown stack, from one
// task to the next, unless a job gets stuck on it.
func (l *loop) execute() {
	// A garbage collection halves a stack that is less than a quarter in use, and the next job has to grow it again.
	var reserve [1536]byte
	defer runtime.KeepAlive(&reserve)

	for next := range l.work {
		if next.batch != nil {
			l.runBatch(next.batch)
			continue
		}
		job, unrun := l.triage(next.run)
		if job == nil {
			l.leases.end(next.run, unrun)
		} else if !l.process(next.run, job) {
			return
		}
	}
}

// process runs a task, and tells whether this goroutine still has its slot.
func (l *loop) process(run *Run, job *Job) bool {
	unfit := job.burial
	if unfit == nil {
		unfit = l.load(run)
	}
	ctx := run.ctx
	if unfit == nil && job.Pool != nil {
		var release func()
		ctx, release, unfit = l.reserve(run, job)
		defer release()
		if errors.Is(unfit, errShutdown) || run.ctx.Err() != nil {
			l.leases.end(run, run.handBack(0))
			return true
		}
	}
	payload := run.payload
	execute := l.wrap(run, job, false, unfit, func(ctx context.Context) error { return run.call(ctx, job, payload) })
	if execute == nil {
		return true
	}

	run.started = time.Now()
	run.job.Store(job)
	defer l.abandon(run, errGoexit) // has no effect once there is an outcome
	if timeout := run.TimeLimit(job); timeout > 0 {
		limited, cancel := withTimeout(ctx, timeout)
		defer cancel()
		giveUp := func() { l.abandon(run, fmt.Errorf("%w; %w", context.Cause(limited), errStuck)) }
		defer time.AfterFunc(timeout+StuckTimeout, giveUp).Stop()
		ctx = limited
	}
	return l.conclude(run, run.guard(ctx, execute))
}

// wrap emits ProcessJob, and returns what the listeners have made of execute. It returns nil if
// it has handed the task back.
//
// If the task is unfit to run, what it returns only gives that error. A wrapper that missed
// the payload might otherwise bury a task that only has to wait.
func (l *loop) wrap(run *Run, job *Job, inBatch bool, unfit error, execute executeFunc) executeFunc {
	var handBack bool
	if l.bus.ProcessJob.Heard() {
		event := &events.ProcessJob{Worker: l.worker, Task: run.describe(job), Waited: run.Waited, InBatch: inBatch, Execute: execute}
		panicked := listen.EmitOrFail(l.WithRun(run.ctx, run, job), &l.bus.ProcessJob, event, l.worker.log)
		if event.Execute == nil {
			panicked = cmp.Or(panicked, errNoExecute)
		}
		handBack, unfit = event.HandBack, cmp.Or(unfit, panicked)
		execute = func(ctx context.Context) error { return event.Execute(l.WithRun(ctx, run, job)) }
	}
	if handBack || run.ctx.Err() != nil {
		l.leases.end(run, run.handBack(0))
		return nil
	}
	if unfit != nil {
		return failWith(unfit)
	}
	run.executing.Store(true)
	return execute
}

func failWith(err error) executeFunc { return func(context.Context) error { return err } }

type executeFunc = func(context.Context) error

// TimeLimit returns the timeout of the run, or zero.
func (r *Run) TimeLimit(job *Job) time.Duration { return cmp.Or(r.Timeout, job.Timeout) }

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, timeoutError(timeout))
}

// call runs the job, so that what wraps it sees a panic as an error.
func (r *Run) call(ctx context.Context, job *Job, payload []byte) error {
	return r.guard(ctx, func(ctx context.Context) error { return job.Execute(ctx, r, payload) })
}

// guard turns a panic into an error, and names a timeout as the cause of one.
func (r *Run) guard(ctx context.Context, execute func(context.Context) error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			panicked := &events.PanicError{Value: value, Stack: debug.Stack()}
			err = &cleanError{text: cut(panicked.Error()), err: panicked}
			r.Logger().Error("the job panicked", zap.Error(err), zap.StackSkip("stack", 2))
		}
	}()
	if err = execute(ctx); err == nil {
		return nil
	}
	// Reading an error runs the job's code, so that happens under the guard too.
	_, told := errors.AsType[timeoutError](err)
	if timeout, ok := errors.AsType[timeoutError](context.Cause(ctx)); ok && !told {
		err = fmt.Errorf("%w: %w", timeout, err)
	}
	return &cleanError{text: cut(err.Error()), err: err}
}

// cancel ends a job's context, and gives up on the job if it does not return.
func (l *loop) cancel(run *Run, cause error, timeout time.Duration) {
	run.cancel(cause)
	time.AfterFunc(timeout, func() { l.abandon(run, errStuck) })
}

// abandon reports on a job that will not, and gives its slot a new goroutine.
func (l *loop) abandon(run *Run, reason error) {
	if run.job.Load() != nil && l.conclude(run, reason) {
		run.Logger().Error("going on without the job", zap.Error(reason))
		go l.execute()
	}
}

// conclude reports a run's outcome, and tells whether it was the first to.
func (l *loop) conclude(run *Run, err error) bool {
	job := run.job.Swap(nil)
	if job != nil {
		l.report(run, job, err)
	}
	return job != nil
}

// report tells the listeners and the lease table how a job has ended.
func (l *loop) report(run *Run, job *Job, err error) {
	executed := run.executing.Swap(false)
	var completed bool
	if run.IsCompleting() {
		completed, err = l.checkCompletion(run, err)
	}
	outcome, status, err := l.judge(run, job, completed, err)
	if l.bus.JobProcessed.Heard() {
		event := &events.JobProcessed{
			Worker:   l.worker,
			Task:     run.describe(job),
			Status:   status,
			Err:      err,
			Duration: time.Since(run.started),
			Waited:   run.Waited,
			Unrun:    !executed,
			Delay:    outcome.Delay,
			Released: outcome.Tally.Attempts == run.Tally.Attempts,
		}
		if status == events.JobStatusSuccess {
			event.Result = run.plainResult()
		}
		if _, period := run.RetryLimit(job); period > 0 {
			event.RetryFor, event.Retrying = period, run.retrying()
		}
		l.bus.JobProcessed.Emit(l.worker.over, event, l.worker.onPanic)
	}
	run.payload = nil // the run lives on until the broker has answered
	l.leases.end(run, outcome)
}

func (r *Run) describe(job *Job) events.Task {
	attempts, _ := r.RetryLimit(job)
	return events.Task{
		ID: r.ID, Job: r.Job, Queue: r.Queue, Key: r.Key, Attempt: r.Attempt(), MaxAttempts: attempts,
		Metadata: r.Metadata, Payload: r.payload,
	}
}
