package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// table is the [adapters.Table] and the [adapters.TxTable] of one queue.
type table struct {
	broker  *broker
	name    string
	history adapters.History
	pace    pace

	trimming atomic.Bool              // in the background
	worked   atomic.Bool              // a claim has got tasks since the last wait
	idle     atomic.Pointer[idleness] // of the last wait, if its time ran out
}

// Check implements [adapters.Table].
func (t *table) Check(ctx context.Context) (adapters.Report, error) {
	report := adapters.Report{Location: t.broker.location}
	var risks []string
	err := t.broker.transact(ctx, func(s *session) { s.scan("api_check", args{t.name}, &risks) })
	for _, setting := range risks {
		report.Warnings = append(report.Warnings, settingRisks[setting])
	}
	return report, err
}

// settingRisks says what follows if a setting of the server is off.
var settingRisks = map[string]string{
	"fsync":              `the server has "fsync" off, so a power cut can lose tasks; turn it on`,
	"synchronous_commit": `the server has "synchronous_commit" off, so a crash loses the last tasks pushed; turn it on for this role`,
	"autovacuum":         `the server has "autovacuum" off, so slmq's tables grow without end; turn it on`,
}

// Pause implements [adapters.Table].
func (t *table) Pause(ctx context.Context, paused bool) error {
	return t.broker.transact(ctx, func(s *session) { s.do("api_pause", args{t.name, paused}) })
}

// Exchange implements [adapters.Table].
func (t *table) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	if claim.Max > 0 && claim.Wait > 0 && len(settles) == 0 {
		return t.wait(ctx, claim)
	}
	reply, next, err := t.exchange(ctx, settles, claim)
	for err == nil && claim.Max > 0 && len(reply.Deliveries) == 0 {
		// A task may lie before the cursor. And tasks fall due and are held back a chunk at a
		// time, so those that the claim wants may be further on.
		if !t.pace.rewind() && (next > 0 || len(settles) > 0) {
			break
		}
		errs := reply.Errors
		reply, next, err = t.exchange(ctx, nil, claim)
		reply.Errors = errs
	}
	return reply, err
}

// exchange also returns how long it is until a claim may find more.
func (t *table) exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, time.Duration, error) {
	t.pace.count(len(settles))
	if claim.Max <= 0 {
		reply, err := t.settleAndTrim(ctx, settles, claim)
		return reply, 0, err
	}

	reply, next, limited, err := t.settleAndClaim(ctx, settles, claim)
	if err == nil && limited && len(reply.Deliveries) < claim.Max {
		claim.Max -= len(reply.Deliveries)
		again, failure := t.claimUnderLimits(ctx, claim, &reply)
		if next = min(next, again); len(reply.Deliveries) == 0 {
			err = failure
		}
	}
	if err != nil {
		return adapters.Reply{}, 0, err
	}
	if len(reply.Deliveries) > 0 {
		t.worked.Store(true)
		t.idle.Store(nil)
	}
	return reply, next, nil
}
