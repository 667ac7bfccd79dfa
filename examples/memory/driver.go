package memory

import (
	"context"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

type driver struct {
	adapters.Uninspectable
	*queue
	format adapters.Format
}

func (*driver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{Delays: true}
}

func (*driver) Check(ctx context.Context) (adapters.Report, error) {
	return adapters.Report{Location: "memory"}, ctx.Err()
}

func (d *driver) Send(ctx context.Context, messages []adapters.Message) (errs []error) {
	if err := ctx.Err(); err != nil {
		return batch.Fail(len(messages), err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, m := range messages {
		body, err := d.format.Encode(m, false)
		if err == nil {
			d.add(body, m.Delay)
		}
		errs = batch.Set(errs, len(messages), i, err)
	}
	return errs
}

func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if err := ctx.Err(); err != nil {
		return adapters.Reply{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	var reply adapters.Reply
	for i, s := range settles {
		reply.Errors = batch.Set(reply.Errors, len(settles), i, d.settle(s, claim.Lease))
	}
	reply.Deliveries = d.claim(claim)
	if len(reply.Deliveries) == 0 && claim.Wait > 0 && d.wait(ctx, claim) {
		reply.Deliveries = d.claim(claim)
	}
	return reply, nil
}

func (d *driver) claim(claim adapters.Claim) (deliveries []*adapters.Delivery) {
	now := time.Now()
	for t := range d.all {
		if len(deliveries) == claim.Max {
			break
		}
		if !t.free.After(now) {
			t.holder = d.deliver(t, now, claim.Lease)
			t.free = now.Add(claim.Lease)
			deliveries = append(deliveries, t.holder)
		}
	}
	return deliveries
}

func (d *driver) deliver(t *task, now time.Time, lease time.Duration) *adapters.Delivery {
	m, err := d.format.Decode(t.body)
	if err != nil {
		m = adapters.Message{Payload: t.body, Profile: adapters.DefaultProfile}
	}
	if m.ID == "" {
		m.ID = strconv.Itoa(t.number)
	}
	if !t.delivered {
		t.delivered, t.tally, t.lastError = true, m.Tally, m.Error
	}
	recovered := t.holder != nil
	if recovered {
		t.tally.Lost++
	}
	m.Delay, m.Tally, m.Error = 0, t.tally, t.lastError
	return &adapters.Delivery{Message: m, Err: err, Recovered: recovered, Lease: lease, Waited: now.Sub(t.free), Receipt: t}
}

// wait gives up the lock until there may be a task, and tells whether the
// caller still wants one.
func (d *driver) wait(ctx context.Context, claim adapters.Claim) bool {
	wait, changed := claim.Wait, d.changed
	for t := range d.all {
		wait = min(wait, time.Until(t.free))
	}
	d.mu.Unlock()
	defer d.mu.Lock()
	select {
	case <-changed:
	case <-time.After(wait):
	case <-claim.Interrupt:
		return false
	case <-ctx.Done():
		return false
	}
	return true
}

func (d *driver) Stats(ctx context.Context) (adapters.Stats, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stats := adapters.Stats{Counts: adapters.Counts{adapters.Pending: 0, adapters.Waiting: 0, adapters.Running: 0, adapters.Failed: d.buried}}
	now := time.Now()
	for t := range d.all {
		switch {
		case !t.free.After(now):
			stats.Counts[adapters.Waiting]++
			stats.Oldest = max(stats.Oldest, now.Sub(t.free))
		case t.holder != nil:
			stats.Counts[adapters.Running]++
		default:
			stats.Counts[adapters.Pending]++
		}
	}
	return stats, ctx.Err()
}
