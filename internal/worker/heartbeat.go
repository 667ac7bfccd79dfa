package worker

import (
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// A driver that keeps records is told of progress, and tells of a cancellation,
// with each renewal.
const recordEvery = time.Second

var errOverdue = fmt.Errorf("%w: it could not be renewed in time", adapters.ErrLeaseLost)

// heartbeat looks after the leases. It never calls the broker itself, so that
// it still notices an overdue lease while a call hangs.
func (l *loop) heartbeat() {
	tick := min(l.Lease/20, 100*time.Millisecond)
	for l.leases.awaitWork(l.calls) && backoff.Sleep(l.calls, tick) {
		now := time.Now()
		for _, run := range l.leases.review(now, l.renewAfter, l.outage.retryDue(now, l.Lease/6)) {
			l.lose(run, errOverdue)
		}
	}
}

func (l *loop) renewAfter(lease time.Duration) time.Duration {
	if l.can.Records {
		return min(lease/3, recordEvery)
	}
	return lease / 3
}

// lose cancels a job whose task is no longer the worker's.
func (l *loop) lose(run *Run, reason error) {
	if !l.leases.lose(run) {
		return
	}
	if l.batcher != nil {
		l.batcher.drop(run, reason)
	}
	if errors.Is(reason, adapters.ErrCancelled) {
		run.Logger().Info("task cancelled")
	} else {
		run.Logger().Warn("cancelling the job", zap.Error(reason))
	}
	l.cancel(run, reason, StuckTimeout)
}
