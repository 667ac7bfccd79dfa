package postgres

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// receipt is the proof of a lease.
type receipt struct {
	seq, token int64
	slot       *limits.Task // set if the task has a slot under a limit

	// Its job has begun to complete it in a transaction, and that is known to have committed.
	completing, completed atomic.Bool
}

func newToken() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// upkeep is the result of api_upkeep.
type upkeep struct {
	next, search int64
	hasLanes     bool
}

func (t *table) upkeep(s *session, timers bool, most int) *upkeep {
	u, h := new(upkeep), t.history
	s.scan("api_upkeep", args{t.name, timers, int32(most), int64(h.Count), h.Bytes, micros(h.Age), micros(h.AwaitedAge())},
		&u.next, &u.hasLanes, &u.search)
	return u
}

// trimIfDue returns nil if it is not.
func (t *table) trimIfDue(s *session, settles int) *upkeep {
	if most := t.pace.beginTrim(settles); most > 0 {
		return t.upkeep(s, false, most)
	}
	return nil
}

// settleAndClaim takes one round trip. It leaves a claim under limits to the caller, and
// tells whether there is one to make.
func (t *table) settleAndClaim(ctx context.Context, settles []adapters.Settle, c adapters.Claim) (
	reply adapters.Reply, next time.Duration, limited bool, err error,
) {
	from, next, most := t.pace.beginClaim(c, len(settles))
	var u *upkeep
	var cursor string
	var search int64
	err = t.broker.transact(ctx, func(s *session) {
		reply = adapters.Reply{}
		t.settleAll(s, settles, c, &reply)
		if from == "" {
			u = t.upkeep(s, true, most)
		}
		if c.Limits != nil {
			return
		}
		token := newToken()
		s.scan("api_claim", args{t.name, profilesOf(c), int32(min(c.Max, math.MaxInt32)), token, micros(c.Lease), from}, &cursor, &reply.Paused, &search)
		t.fetch(s, []int64{token}, c, &reply)
	})
	if err != nil {
		return reply, 0, false, err
	}
	if u != nil {
		u.search += search
		next, limited = duration(u.next), c.Limits != nil || u.hasLanes
	}
	if limited {
		cursor = "" // tasks come back from their lanes to their old places
	}
	t.pace.claimed(c, cursor, u)
	return reply, next, limited, nil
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

// fetch commits, and then adds the tasks of some claims to the reply, in the order of the line.
func (t *table) fetch(s *session, tokens []int64, c adapters.Claim, reply *adapters.Reply) {
	s.commitAndContinue()
	s.query("api_deliveries", args{t.name, tokens}, func(rows pgx.Rows) error {
		var (
			state              taskState
			b                  body
			seq, token, waited int64
			recovered          bool
			lastError          []byte
			deliveries         []*adapters.Delivery
		)
		_, err := pgx.ForEachRow(rows, []any{
			&seq, &token, &waited, &state.Priority, &state.Profile, &recovered, &state.Awaited,
			&state.Attempts, &state.Lost, (*int64)(&state.Unknown), &lastError, &b.id, &b.header, &b.payload,
		}, func() error {
			d := &adapters.Delivery{Recovered: recovered, Lease: c.Lease, Waited: duration(waited), Receipt: &receipt{seq: seq, token: token}}
			state.Error = lastError
			d.Message, d.Err = state.message(b)
			deliveries = append(deliveries, d)
			return nil
		})
		slices.SortFunc(deliveries, func(a, b *adapters.Delivery) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(b.Waited, a.Waited), cmp.Compare(receiptOf(a).seq, receiptOf(b).seq))
		})
		reply.Deliveries = append(reply.Deliveries, deliveries...)
		return err
	})
}

func receiptOf(d *adapters.Delivery) *receipt {
	if r, ok := d.Receipt.(*receipt); ok {
		return r
	}
	return new(receipt) // another driver's matches no task
}
