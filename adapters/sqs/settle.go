package sqs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

var errHiddenTooLong = fmt.Errorf("%w: SQS lets a task run for 12 hours at most", adapters.ErrLeaseLost)

// settling is a settle on its way. Each step passes over those that have ended or
// failed, and sends the others' requests in batches.
type settling struct {
	adapters.Settle
	*receipt
	err *error
}

type settlings []settling

// those returns the ones that are still on their way and meet the condition.
func (all settlings) those(meet func(settling) bool) (some settlings) {
	for _, s := range all {
		if *s.err == nil && !s.ended && meet(s) {
			some = append(some, s)
		}
	}
	return some
}

func (d *driver) settle(ctx context.Context, settles []adapters.Settle, lease time.Duration) []error {
	errs := make([]error, len(settles))
	all := make(settlings, len(settles))
	for i, s := range settles {
		all[i] = settling{Settle: s, receipt: s.Delivery.Receipt.(*receipt), err: &errs[i]}
		errs[i] = all[i].admit()
	}

	// SQS takes a late delete, but not a late renewal. So one comes before a copy,
	// which would otherwise bring back a task that is done or purged.
	d.renew(ctx, all.those(func(s settling) bool { return s.Verb == adapters.Renew || d.needsCopy(s) }), grant(lease))
	d.copyBack(ctx, all.those(func(s settling) bool { return s.Verb == adapters.Release && d.needsCopy(s) }))
	d.copyToDead(ctx, all.those(func(s settling) bool { return s.Verb == adapters.Bury && d.needsCopy(s) }))
	d.remove(ctx, all.those(func(s settling) bool { return s.Verb == adapters.Done || s.copied }))
	d.putBack(ctx, all.those(func(s settling) bool { return s.Verb == adapters.Release || s.Verb == adapters.Leave }))
	return batch.Part(errs, 0, len(errs))
}

// admit keeps a settle from SQS if the task may be someone else's by now.
func (s settling) admit() error {
	switch {
	case s.Verb == adapters.Forget:
		s.end()
	case s.ended && s.endedBy != s.Verb, !s.ended && !s.copied && time.Now().After(s.expires):
		return adapters.ErrLeaseLost
	}
	return nil
}

func (s settling) end() {
	if *s.err == nil {
		s.ended, s.endedBy = true, s.Verb
	}
}

func (d *driver) needsCopy(s settling) bool {
	return !s.copied && (s.Verb == adapters.Bury || s.Verb == adapters.Release && !d.fifo)
}

// hiddenLeft is the longest visibility timeout that SQS will still take.
func (r *receipt) hiddenLeft() time.Duration {
	return maxHidden - time.Minute - time.Since(r.received)
}

func (d *driver) renew(ctx context.Context, all settlings, lease time.Duration) {
	for _, s := range all {
		if s.Verb == adapters.Renew && s.hiddenLeft() < lease {
			*s.err = errHiddenTooLong
		}
	}
	all = all.those(func(s settling) bool { return s.hiddenLeft() >= lease })
	d.hide(ctx, all, func(settling) time.Duration { return lease })
	for _, s := range all {
		if *s.err == nil {
			s.expires = time.Now().Add(lease)
		}
	}
}

func (d *driver) hide(ctx context.Context, all settlings, length func(settling) time.Duration) {
	if len(all) == 0 {
		return
	}
	jobs := make([]job[visibilityEntry], len(all))
	for i, s := range all {
		jobs[i] = hiding(s.ReceiptHandle, length(s), s.err)
	}
	d.hideAll(ctx, all[0].queue, jobs)
}

// copyBack leaves a task of which SQS will take no copy to putBack.
func (d *driver) copyBack(ctx context.Context, all settlings) {
	var copies settlings
	var jobs []job[sendEntry]
	for _, s := range all {
		body, err := d.writer(s.queue.limit-sizeOf(s.MessageAttributes)).Settle(s.body(), s.Settle)
		if err != nil {
			continue
		}
		copies = append(copies, s)
		jobs = append(jobs, sending(sendEntry{
			MessageBody:       new(string(body)),
			MessageAttributes: s.MessageAttributes,
			MessageGroupId:    token(s.group()),
			DelaySeconds:      delaySeconds(s.Delay),
		}, s.err))
	}
	if len(copies) == 0 {
		return
	}
	d.sendAll(ctx, copies[0].queue, jobs)
	for _, s := range copies {
		s.copied = *s.err == nil
		if !errors.Is(*s.err, adapters.ErrUnreachable) {
			d.noteCopy(*s.err)
			*s.err = nil
		}
	}
}

func (d *driver) copyToDead(ctx context.Context, all settlings) {
	if len(all) == 0 {
		return
	}
	dead, err := d.deadQueue(ctx)
	if err != nil {
		for _, s := range all {
			*s.err = err
		}
		return
	}
	jobs := make([]job[sendEntry], len(all))
	for i, s := range all {
		jobs[i] = sending(d.burialEntry(dead, s), s.err)
	}
	d.sendAll(ctx, dead, jobs)
	for _, s := range all {
		s.copied = *s.err == nil
	}
}

func (d *driver) remove(ctx context.Context, all settlings) {
	if len(all) == 0 {
		return
	}
	jobs := make([]job[deleteEntry], len(all))
	for i, s := range all {
		jobs[i] = deleting(s.ReceiptHandle, s.err)
	}
	d.deleteAll(ctx, all[0].queue, jobs)
	for _, s := range all {
		s.end()
	}
}

// putBack lets the message itself reappear after the delay.
func (d *driver) putBack(ctx context.Context, all settlings) {
	d.hide(ctx, all, func(s settling) time.Duration {
		delay := s.Delay
		if s.Postponed {
			delay = max(delay, postponement(s.earlier()+1))
		}
		return min(delay, s.hiddenLeft())
	})
	for _, s := range all {
		s.end()
	}
}

// postponement is the least wait after a task's nth receive, if it could not run. The
// waits add up to a day within [fifoReceives], so that an outage does not bury the task.
func postponement(n int) time.Duration {
	n = min(n, fifoReceives)
	return time.Duration(3*n*n) * time.Second
}
