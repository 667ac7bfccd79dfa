package redis

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// poll is how often a waiting claim looks for itself, in case a wake-up is lost.
const poll = 2 * time.Second

// held is a delivery with its receipt.
type held struct {
	adapters.Delivery
	id    string
	token string
	state state // as claimed
}

// Exchange implements [adapters.Driver].
func (d *driver) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	var reply adapters.Reply
	var next time.Duration
	for first, chunk := range chunks(settles, func(s *adapters.Settle) int { return len(s.Result) + len(s.Error) }) {
		part := adapters.Claim{Lease: claim.Lease}
		if first+len(chunk) == len(settles) {
			part = claim
		}
		out, err := d.exchange(ctx, chunk, part)
		if err != nil {
			return adapters.Reply{}, err
		}
		for i, err := range out.Errors {
			reply.Errors = batch.Set(reply.Errors, len(settles), first+i, err)
		}
		reply.Deliveries, next = out.Deliveries, out.next
	}
	if claim.Max <= 0 || len(reply.Deliveries) > 0 || next > 0 {
		return reply, nil
	}
	var err error
	reply.Deliveries, err = d.claim(ctx, claim)
	return reply, err
}

// claim asks until it gets tasks or the wait is over. While due tasks are still
// being put in line, an empty answer does not count.
func (d *driver) claim(ctx context.Context, claim adapters.Claim) ([]*adapters.Delivery, error) {
	for end := time.Now().Add(claim.Wait); ; {
		var woken <-chan struct{}
		if claim.Wait > 0 {
			woken = d.broker.alarms.next(d.scope.prefix)
		}
		out, err := d.exchange(ctx, nil, claim)
		left := time.Until(end)
		if err != nil || len(out.Deliveries) > 0 || left <= 0 && out.next > 0 {
			return out.Deliveries, err
		}
		select {
		case <-woken:
		case <-time.After(min(left, out.next, poll)):
			if out.next > 0 && time.Now().After(end) {
				return nil, nil
			}
		case <-claim.Interrupt:
			return nil, nil
		case <-d.broker.alarms.life.Done():
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// outcome is the reply to one script.
type outcome struct {
	adapters.Reply
	next time.Duration // until a delay or a lease may end
}

func (d *driver) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (outcome, error) {
	if claim.Max <= 0 && !slices.ContainsFunc(settles, func(s adapters.Settle) bool { return s.Verb != adapters.Forget }) {
		return outcome{}, nil
	}
	token := string(make(packer, 0, tokenSize).uint(rand.Uint32()).uint(rand.Uint32()))
	reply, err := d.broker.run(ctx, &d.broker.exchange, d.exchangeArgs(token, settles, claim))
	if err != nil {
		return outcome{}, err
	}

	fields := array(reply)
	d.keepListed(ctx, number(fields[6]) == 1)
	now, ids, states, bodies := number(fields[0]), array(fields[3]), array(fields[4]), array(fields[5])
	out := outcome{next: time.Duration(min(number(fields[1])-now, poll.Microseconds())) * time.Microsecond}
	out.Errors, out.Deliveries = refusals(settles, array(fields[2])), make([]*adapters.Delivery, len(ids))
	for i, id := range ids {
		h := &held{id: text(id), token: token}
		if h.state, err = decodeState(text(states[i])); err != nil {
			return outcome{}, err
		}
		var apart any
		if h.state.size > 0 {
			apart = text(bodies[i]) // if it is missing, the header must not pass for all of it
		}
		h.Message, h.Err = h.state.message(h.id, apart)
		h.Recovered, h.Lease, h.Receipt = h.state.mark == recovered, claim.Lease, h
		h.Waited = time.Duration(max(now-h.state.due, 1)) * time.Microsecond
		out.Deliveries[i] = &h.Delivery
	}
	return out, nil
}

// exchangeArgs writes what lua/exchange.lua reads.
func (d *driver) exchangeArgs(token string, settles []adapters.Settle, claim adapters.Claim) []any {
	args := append(d.scope.args(1+5*len(settles)+len(claim.Profiles)+2*len(claim.Quota)), nil)
	headerAt := len(args) - 1
	header := append(make(packer, 0, 64), token...).count(min(max(claim.Max, 0), chunkEntries)).span(claim.Lease).flag(claim.Wait > 0)
	header = header.span(d.spec.History.Age).float(float64(d.spec.History.Count)).float(float64(d.spec.History.Bytes))

	encoder := settleEncoder{args: args, buffer: make(packer, 0, 128*len(settles))}
	for _, verbs := range [][]adapters.Verb{{adapters.Done}, {adapters.Renew}, {adapters.Release, adapters.Bury, adapters.Leave}} {
		n := 0
		for i := range settles {
			if slices.Contains(verbs, settles[i].Verb) {
				encoder.add(&settles[i])
				n++
			}
		}
		header = header.count(n)
	}
	args = encoder.args
	args[headerAt] = []byte(header.count(len(claim.Profiles)))

	for _, profile := range claim.Profiles {
		args = append(args, profile)
	}
	for lane, quota := range claim.Quota {
		args = append(args, lane, strconv.Itoa(max(quota, 0)))
	}
	return args
}
