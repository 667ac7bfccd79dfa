package worker

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// admit enters the tasks of a claim in the lease table, and passes them to the slots.
// A lease counts from the sending of the claim, since the broker may have granted
// it at any time after that.
func (l *loop) admit(deliveries []*adapters.Delivery, sent time.Time) {
	if len(deliveries) == 0 {
		return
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
	for _, run := range l.quarantine(runs) {
		l.runs <- run
	}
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
