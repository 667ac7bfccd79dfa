package worker

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

var errNotCommitted = errors.New("the job returned nil, but the transaction in which it completed its task did not commit")

// Complete has the task succeed, with its result and children as they are, if the transaction commits.
// The delivery must have a Completer.
func (r *Run) Complete(ctx context.Context, tx adapters.Tx) error {
	r.completing.Store(true)
	r.lateResult.Store(false)
	return r.Completer.CompleteInTx(ctx, tx, r.done())
}

// IsCompleting tells whether [Run.Complete] has been called.
func (r *Run) IsCompleting() bool { return r.completing.Load() }

// checkCompletion tells whether a job's transaction has completed its task. If not, it returns
// the error to judge the run by, which is nil only if the job's own word is all there is.
func (l *loop) checkCompletion(run *Run, jobErr error) (completed bool, err error) {
	for tries := 1; ; tries++ {
		ctx, cancel := context.WithTimeout(l.calls, callTimeout)
		completed, err = run.Completer.Completed(ctx, run.Delivery)
		cancel()
		if err == nil || !errors.Is(err, adapters.ErrUnreachable) || !backoff.Sleep(run.ctx, backoff.Reconnect(tries)) {
			break
		}
	}
	if completed && run.lateResult.Load() {
		run.Logger().Warn("the job set a result after it had completed its task; that result is not saved")
	}
	switch {
	case completed && jobErr != nil:
		run.Logger().Warn("the job failed after it had completed its task, which stays complete", zap.Error(jobErr))
		return true, nil
	case completed || jobErr != nil || errors.Is(err, errors.ErrUnsupported):
		return completed, jobErr
	case err != nil: // if it did commit, the store takes this failure for the success
		return false, err
	default:
		return false, errNotCommitted
	}
}
