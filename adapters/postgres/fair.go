package postgres

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// mostToSort is how many tasks one claim moves into key lines, and one deal takes out of them.
const mostToSort = 20_000

// PauseKey implements [adapters.Table].
func (t *table) PauseKey(ctx context.Context, key string, length time.Duration) error {
	defer t.broker.sweeper.arm()
	return t.broker.transact(ctx, func(s *session) { s.do("api_pause_key", args{t.name, []byte(key), micros(length)}) })
}

// sortAsDealt puts deliveries in the order of their tasks' numbers in dealt, unless that is empty.
func sortAsDealt(deliveries []*adapters.Delivery, dealt []int64) {
	if len(dealt) == 0 {
		return
	}
	positions := make(map[int64]int, len(dealt))
	for i, seq := range dealt {
		positions[seq] = i
	}
	slices.SortFunc(deliveries, func(a, b *adapters.Delivery) int {
		return cmp.Compare(positions[receiptOf(a).seq], positions[receiptOf(b).seq])
	})
}

// claimInTurn is the part of a claim under limits that deals from key lines, for as long as they have tasks.
// It returns when it is worth claiming again, and whether the whole queue is at its limit.
func (c *limitedClaim) claimInTurn() (again instant, atLimit bool) {
	jobs := column(slices.Collect(maps.Keys(c.claim.Limits.Jobs)), toBytes)
	var unsorted bool
	c.scan("api_fill_key_lines", args{c.queue, profilesOf(c.claim), jobs, c.now}, &unsorted)

	var heldBack int
	next := func(n int) []limits.Task { return c.candidates("api_deal", n) }
	apply := func(verdicts []limits.Verdict) {
		started, held := c.start(verdicts)
		if len(started) > 0 {
			c.do("api_rotate", args{c.queue, started})
		}
		if len(held.seqs) > 0 {
			c.do("api_hold_key_lines", args{c.queue, held.seqs, held.lanes, held.untils, c.claim.Limits.Digest, jobs})
		}
		c.dealt, heldBack = append(c.dealt, started...), heldBack+len(held.seqs)
	}
	again = never
	for more := true; more; {
		var until time.Time
		until, atLimit = c.limiter.Claim(c.claim.Max-len(c.dealt), next, apply)
		again = min(again, cmp.Or(instantOf(until), never))
		more = len(c.tasks) > 0 && len(c.dealt) < c.claim.Max && !atLimit && heldBack < chunk && c.err == nil
	}
	if unsorted || heldBack >= chunk {
		return c.now, atLimit
	}
	if len(c.dealt) == 0 { // the worker may then wait, and must not sleep through the end of a pause
		opens := never
		c.scan("api_next_key_line", args{c.queue}, &opens)
		c.flush()
		again = min(again, opens)
	}
	return again, atLimit
}
