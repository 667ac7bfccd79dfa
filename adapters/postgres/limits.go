package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// limitedClaim is one claim under limits, inside its transaction.
type limitedClaim struct {
	*session
	queue   string
	claim   adapters.Claim
	now     instant
	limiter *limits.Limiter

	// The candidates that were read last.
	seqs   []int64
	tasks  []limits.Task
	locked bool // there were some, but others had locked them

	leases []*lease
	dealt  []int64                // the tasks that a fair claim has started, in order
	slots  map[int64]*limits.Task // by the task's number
}

// claimUnderLimits moves the tasks that have no room out of the line, into lanes, so that
// no later claim meets them. It returns how long it is until it is worth claiming again.
func (t *table) claimUnderLimits(ctx context.Context, claim adapters.Claim, reply *adapters.Reply) (time.Duration, error) {
	claim.Limits = cmp.Or(claim.Limits, &adapters.Limits{})
	var c *limitedClaim
	var got adapters.Reply
	var again instant
	err := t.broker.transact(ctx, func(s *session) {
		c, got = &limitedClaim{session: s, queue: t.name, claim: claim, slots: map[int64]*limits.Task{}}, adapters.Reply{}
		again = c.run(&got)
		s.commitAndContinue()
		for _, l := range c.leases {
			t.fetch(s, l)
		}
	})
	if err != nil {
		return 0, err
	}
	for _, l := range c.leases {
		got.Deliveries = append(got.Deliveries, l.deliveries...)
	}
	sortAsDealt(got.Deliveries, c.dealt)
	for _, d := range got.Deliveries {
		r := receiptOf(d)
		r.slot = c.slots[r.seq]
	}
	reply.Deliveries, reply.Paused, reply.AtLimit = append(reply.Deliveries, got.Deliveries...), got.Paused, got.AtLimit
	t.broker.sweeper.arm()
	return duration(again - c.now), nil
}

// silenceTimeout is how long a claim may pause between two steps. It has locked waiting tasks, which another
// worker's settle may need, as for a follow-up whose root was retried. That worker must not lose its leases meanwhile.
func silenceTimeout(lease time.Duration) time.Duration {
	return min(max(lease/4, time.Second), 5*time.Second)
}

func (c *limitedClaim) run(reply *adapters.Reply) (again instant) {
	var locked, hasKeyLines bool
	var opens, reopened instant
	var digest string
	c.scan("api_begin_limited", args{c.queue, len(c.claim.Limits.Jobs) > 0, micros(silenceTimeout(c.claim.Lease))},
		&locked, &c.now, &reply.Paused, &opens, &digest, &reopened, &hasKeyLines)
	running := c.runningUnderLimits(c.queue)
	switch {
	case c.err != nil || reply.Paused:
		return never
	case !locked:
		return c.now
	}
	c.limiter = limits.NewLimiter(c.claim.Limits, c.queue, timeOf(c.now), slices.Values(running), c.usage)

	again = never
	if opens != never && digest != c.claim.Limits.Digest {
		if again = reopened + micros(limits.ReopenEvery); again <= c.now {
			c.do("api_reopen", args{c.queue, c.claim.Limits.Digest, c.now})
			opens, again = 0, never
		}
	}
	if opens <= c.now {
		c.openLanes(&opens)
	}
	claim := c.claimInOrder
	if c.claim.Fair || hasKeyLines {
		claim = c.claimInTurn
	}
	until, atLimit := claim()
	c.saveUsage()
	if reply.AtLimit = atLimit; c.locked {
		again = min(again, c.now+micros(lockedRetry))
	}
	return min(again, opens, until)
}

// claimInOrder goes down the line. It returns when it is worth claiming again, and whether the whole queue is at its limit.
func (c *limitedClaim) claimInOrder() (again instant, atLimit bool) {
	next := func(n int) []limits.Task { return c.candidates("api_candidates", n) }
	until, atLimit := c.limiter.Claim(c.claim.Max, next, func(verdicts []limits.Verdict) {
		if _, held := c.start(verdicts); len(held.seqs) > 0 {
			c.do("api_hold", args{c.queue, held.seqs, held.lanes, held.untils, c.claim.Limits.Digest})
		}
	})
	return cmp.Or(instantOf(until), never), atLimit
}

