package worker

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// A task with a retry deadline adds up its time in its tally: each run, each wait that the worker chooses,
// and how long the broker says that the task has been due. So no two clocks are ever compared.

// orderedAttempts is how many attempts fit in the deliveries that an ordered queue allows a task. It cannot
// tell a retry from a crash, and takes further deliveries for lost leases.
const orderedAttempts = 50

// RetryLimit returns how many attempts the task has in all, or else for how long it is retried.
func (r *Run) RetryLimit(job *Job) (attempts int, period time.Duration) {
	switch {
	case r.MaxAttempts > 0:
		return r.MaxAttempts, 0
	case r.RetryFor > 0:
		return 0, r.RetryFor
	case job.RetryFor > 0:
		return 0, job.RetryFor
	}
	return job.Attempts, 0
}

// retrying returns the time since the task's first attempt began.
func (r *Run) retrying() time.Duration {
	if r.Tally.Attempts == 0 {
		return time.Since(r.started)
	}
	return r.retryingAtClaim() + time.Since(r.claimed)
}

func (r *Run) retryingAtClaim() time.Duration {
	if r.Tally.Attempts == 0 {
		return 0
	}
	return r.Tally.Retrying + r.Waited
}

// isLastAttempt tells whether a failure now would bury the task.
func (r *Run) isLastAttempt(job *Job) bool {
	attempts, period := r.RetryLimit(job)
	if period > 0 {
		return r.retrying() >= period
	}
	return r.Attempt() >= attempts
}

// awaitsAttemptAlone tells whether a task has failed with its whole batch, in an attempt that was claimed before
// the deadline. If that has passed since, the last attempt is still to come, and the task makes it alone.
func (r *Run) awaitsAttemptAlone(job *Job, failure string) bool {
	_, period := r.RetryLimit(job)
	return r.batched && isWholeBatchError(failure) && r.retryingAtClaim() < period
}

// fitToDeadline returns the wait after a failure, such that the last attempt falls on the deadline.
func (r *Run) fitToDeadline(delay, period time.Duration, ordered bool) time.Duration {
	left := period - r.retrying()
	if ordered && r.Attempt() >= orderedAttempts/2 {
		delay = max(delay, left/time.Duration(max(orderedAttempts-r.Attempt(), 1)))
	}
	return min(delay, left)
}

// countTime enters the time so far in a release's tally, with the wait that follows.
func (r *Run) countTime(release *adapters.Settle) {
	// With no delay, a task may keep the time at which it fell due, and that wait would count twice.
	release.Delay = max(release.Delay, time.Millisecond)
	release.Tally.Retrying = r.retrying() + release.Delay
}
