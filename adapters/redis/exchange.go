package redis

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// poll is how often a waiting claim looks for itself, in case a wake-up is lost.
const poll = 2 * time.Second

// lease is a delivery with its receipt.
type lease struct {
	adapters.Delivery
	id    string
	token string
	order int  // its place in its claim
	plain bool // see [state.isPlain]
}

// Exchange implements [adapters.Table].
func (t *table) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	var out outcome
	var errs []error
	for first, chunk := range chunks(settles, func(s *adapters.Settle) int { return len(s.Result) + len(s.Error) + weighGrowth(s.Growth) }) {
		part := adapters.Claim{Lease: claim.Lease, Limits: claim.Limits}
		if first+len(chunk) == len(settles) {
			part = claim
		}
		var err error
		if out, err = t.exchange(ctx, chunk, part); err != nil {
			return adapters.Reply{}, err
		}
		for i, err := range out.Errors {
			errs = batch.Set(errs, len(settles), first+i, err)
		}
	}
	var err error
	if len(settles) == 0 || claim.Max > 0 && len(out.Deliveries) == 0 && out.next <= 0 {
		out, err = t.claim(ctx, claim, len(settles) > 0)
	}
	out.Errors = errs
	return out.Reply, err
}

// maxSweeps is how many further claims the answers to settles may wait for.
const maxSweeps = 10

// claim asks until it gets tasks or the wait is over. While tasks are still being put in
// line or held back, an empty answer does not count.
func (t *table) claim(ctx context.Context, claim adapters.Claim, hurried bool) (outcome, error) {
	for end, sweeps := time.Now().Add(claim.Wait), 0; ; sweeps++ {
		var woken <-chan struct{}
		if claim.Wait > 0 {
			woken = t.broker.notifier.next(t.scope.prefix)
		}
		out, err := t.exchange(ctx, nil, claim)
		left := time.Until(end)
		if err != nil || claim.Max <= 0 || len(out.Deliveries) > 0 || left <= 0 && out.next > 0 || hurried && sweeps == maxSweeps {
			return out, err
		}
		select {
		case <-woken:
		case <-time.After(min(left, out.next, poll)):
			if out.next > 0 && time.Now().After(end) {
				return out, nil
			}
		case <-claim.Interrupt:
			return out, nil
		case <-t.broker.notifier.life.Done():
			return out, nil
		case <-ctx.Done():
			return outcome{}, ctx.Err()
		}
	}
}

// outcome is the reply to one script.
type outcome struct {
	adapters.Reply
	next time.Duration // until a claim may find more
	more string        // what the claim's own script has to tell

	// filling means that it has claimed nothing, since more tasks are to move into key lines first.
	filling bool
}

// request is a claim as one script gets it.
type request struct {
	adapters.Claim
	token   string
	mayFill bool // it may answer with [outcome.filling]
}

// fillRounds is how many scripts one fair claim may take, each of which moves 2,000 tasks into key lines.
const fillRounds = 10

// exchange settles and claims. A fair claim first takes in a backlog, so that it sees the keys behind that.
func (t *table) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (outcome, error) {
	out, err := t.exchangeOnce(ctx, settles, request{Claim: claim, mayFill: true})
	errs := out.Errors
	for round := 2; err == nil && out.filling; round++ {
		out, err = t.exchangeOnce(ctx, nil, request{Claim: claim, mayFill: round < fillRounds})
	}
	out.Errors = errs
	return out, err
}

// exchangeOnce is one script, unless it has limits in a Cluster.
func (t *table) exchangeOnce(ctx context.Context, settles []adapters.Settle, claim request) (out outcome, err error) {
	if claim.Limits == nil && len(settles) > 0 && claim.Max <= 0 &&
		!slices.ContainsFunc(settles, func(s adapters.Settle) bool { return s.Verb != adapters.Forget }) {
		return outcome{}, nil
	}
	claim.Max = min(max(claim.Max, 0), chunkEntries)
	claim.token = string(make(packed.Writer, 0, tokenSize).Uint(rand.Uint32()).Uint(rand.Uint32()))
	switch {
	case claim.Limits == nil && (claim.Max == 0 || !t.hasLanes.Swap(false)):
		out, err = t.exchangeWithoutLimits(ctx, settles, claim)
	case t.broker.clustered:
		out, err = t.exchangeInCluster(ctx, settles, claim)
	default:
		out, err = t.runExchange(ctx, &t.broker.exchangeLimited, settles, claim, t.slotArgs(settles, claim.Limits)...)
	}
	out.AtLimit = out.more == "limit"
	return out, err
}

// exchangeWithoutLimits notes which script the next claim needs.
func (t *table) exchangeWithoutLimits(ctx context.Context, settles []adapters.Settle, claim request) (outcome, error) {
	script := &t.broker.exchangePlain
	if claim.Max == 0 {
		return t.runExchange(ctx, script, settles, claim)
	}
	if claim.Fair || t.hasKeyLines.Load() {
		script = &t.broker.exchangeFair
	}
	out, err := t.runExchange(ctx, script, settles, claim)
	t.hasKeyLines.Store(out.more == "turns")
	if out.more == "lanes" {
		t.hasLanes.Store(true)
		out.next = 0
	}
	return out, err
}

// runExchange runs a script that has lua/request.lua.
func (t *table) runExchange(ctx context.Context, s *script, settles []adapters.Settle, claim request, more ...any) (outcome, error) {
	header := append(make(packed.Writer, 0, 64), claim.token...).Count(claim.Max).Duration(claim.Lease)
	header = header.Flag(claim.Wait > 0).Flag(claim.Fair).Flag(claim.mayFill).Flag(claim.Max > 0 && arePlainSuccesses(settles))
	if claim.Limits != nil {
		header = header.Text(claim.Limits.Digest)
	} else {
		header = header.Text("")
	}
	var profiles packed.Writer
	for _, profile := range claim.Profiles {
		profiles = profiles.Text(profile)
	}
	args := append(t.broker.writeArgs(t.scope, 8+len(settles)+len(more)), t.bounds, []byte(header), []byte(profiles))
	reply, err := t.broker.run(ctx, s, append(t.appendSettles(ctx, args, settles), more...))
	if err != nil {
		return outcome{}, err
	}

	fields := array(reply)
	now := number(fields[1])
	out := outcome{next: time.Duration(min(number(fields[2])-now, poll.Microseconds())) * time.Microsecond}
	out.Paused, out.filling, out.Errors = number(fields[3]) == 1, number(fields[4]) == 1, refusals(settles, array(fields[5]))
	if len(fields) > 10 {
		out.more = text(fields[10])
	}
	claimed := claimedTasks{ids: array(fields[6]), batches: array(fields[7]), bodies: array(fields[8]), payloads: array(fields[9])}
	if number(fields[9]) == 1 {
		err = t.readPayloads(ctx, &claimed, claim.token)
	}
	if err == nil {
		out.Deliveries, err = claimed.deliveries(claim.token, now, claim.Lease)
	}

	busy := t.broker.noteWrite(ctx, t.name, reply)
	if claim.Max > 0 {
		t.broker.outboxes.startWatching()
	}
	// A worker that has nothing else to do may as well see its signals arrive.
	idle := len(out.Deliveries) == 0 && !out.filling &&
		!slices.ContainsFunc(settles, func(s adapters.Settle) bool { return s.Verb == adapters.Renew })
	if t.broker.outboxes.flushAside(ctx, busy, idle) {
		out.next = 0
	}
	return out, err
}
