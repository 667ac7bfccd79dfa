package postgres

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// receipt is the proof of a lease.
type receipt struct {
	seq, token int64
	due        instant
	plain      bool         // it is tied to no other task, key or group, and is not awaited
	slot       *limits.Task // set if the task has a slot under a limit

	// Its job has begun to complete it in a transaction, and that is known to have committed.
	completing, completed atomic.Bool
}

// lockedRetry is how soon a claim looks again at a task that another transaction has locked. If that one
// changes nothing, no poll can tell.
const lockedRetry = 200 * time.Millisecond

// manySettles, and the outcomes of a claim of that size, take long enough to be worth a second connection and a second sync.
const manySettles = 8

// upkeep is the result of api_upkeep.
type upkeep struct {
	next, search int64
	hasLanes     bool
}

func (t *table) upkeep(s *session, most int) *upkeep {
	u := new(upkeep)
	s.scan("api_upkeep", args{t.name, int32(most)}, &u.next, &u.hasLanes, &u.search)
	return u
}

// settleAndClaim takes one round trip. It leaves a claim under limits to the caller, and
// tells whether there is one to make.
func (t *table) settleAndClaim(ctx context.Context, settles []adapters.Settle, c adapters.Claim) (
	reply adapters.Reply, next time.Duration, limited bool, err error,
) {
	plan := t.pace.beginClaim(c, c.Wait > 0 && len(settles) == 0)
	if plan.long {
		t.trimInBackground()
	}

	l := newLease(c)
	var u *upkeep
	var fronts cursor
	var search, trimSearch int64
	var dealt []int64
	var again *int64
	var seen bool
	err = t.broker.transactOn(ctx, t.broker.pool, func(s *session) {
		reply = adapters.Reply{}
		t.settleAll(s, settles, c, &reply)
		from := plan.from
		if !from.isSet() {
			u, from.profiles = t.upkeep(s, plan.most), profilesOf(c)
		}
		if plan.trims {
			t.trim(s, plan.most, &trimSearch)
		}
		if c.Limits != nil {
			return
		}
		if plan.few {
			fronts = cursor{profiles: from.profiles, places: slices.Clone(from.places)} // other claims may be reading those
			t.claimFew(s, c, from, l)
			return
		}
		most := int32(min(c.Max, math.MaxInt32))
		s.scan("api_claim", args{t.name, most, l.token, micros(l.length), c.Fair, from.profiles, from.places, from.turn},
			&fronts.profiles, &fronts.places, &fronts.turn, &reply.Paused, &search, &seen, &dealt, &again)
		s.commitAndContinue()
		t.fetch(s, l)
	})
	if err == nil && l.incomplete {
		err = t.broker.transactOn(ctx, t.broker.pool, func(s *session) { t.fetch(s, l) })
	}
	if err != nil {
		return reply, 0, false, err
	}
	reply.Deliveries = l.deliveries
	next = plan.rest
	if u != nil {
		u.search += search + trimSearch
		next, limited = duration(u.next), c.Limits != nil || u.hasLanes
	}
	if seen {
		next = min(next, lockedRetry)
	}
	if again != nil {
		next = min(next, duration(*again))
	}
	sortAsDealt(reply.Deliveries, dealt)
	if limited || reply.Paused { // tasks come back from their lanes to their old places
		fronts = cursor{}
	}
	fronts.advance(reply.Deliveries)
	isLong := t.pace.claimed(c, l, fronts, u, plan)
	reply.SettleApart = isLong && !limited && len(reply.Deliveries) >= manySettles
	return reply, next, limited, nil
}

func (t *table) settleAndTrim(ctx context.Context, settles []adapters.Settle, c adapters.Claim) (reply adapters.Reply, err error) {
	var search *int64
	err = t.broker.transactOn(ctx, t.broker.pool, func(s *session) {
		t.settleAll(s, settles, c, &reply)
		search = t.trimIfDue(s)
	})
	if err == nil {
		t.pace.trimmed(search)
	}
	return reply, err
}

// cursor is the fronts of a line, as claim.sql has them, or else a turn among its key lines, as fair.sql has it.
type cursor struct {
	profiles []string
	places   []int64
	turn     []int64
}

// isSet tells whether a claim can do without a search.
func (c cursor) isSet() bool { return c.places != nil || c.turn != nil }

// advance moves each front to the last of some tasks of its profile.
func (c cursor) advance(deliveries []*adapters.Delivery) {
	for i, profile := range c.profiles[:len(c.places)/3] {
		for _, d := range slices.Backward(deliveries) {
			if r := receiptOf(d); d.Profile == profile {
				copy(c.places[3*i:], []int64{-int64(d.Priority), r.due, r.seq})
				break
			}
		}
	}
}

// profilesOf returns nil for all profiles.
func profilesOf(c adapters.Claim) []string {
	if len(c.Profiles) == 0 {
		return nil
	}
	profiles := findable(c.Profiles)
	slices.Sort(profiles)
	return slices.Compact(profiles)
}

func receiptOf(d *adapters.Delivery) *receipt {
	if r, ok := d.Receipt.(*receipt); ok {
		return r
	}
	return new(receipt) // another driver's matches no task
}