// openLanes puts tasks back in line from a chunk of the lanes whose time has come, as far as
// there is room for them. The next flush tells when the next lane opens.
func (c *limitedClaim) openLanes(next *instant) {
	var names []string
	var firsts []limits.Task
	var name, lane []byte
	var profile string
	c.each("api_due_lanes", args{c.queue, int32(chunk), c.now}, []any{&name, &profile, &lane}, func() {
		names, firsts = append(names, string(name)), append(firsts, limits.Task{Queue: c.queue, Profile: profile, Lane: string(lane)})
	})
	c.flush()
	openings := c.limiter.Open(names, firsts)
	c.do("api_open_lanes", args{
		c.queue, column(names, toBytes),
		column(openings, func(o limits.Opening) int32 { return int32(o.Tasks) }),
		column(openings, func(o limits.Opening) int64 { return instantOf(o.Until) }),
		int32(chunk),
	})
	c.scan("api_next_opening", args{c.queue}, next)
}

// candidates has a function lock and return up to n tasks.
func (c *limitedClaim) candidates(function string, n int) []limits.Task {
	c.seqs, c.tasks = nil, nil
	var seq int64
	var profile string
	var lane []byte
	c.each(function, args{c.queue, profilesOf(c.claim), int32(n)}, []any{&seq, &profile, &lane}, func() {
		c.seqs, c.tasks = append(c.seqs, seq), append(c.tasks, limits.Task{Queue: c.queue, Profile: profile, Lane: string(lane)})
	})
	c.flush()
	if len(c.seqs) == 1 && seq == 0 {
		c.locked, c.seqs, c.tasks = true, nil, nil
	}
	return c.tasks
}

// refused is candidates that have no room, each with a lane that is to be closed until a time.
type refused struct {
	seqs, untils []int64
	lanes        [][]byte
}

// start leases the candidates that may run, and returns those and the ones to hold back.
func (c *limitedClaim) start(verdicts []limits.Verdict) (started []int64, held refused) {
	var withSlots []int64
	for i, v := range verdicts {
		seq := c.seqs[i]
		if v.Starts {
			started = append(started, seq)
		}
		if v.TakesSlot {
			withSlots, c.slots[seq] = append(withSlots, seq), &c.tasks[i]
		}
		if v.Lane != "" {
			held.seqs, held.untils = append(held.seqs, seq), append(held.untils, instantOf(v.Until))
			held.lanes = append(held.lanes, []byte(v.Lane))
		}
	}
	if len(started) > 0 {
		l := newLease(c.claim)
		c.leases = append(c.leases, l)
		c.do("api_start", args{c.queue, started, withSlots, l.token, c.now + micros(l.length)})
	}
	return started, held
}

// runningUnderLimits flushes the session, and returns the tasks that have slots, on every queue.
// The queue that is claiming, if any, counts those whose leases have run out too.
func (s *session) runningUnderLimits(claiming string) (running []limits.Task) {
	var task limits.Task
	var lane []byte
	s.each("api_slots", args{claiming}, []any{&task.Queue, &task.Profile, &lane}, func() {
		task.Lane = string(lane)
		running = append(running, task)
	})
	s.flush()
	return running
}

func (s *session) usage(scopes []string) map[string]limits.Usage {
	stored := map[string][]byte{}
	var scope, encoded []byte
	s.each("api_usage", args{column(scopes, toBytes)}, []any{&scope, &encoded}, func() { stored[string(scope)] = encoded })
	s.flush()
	found := map[string]limits.Usage{}
	for scope, encoded := range stored {
		var u limits.Usage
		s.err = errors.Join(s.err, json.Unmarshal(encoded, &u))
		found[scope] = u
	}
	return found
}

func (c *limitedClaim) saveUsage() {
	var scopes [][]byte
	var expiries []int64
	var usages []string
	for scope, u := range c.limiter.Changed {
		scopes, expiries, usages = append(scopes, []byte(scope)), append(expiries, u.Expiry()), append(usages, string(toJSON(u)))
	}
	if len(scopes) > 0 {
		c.do("api_save_usage", args{scopes, expiries, usages})
	}
}
