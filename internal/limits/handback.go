package limits

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
	"github.com/slmq/go-slmq/internal/batch"
)

// handBackTime bounds a hand-back, which goes ahead even if its call has run out of time.
const handBackTime = 5 * time.Second

// owed is the hand-backs that have failed so far, with the end of each one's lease.
type owed struct {
	mu     sync.Mutex
	leases map[*adapters.Delivery]time.Time
}

func (o *owed) take() (leases map[*adapters.Delivery]time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	leases, o.leases = o.leases, map[*adapters.Delivery]time.Time{}
	return leases
}

func (o *owed) add(d *adapters.Delivery, until time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.leases[d] = until
}

// handBack returns deliveries to their places, and repeats earlier hand-backs that
// failed: a task that was only held back should not lose a lease. It puts a suspect
// off as a worker would, since after a hand-back no worker can tell.
func (d *driver) handBack(ctx context.Context, deliveries []*adapters.Delivery) {
	now, leases := time.Now(), d.owed.take()
	if len(deliveries)+len(leases) == 0 {
		return
	}
	var settles []adapters.Settle
	var claim adapters.Claim
	for _, delivery := range slices.AppendSeq(slices.Clip(deliveries), maps.Keys(leases)) {
		s := adapters.Settle{Delivery: delivery, Verb: adapters.Release, Tally: delivery.Tally}
		if backoff.Suspect(delivery) {
			s.Delay = backoff.PutOff(delivery)
		}
		if until, repeat := leases[delivery]; repeat && now.After(until) {
			s.Verb = adapters.Forget
		}
		settles, claim.Lease = append(settles, s), delivery.Lease
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handBackTime)
	defer cancel()
	reply, err := d.Driver.Exchange(ctx, settles, claim)
	for i, s := range settles {
		failure := cmp.Or(err, batch.At(reply.Errors, i))
		if failure != nil && s.Verb != adapters.Forget && !errors.Is(failure, adapters.ErrLeaseLost) {
			d.owed.add(s.Delivery, cmp.Or(leases[s.Delivery], now.Add(s.Delivery.Lease)))
		}
	}
}
