package beanstalk

import (
	"context"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	f, err := d.newFetch(claim)
	if err != nil {
		return adapters.Reply{}, err
	}
	if claim.Max > 0 && claim.Wait > 0 && len(settles) == 0 {
		deliveries, err := d.wait(ctx, f, claim)
		return adapters.Reply{Deliveries: deliveries}, err
	}

	errs := make([]error, len(settles))
	groups := d.group(settles, errs)
	if claim.Max > 0 {
		f.h, err = d.holders.take(ctx, false)
	}
	var others sync.WaitGroup
	for h, group := range groups {
		if h != f.h {
			others.Go(func() { _, _ = d.exchange(ctx, h, group, nil) }) // each settle gets the failure
		}
	}
	others.Wait()

	var reply adapters.Reply
	if f.h != nil {
		reply.Deliveries, err = d.exchange(ctx, f.h, groups[f.h], f)
	}
	if batch.First(errs) != nil {
		reply.Errors = errs
	}
	return reply, err
}

// group sorts settles by connection, and answers those that need none.
func (d *driver) group(settles []adapters.Settle, errs []error) map[*holder][]settlement {
	groups := map[*holder][]settlement{}
	for i := range settles {
		s := settlement{driver: d, Settle: &settles[i], err: &errs[i]}
		s.lease = s.Delivery.Receipt.(*lease)
		switch l := s.lease; {
		case l.ended:
			if s.Verb != l.endedBy && s.Verb != adapters.Forget {
				errs[i] = adapters.ErrLeaseLost
			}
		case s.Verb == adapters.Forget:
			s.end()
			d.holders.retire(l.holder)
		case l.holder.closed():
			errs[i] = errCut
		default:
			groups[l.holder] = append(groups[l.holder], s)
		}
	}
	return groups
}

// exchange settles on one connection, and claims if there is a fetch.
//
// It obeys the context's deadline but not its cancellation: to stop in the middle
// it would have to close the connection, which ends every lease on it.
func (d *driver) exchange(ctx context.Context, h *holder, group []settlement, f *fetch) (deliveries []*adapters.Delivery, err error) {
	defer func() {
		change := len(deliveries)
		if f != nil {
			change--
		}
		for _, s := range group {
			if s.lease.ended {
				change--
			}
		}
		d.holders.leave(h, change)
	}()

	if err := takeTurn(ctx, h.turn); err != nil {
		err = d.pool.failed(adapters.ErrNotSent, err)
		for _, s := range group {
			*s.err = err
		}
		return nil, err
	}
	defer func() { <-h.turn }()

	for i := range group {
		group[i].begin()
	}
	if f != nil {
		f.begin()
	}
	if err := h.flush(ctx); err != nil || f == nil {
		return nil, err
	}
	return f.deliveries(), nil
}
