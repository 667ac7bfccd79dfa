package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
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
	due        instant
	plain      bool         // it is tied to no other task, key or group, and is not awaited
	slot       *limits.Task // set if the task has a slot under a limit

	// Its job has begun to complete it in a transaction, and that is known to have committed.
	completing, completed atomic.Bool
}

// lockedRetry is how soon a claim looks again at a task that another transaction has locked. If that one
// changes nothing, no poll can tell.
const lockedRetry = 200 * time.Millisecond

// manySettles take long enough to be worth a second connection and a second sync.
const manySettles = 8

func newToken() int64 { return 1 + rand.Int64N(math.MaxInt64) }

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
		token := newToken()
		most := int32(min(c.Max, math.MaxInt32))
		if c.Max <= 48 && len(from.places) == 3 && !c.Fair {
			fronts = from
			t.read(s, "api_claim_few", args{t.name, most, token, micros(c.Lease), from.profiles, from.places, int32(32000/c.Max)}, token, c, &reply)
			return
		}
		s.scan("api_claim", args{t.name, most, token, micros(c.Lease), c.Fair, from.profiles, from.places, from.turn},
			&fronts.profiles, &fronts.places, &fronts.turn, &reply.Paused, &search, &seen, &dealt, &again)
		s.commitAndContinue()
		t.fetch(s, token, c, &reply)
	})
	if err != nil {
		return reply, 0, false, err
	}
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
	isLong := t.pace.claimed(c, len(reply.Deliveries), fronts, u, plan)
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

// fetch adds the tasks of a claim that has committed to the reply, in the order of the line.
func (t *table) fetch(s *session, token int64, c adapters.Claim, reply *adapters.Reply) {
	t.read(s, "api_deliveries", args{t.name, token}, token, c, reply)
}

func (t *table) read(s *session, function string, arguments args, token int64, c adapters.Claim, reply *adapters.Reply) {
	s.query(function, arguments, func(rows pgx.Rows) error {
		defer rows.Close()
		first := len(reply.Deliveries)
		for rows.Next() {
			d, err := readDelivery(rows.RawValues(), token)
			if err != nil {
				return err
			}
			d.Lease = c.Lease
			reply.Deliveries = append(reply.Deliveries, d)
		}
		slices.SortFunc(reply.Deliveries[first:], inLineOrder)
		return rows.Err()
	})
}

// readDelivery decodes a row of api_deliveries. It runs for every task, and takes a fraction of the time of a scan.
func readDelivery(row [][]byte, token int64) (*adapters.Delivery, error) {
	seq, due, waited, priority, profile, awaited, plain := row[0], row[1], row[2], row[3], row[4], row[5], row[6]
	earlier, id, header, payload := row[7], row[8], row[9], row[10]
	bigint := func(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

	state := taskState{Priority: int32(binary.BigEndian.Uint32(priority)), Profile: string(profile), Awaited: awaited[0] != 0}
	r := &receipt{seq: bigint(seq), token: token, due: bigint(due), plain: plain[0] != 0}
	d := &adapters.Delivery{Waited: duration(bigint(waited)), Receipt: r}
	if earlier != nil {
		var left struct {
			tally
			Recovered bool
			Error     []byte
		}
		if err := json.Unmarshal(earlier, &left); err != nil {
			return nil, err
		}
		state.tally, state.Error, d.Recovered = left.tally, left.Error, left.Recovered
	}
	d.Message, d.Err = state.message(body{id: string(id), header: bytes.Clone(header), payload: bytes.Clone(payload)})
	return d, nil
}

func inLineOrder(a, b *adapters.Delivery) int {
	first, second := receiptOf(a), receiptOf(b)
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(first.due, second.due), cmp.Compare(first.seq, second.seq))
}

func receiptOf(d *adapters.Delivery) *receipt {
	if r, ok := d.Receipt.(*receipt); ok {
		return r
	}
	return new(receipt) // another driver's matches no task
}
