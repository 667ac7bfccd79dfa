package worker

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// The default backoff.
const (
	FirstBackoff = 5 * time.Second
	maxBackoff   = 6 * time.Hour
)

// Backoff returns waits that start at first and triple.
func Backoff(first time.Duration) func(attempt int) time.Duration {
	return backoff.Curve{First: first, Max: maxBackoff, Factor: 3}.Delay
}

// judge decides what becomes of a task whose job returned err. The error that it
// returns is the one to show.
func (l *loop) judge(r *Run, job *Job, completed bool, err error) (adapters.Settle, events.JobStatus, error) {
	cause := context.Cause(r.ctx)
	switch {
	case completed:
		return r.done(), events.JobStatusSuccess, nil
	case errors.Is(cause, adapters.ErrLeaseLost):
		return r.handBack(0), events.JobStatusFailureRecoverable, cause
	case err == nil:
		return r.done(), events.JobStatusSuccess, nil
	case cause != nil:
		return r.handBack(0), events.JobStatusFailureRecoverable, cause
	}
	if release, ok := errors.AsType[*events.ReleaseError](err); ok {
		s := r.handBack(release.Delay)
		s.Postponed = release.Err != nil
		return s, events.JobStatusFailureRecoverable, release.Err
	}

	s := r.settle(adapters.Release)
	s.Tally.Attempts++
	s.Error = cmp.Or(err.Error(), "an error with no text")
	_, bury := errors.AsType[*events.BuryError](err)
	if bury || r.isLastAttempt(job) && !r.awaitsAttemptAlone(job, s.Error) {
		s.Verb = adapters.Bury
		return s, events.JobStatusFailure, err
	}
	s.Delay = max(r.retryDelay(job, err), 0)
	if _, period := r.RetryLimit(job); period > 0 {
		s.Delay = r.fitToDeadline(s.Delay, period, l.can.Ordered)
		r.countTime(&s)
	}
	return s, events.JobStatusFailureRecoverable, err
}

func (r *Run) retryDelay(job *Job, err error) time.Duration {
	if retry, ok := errors.AsType[*events.RetryError](err); ok {
		return retry.Delay
	}
	if r.Backoff > 0 {
		return Backoff(r.Backoff)(r.Attempt())
	}
	delay := Backoff(FirstBackoff)(r.Attempt()) // stands if the application's function panics
	_ = r.guard(r.ctx, func(context.Context) error {
		delay = job.Backoff(r.Attempt())
		return nil
	})
	return delay
}
