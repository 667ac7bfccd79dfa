package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// wait claims again whenever there is a reason to, until it gets something.
func (t *table) wait(ctx context.Context, claim adapters.Claim) (last adapters.Reply, err error) {
	over := time.After(claim.Wait)
	defer t.broker.notifier.watch(t.name, t.worked.Swap(false))()

	// A wait that follows a fruitless one goes on from there, so that an idle queue costs no query.
	idle := t.idle.Swap(nil)
	if idle != nil && !idle.goesOnWith(claim) {
		idle = nil
	}
	for {
		if idle == nil {
			woken := t.broker.notifier.listen(t.name)
			reply, next, err := t.exchange(ctx, nil, claim)
			if err != nil || len(reply.Deliveries) > 0 {
				return reply, err
			}
			t.trimInBackground() // a claim that gets tasks leaves that to their settles
			now := time.Now()
			idle = &idleness{reply: reply, claim: claim, woken: woken, since: now, until: now.Add(next)}
		}
		select {
		case <-idle.woken:
		case <-time.After(time.Until(idle.until)):
		case <-over:
			t.idle.Store(idle)
			return idle.reply, nil
		case <-claim.Interrupt:
			return idle.reply, nil
		case <-t.broker.life.Done():
			return idle.reply, errClosed
		case <-ctx.Done():
			return idle.reply, t.broker.explain(ctx.Err(), false)
		}
		idle = nil
	}
}

var errClosed = errors.New("the Postgres broker is closed")

// idleness is what a claim that found nothing waits for.
type idleness struct {
	reply        adapters.Reply
	claim        adapters.Claim
	woken        <-chan struct{}
	since, until time.Time
}

// goesOnWith tells whether a claim is the same as the one that has waited, for long enough to have been polled.
func (i *idleness) goesOnWith(claim adapters.Claim) bool {
	return time.Since(i.since) > pollInterval && i.claim.Limits == claim.Limits && i.claim.Fair == claim.Fair &&
		slices.Equal(i.claim.Profiles, claim.Profiles)
}
