// Package relay serves the layers that need some other place before they can
// tell the broker of a task's outcome. While that place is down, tasks wait at no
// cost to their attempts or their count of lost leases.
package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// postponement is long enough to keep an outage from spinning the workers.
var postponement = backoff.Curve{First: time.Second, Max: 2 * time.Second, Factor: 1}

// Exchanger is a driver or a table.
type Exchanger interface {
	Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error)
}

// Relay passes settles on to a driver.
type Relay struct {
	inner Exchanger

	mu      sync.Mutex
	stalled map[*adapters.Delivery]time.Time // until when each lease surely holds
}

// New returns a relay to the driver.
func New(inner Exchanger) *Relay {
	return &Relay{inner: inner, stalled: map[*adapters.Delivery]time.Time{}}
}

// Exchange is the driver's, but for the settles that have an error in unwritten.
// The broker is not told of those: their leases are renewed, and the caller gets
// the error. If it gives up on one, the task is handed back.
func (r *Relay) Exchange(ctx context.Context, settles []adapters.Settle, unwritten []error, claim adapters.Claim) (adapters.Reply, error) {
	if unwritten == nil {
		return r.inner.Exchange(ctx, r.rescue(settles), claim)
	}
	settles = slices.Clone(r.rescue(settles))
	for i, err := range unwritten {
		if err != nil {
			settles[i] = adapters.Settle{Delivery: settles[i].Delivery, Verb: adapters.Renew}
		}
	}
	start := time.Now()
	reply, err := r.inner.Exchange(ctx, settles, claim)
	if err != nil {
		return reply, err
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for i, err := range unwritten {
		if err == nil || errors.Is(batch.At(reply.Errors, i), adapters.ErrLeaseLost) {
			continue
		}
		if delivery := settles[i].Delivery; batch.At(reply.Errors, i) == nil {
			r.stalled[delivery] = start.Add(cmp.Or(delivery.Lease, claim.Lease))
		}
		reply.Errors = batch.Set(reply.Errors, len(settles), i, err)
	}
	return reply, nil
}

// rescue turns Forget into a release where the lease was kept alive here.
func (r *Relay) rescue(settles []adapters.Settle) []adapters.Settle {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.stalled) == 0 {
		return settles
	}
	settles = slices.Clone(settles)
	for i, s := range settles {
		if s.Verb == adapters.Forget && time.Now().Before(r.stalled[s.Delivery]) {
			settles[i] = Postpone(s.Delivery)
		}
		delete(r.stalled, s.Delivery)
	}
	return settles
}

// Divert settles deliveries that the worker never sees. It tries once: what the
// broker does not take is delivered again when its lease runs out.
func (r *Relay) Divert(ctx context.Context, settles []adapters.Settle, lease time.Duration) {
	if len(settles) == 0 {
		return
	}
	reply, err := r.inner.Exchange(ctx, settles, adapters.Claim{Lease: lease})
	var failed []adapters.Settle
	for i, s := range settles {
		if err != nil || batch.At(reply.Errors, i) != nil {
			failed = append(failed, adapters.Settle{Delivery: s.Delivery, Verb: adapters.Forget})
		}
	}
	if len(failed) > 0 {
		_, _ = r.inner.Exchange(ctx, failed, adapters.Claim{Lease: lease})
	}
}

// Postpone hands a delivery back for a moment, as if it had not been made.
func Postpone(d *adapters.Delivery) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Release, Tally: d.Tally, Delay: postponement.Delay(1), Postponed: true}
}

// Half returns a context with half the time that ctx has left, so that a store
// that hangs leaves time to talk to the broker.
func Half(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}
