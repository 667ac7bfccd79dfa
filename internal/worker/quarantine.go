package worker

import (
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// A worker runs only one task at a time that has lost this many leases.
const lostToIsolate = 3

// quarantine parts tasks that may be killing their workers from those that they
// took down with them, and returns the runs that may start.
//
// Random delays alone can fall together again, so tasks that are close to burial
// also keep away from each other. The broker hears of those that are put off
// before any of the rest can crash the process.
func (l *loop) quarantine(runs []*Run) []*Run {
	claimed := len(runs)
	runs = slices.DeleteFunc(runs, func(run *Run) bool {
		delay := l.putOff(run)
		if delay > 0 {
			l.leases.end(run, run.handBack(delay))
		}
		return delay > 0
	})
	if len(runs) < claimed {
		_, _ = l.exchange(l.leases.take(1), adapters.Claim{Lease: l.Lease}) // the heartbeat queues what failed again
	}
	return runs
}

// putOff returns how long a task must wait, or zero.
func (l *loop) putOff(run *Run) (delay time.Duration) {
	switch lost := run.Tally.Lost; {
	case lost == 0 || lost >= lostToBury || run.Err != nil || l.Jobs.find(run.Job) == nil:
		// It is in good standing, or will not run.
	case backoff.Suspect(run.Delivery):
		delay = backoff.PutOff(run.Delivery)
		run.Logger().Warn("the task keeps losing its lease; putting it off", zap.Int("lost", lost), zap.Duration("delay", delay))
	case lost >= lostToIsolate && !l.worker.isolate(run):
		delay = time.Second + rand.N(l.Lease/6)
	}
	return delay
}

// isolate takes the worker's one place for such a task, if that is free.
func (w *Worker) isolate(run *Run) bool {
	holder := w.lone.Load()
	return (holder == nil || holder.ctx.Err() != nil) && w.lone.CompareAndSwap(holder, run)
}
