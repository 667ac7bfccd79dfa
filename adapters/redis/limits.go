package redis

import (
	"context"
	"encoding/json"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/packed"
)

func (b *broker) limitsScope() scope {
	return scope{prefix: b.prefix + "{limits}:", root: b.prefix + "{limits}:slots"}
}

// encodedLimits is limits with their JSON, as lua/gates.lua reads it.
type encodedLimits struct {
	limits *adapters.Limits
	json   []byte
}

type limitJSON struct {
	Running int   `json:"running"`
	Starts  int   `json:"starts"`
	Period  int64 `json:"period"` // in microseconds
}

type ruleJSON struct {
	limitJSON
	Name   string               `json:"name"`
	PerKey bool                 `json:"perKey"`
	Whole  bool                 `json:"whole"` // it counts all of its tasks together
	Keys   map[string]limitJSON `json:"keys"`
}

func encodeRule(r *adapters.Rule) *ruleJSON {
	if r == nil {
		return nil
	}
	encode := func(l adapters.Limit) limitJSON { return limitJSON{l.Running, l.Starts, l.Period.Microseconds()} }
	rule := &ruleJSON{encode(r.Limit), r.Name, r.PerKey, !r.PerKey && len(r.Keys) == 0, map[string]limitJSON{}}
	for key, limit := range r.Keys {
		rule.Keys[key] = encode(limit)
	}
	return rule
}

// encodeLimits remembers its last answer, since a worker always has the same limits.
func (t *table) encodeLimits(limits *adapters.Limits) []byte {
	if last := t.rules.Load(); last != nil && last.limits == limits {
		return last.json
	}
	rules := struct {
		Queue *ruleJSON            `json:"queue,omitempty"`
		Jobs  map[string]*ruleJSON `json:"jobs"`
	}{Jobs: map[string]*ruleJSON{}}
	if limits != nil {
		rules.Queue = encodeRule(limits.Queue)
		for job, rule := range limits.Jobs {
			rules.Jobs[job] = encodeRule(rule)
		}
	}
	encoded, _ := json.Marshal(rules) // numbers and strings always encode
	t.rules.Store(&encodedLimits{limits, encoded})
	return encoded
}

// slotArgs returns the rules, and what settleSlots of lua/slots.lua reads. A job that has
// ended needs no slot, whatever becomes of its settle.
func (t *table) slotArgs(settles []adapters.Settle, limits *adapters.Limits) []any {
	type slots struct{ renewed, ended []any }
	byToken := map[string]*slots{}
	for i := range settles {
		l := leaseOf(&settles[i])
		s := byToken[l.token]
		if s == nil {
			s = new(slots)
			byToken[l.token] = s
		}
		if settles[i].Verb == adapters.Renew {
			s.renewed = append(s.renewed, &l.id)
		} else {
			s.ended = append(s.ended, &l.id)
		}
	}
	args := append(make([]any, 0, 1+len(byToken)+len(settles)), t.encodeLimits(limits))
	for token, s := range byToken {
		header := packed.Writer(token).Count(len(s.renewed)).Count(len(s.ended))
		args = append(append(append(args, []byte(header)), s.renewed...), s.ended...)
	}
	return args
}

// acceptTime is the least time for the last script, which runs even if its call has run out
// of time. Otherwise the offered tasks would stay leased, and count a lost lease.
const acceptTime = 2 * time.Second

// sweepSize is how many tasks an offer has once an earlier one was held back whole.
const sweepSize = 256

// exchangeInCluster takes three scripts, since a job's limit counts the tasks of queues
// in other slots: the queue offers tasks, the limits' slot decides, and the queue acts on that.
func (t *table) exchangeInCluster(ctx context.Context, settles []adapters.Settle, claim request) (outcome, error) {
	b, wide := t.broker, claim
	if claim.Max > 0 && t.sweeping.Swap(false) {
		wide.Max = max(claim.Max, sweepSize)
	}
	offered, err := t.runExchange(ctx, &b.exchangeOffer, settles, wide, t.encodeLimits(claim.Limits))
	if err != nil {
		return outcome{}, err
	}
	header := append(packed.Writer(nil), claim.token...).Count(claim.Max).Duration(claim.Lease)
	args := append(append(b.limitsScope().args(4+len(settles)), offered.more, []byte(header)), t.slotArgs(settles, claim.Limits)...)
	decision, failure := b.run(ctx, &b.clusterAdmit, args)
	if failure == nil && decision == nil {
		offered.more = ""
		t.noteSweep(claim, offered)
		return offered, nil
	}
	timeout := acceptTime
	if deadline, ok := ctx.Deadline(); ok && failure == nil {
		timeout = max(timeout, time.Until(deadline))
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	accepted, err := t.runExchange(ctx, &b.clusterAccept, nil, claim, offered.more, text(decision))
	if failure != nil {
		return outcome{}, failure
	}
	accepted.Errors, accepted.filling = offered.Errors, offered.filling
	t.noteSweep(claim, accepted)
	return accepted, err
}

// noteSweep widens the next offer if this one was held back whole.
func (t *table) noteSweep(claim request, out outcome) {
	if claim.Max > 0 && !out.filling {
		t.sweeping.Store(len(out.Deliveries) == 0 && out.next <= 0)
	}
}
