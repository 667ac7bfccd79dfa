package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/allowance"
)

// settle sends the outcomes and renewals that cannot wait for the fetcher.
func (l *loop) settle() {
	for {
		select {
		case <-l.leases.urgent:
			if pending := l.leases.take(1); len(pending.runs) > 0 {
				_, _ = l.exchange(pending, adapters.Claim{Lease: l.Lease}) // the heartbeat queues what failed again
			}
		case <-l.calls.Done():
			return
		}
	}
}

// exchange makes one call to the broker, and enters its answers in the lease table.
func (l *loop) exchange(pending pendingSettles, claim adapters.Claim) (adapters.Reply, error) {
	sent := time.Now()
	reply, err := l.call(pending.settles, claim)

	trouble := err
	for i, refusal := range reply.Errors {
		switch {
		case errors.Is(refusal, adapters.ErrLeaseLost):
			l.refused(pending.runs[i], pending.settles[i].Verb, refusal)
		case refusal != nil:
			trouble = refusal
		}
	}
	l.leases.confirm(pending, reply.Errors, sent)
	if !l.calls.reached() {
		l.outage.note(trouble)
	}
	for i, run := range pending.runs {
		if pending.settles[i].Verb == adapters.Forget && !errors.Is(context.Cause(run.ctx), adapters.ErrCancelled) {
			l.refused(run, adapters.Forget, adapters.ErrLeaseLost)
		}
	}
	return reply, err
}

// call puts a deadline on an exchange. If that fails, so does each settle.
func (l *loop) call(settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	ctx, cancel := context.WithTimeout(l.calls, callTimeout+claim.Wait+transferTime(settles))
	defer cancel()
	claim.Limits, claim.Fair = l.Limits, l.Fair
	if l.SharedWith != "" {
		claim.Leaves = func(job string) bool { return l.Jobs.find(job) == nil }
	}
	reply, err := l.Driver.Exchange(ctx, settles, claim)
	if err != nil {
		reply.Errors = batch.Fail(len(settles), err)
	}
	return reply, err
}

// transferTime allows for settles that carry much: a broker may have to copy a
// payload, or store a job's children.
func transferTime(settles []adapters.Settle) time.Duration {
	var total time.Duration
	for i := range settles {
		s := &settles[i]
		total += allowance.For(&s.Delivery.Message)
		for j := range s.Children {
			total += allowance.For(&s.Children[j].Message)
		}
	}
	return total
}

func (l *loop) refused(run *Run, verb adapters.Verb, reason error) {
	if verb == adapters.Renew {
		l.lose(run, reason)
		return
	}
	run.Logger().Warn("late result refused", zap.Error(reason))
}

func queueError(queue string, err error) error {
	return fmt.Errorf("queue %q: %w", queue, err)
}
