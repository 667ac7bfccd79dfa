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
			if pending := l.leases.take(1); len(pending) > 0 {
				_, _ = l.exchange(pending, adapters.Claim{Lease: l.Lease}) // the heartbeat queues what failed again
			}
		case <-l.calls.Done():
			return
		}
	}
}

// exchange makes one call to the broker, and enters its answers in the lease table.
func (l *loop) exchange(pending []pendingSettle, claim adapters.Claim) (adapters.Reply, error) {
	settles := make([]adapters.Settle, len(pending))
	for i, p := range pending {
		settles[i] = p.Settle
	}
	sent := time.Now()
	reply, err := l.call(settles, claim)

	trouble := err
	for i, refusal := range reply.Errors {
		switch {
		case errors.Is(refusal, adapters.ErrLeaseLost):
			l.refused(pending[i], refusal)
		case refusal != nil:
			trouble = refusal
		}
	}
	l.leases.confirm(pending, reply.Errors, sent)
	if !l.calls.reached() {
		l.outage.note(trouble)
	}
	for _, p := range pending {
		if p.Verb == adapters.Forget && !errors.Is(context.Cause(p.run.ctx), adapters.ErrCancelled) {
			l.refused(p, adapters.ErrLeaseLost)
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

func (l *loop) refused(p pendingSettle, reason error) {
	if p.Verb == adapters.Renew {
		l.lose(p.run, reason)
		return
	}
	p.run.Logger().Warn("late result refused", zap.Error(reason))
}

func queueError(queue string, err error) error {
	return fmt.Errorf("queue %q: %w", queue, err)
}
