package worker

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// admit passes the tasks of a claim for at most so many to the slots.
func (l *loop) admit(reply adapters.Reply, most int, sent time.Time) {
	runs := l.enter(reply.Deliveries, sent)
	if l.batcher != nil {
		got := len(reply.Deliveries)
		runs = l.batcher.place(runs, claimResult{full: got == most, empty: got == 0, stopped: reply.Paused || reply.AtLimit})
	}
	for _, run := range runs {
		l.work <- work{run: run}
	}
}

// enter enters tasks in the lease table, and returns those that may start. A lease counts from the
// sending of the claim, since the broker may have granted it at any time after that.
func (l *loop) enter(deliveries []*adapters.Delivery, sent time.Time) []*Run {
	if len(deliveries) == 0 {
		return nil
	}
	runs, now := make([]*Run, len(deliveries)), time.Now()
	for i, d := range deliveries {
		runs[i] = newRun(context.Background(), d, l.Name, l.log)
		runs[i].renewed, runs[i].claimed = sent, now
	}
	if took := now.Sub(sent); slices.ContainsFunc(runs, func(run *Run) bool { return took > run.Lease/3 }) {
		l.refresh(runs)
	}
	l.leases.open(runs)
	return l.quarantine(runs)
}

// refresh renews leases that may be old already, before their jobs start.
func (l *loop) refresh(runs []*Run) {
	renewals := make([]adapters.Settle, len(runs))
	for i, run := range runs {
		renewals[i] = run.settle(adapters.Renew)
	}
	sent := time.Now()
	reply, _ := l.call(renewals, adapters.Claim{Lease: l.Lease}) // the reply has the error of each
	for i, run := range runs {
		if batch.At(reply.Errors, i) == nil {
			run.renewed = sent
		}
		if run.lost = run.overdue(time.Now()); run.lost {
			run.cancel(errOverdue)
		}
	}
}
