package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/limits"
)

var errStillOpen = errors.New("the transaction in which the job completed its task is still open")

// settle is a settle with its receipt and its position in the exchange.
type settle struct {
	*adapters.Settle
	*receipt
	index int
}

// settleRecord is the type settle.
type settleRecord struct {
	Seq        int64   `json:"seq"`
	Token      int64   `json:"token"`
	Verb       string  `json:"verb"`
	Delay      int64   `json:"delay,omitzero"`
	Error      bytea   `json:"error,omitempty"`
	Result     bytea   `json:"result,omitempty"`
	Growth     *growth `json:"growth,omitzero"`
	Completing bool    `json:"completing"`
	tally
}

// verbNames has "check" for a renewal, which api_settle sees only to look for a completion.
var verbNames = map[adapters.Verb]string{
	adapters.Renew: "check", adapters.Done: "done", adapters.Release: "release", adapters.Bury: "bury", adapters.Leave: "leave",
}

// record turns a success whose children do not fit into a burial that says so.
func (s settle) record() settleRecord {
	if err := s.checkGrowth(); err != nil {
		s.Settle = &adapters.Settle{Verb: adapters.Bury, Tally: s.Tally, Error: err.Error()}
	}
	return settleRecord{
		Seq: s.seq, Token: s.token, Verb: verbNames[s.Verb], Delay: micros(max(s.Delay, 0)), Error: bytea(s.Error),
		Result: s.Result, Growth: growthOf(s.Growth), Completing: s.completing.Load(), tally: tally(s.Tally),
	}
}

func (s settle) checkGrowth() error {
	if s.Growth == nil {
		return nil
	}
	if err := checkRows(s.Growth.Rows); err != nil {
		return fmt.Errorf("the children that the job added: %w", err)
	}
	return nil
}

// answer returns what a reason from the server means for a settle.
func (s settle) answer(reason string) error {
	if reason == "ran" && s.completing.Load() {
		s.completed.Store(true)
	}
	switch {
	case s.completed.Load():
		return nil // even if the history has dropped the task since
	case reason == "cancelled":
		return adapters.ErrCancelled
	case reason == "busy" && s.Verb == adapters.Renew:
		return nil // it is still leased, and has no completion yet
	case reason == "busy":
		return fmt.Errorf("task %s: %w", s.Delivery.ID, adapters.Unavailable(errStillOpen))
	case reason == "lost" || s.Verb == adapters.Renew:
		return adapters.ErrLeaseLost
	default:
		return nil // a repeat
	}
}

// settleAll adds the calls for some settles, which enter their errors in the reply.
func (t *table) settleAll(s *session, settles []adapters.Settle, c adapters.Claim, reply *adapters.Reply) {
	reply.Errors = nil
	all := make([]settle, len(settles))
	for i := range settles {
		all[i] = settle{&settles[i], receiptOf(settles[i].Delivery), i}
	}
	slices.SortFunc(all, func(a, b settle) int { return cmp.Compare(a.seq, b.seq) })
	call := func(function string, some []settle, arguments args) {
		var position int
		var reason string
		s.each(function, arguments, []any{&position, &reason}, func() {
			refused := some[position-1]
			reply.Errors = batch.Set(reply.Errors, len(settles), refused.index, refused.answer(reason))
		})
	}

	lockRoots(s, all)
	for len(all) > 0 {
		// A worker may have a task twice, under a lease that it lost and under a new one.
		n := 1
		for n < len(all) && all[n].seq != all[n-1].seq {
			n++
		}
		renewals, successes, others := sortSettles(all[:n])
		if len(renewals) > 0 {
			call("api_renew", renewals, append(t.leaseArguments(renewals), column(renewals, progressOf), micros(c.Lease)))
		}
		if len(successes) > 0 {
			function, arguments := t.finishCall(successes)
			call(function, successes, arguments)
		}
		for len(others) > 0 { // one call can carry only so many children
			end := len(others)
			if i := slices.IndexFunc(others, hasManyChildren); i >= 0 {
				end = i + 1
			}
			call("api_settle", others[:end], args{t.name, toJSON(column(others[:end], settle.record))})
			others = others[end:]
		}
		t.settleSlots(s, all[:n], c)
		all = all[n:]
	}
}

// lockRoots keeps two workers from deadlocking. Signals reach the rows of a tree and of its follow-ups in
// any order, so a worker first locks the root of each.
func lockRoots(s *session, settles []settle) {
	var roots []string
	for _, one := range settles {
		signals := one.Verb == adapters.Done || one.Verb == adapters.Bury || one.completing.Load()
		if root := one.Delivery.RootID(); signals && one.Delivery.Tree != "" && root != one.Delivery.ID {
			roots = append(roots, root)
		}
	}
	if roots != nil {
		s.do("api_lock_roots", args{slices.Compact(roots)})
	}
}

// hasManyChildren tells whether a call with a full batch of settles like this one would be too large.
func hasManyChildren(s settle) bool {
	size := 0
	for i := 0; s.Growth != nil && i < len(s.Growth.Rows); i++ {
		size += len(s.Growth.Rows[i].Payload)
	}
	return size > maxCallBytes/adapters.MaxPage
}

// sortSettles tells which function takes each settle.
func sortSettles(settles []settle) (renewals, successes, others []settle) {
	successes = make([]settle, 0, len(settles))
	for _, s := range settles {
		completing := s.completing.Load()
		switch {
		case s.Verb == adapters.Forget:
		case s.Verb == adapters.Renew && completing:
			renewals, others = append(renewals, s), append(others, s)
		case s.Verb == adapters.Renew:
			renewals = append(renewals, s)
		case s.Verb == adapters.Done && s.Growth == nil && !completing:
			successes = append(successes, s)
		default:
			others = append(others, s)
		}
	}
	return renewals, successes, others
}

func column[T, V any](items []T, value func(T) V) []V {
	values := make([]V, len(items))
	for i, item := range items {
		values[i] = value(item)
	}
	return values
}

// progressOf returns -1 to leave the progress as it is.
func progressOf(s settle) float64 {
	if s.Progress >= 0 {
		return s.Progress
	}
	return -1
}

func (t *table) leaseArguments(settles []settle) args {
	return args{t.name, column(settles, func(s settle) int64 { return s.seq }), column(settles, func(s settle) int64 { return s.token })}
}

// finishCall returns the function that takes some successes, and its arguments.
func (t *table) finishCall(settles []settle) (string, args) {
	profile, attempts := settles[0].Delivery.Profile, settles[0].Tally.Attempts
	differs := func(s settle) bool {
		return !s.plain || s.Delivery.Profile != profile || s.Tally != adapters.Tally{Attempts: attempts} || len(s.Result) > 0
	}
	if !slices.ContainsFunc(settles, differs) {
		return "api_finish_plain", append(t.leaseArguments(settles), profile, int32(attempts))
	}
	var results [][]byte
	if slices.ContainsFunc(settles, func(s settle) bool { return len(s.Result) > 0 }) {
		results = column(settles, func(s settle) []byte { return s.Result })
	}
	return "api_finish", append(t.leaseArguments(settles),
		column(settles, func(s settle) int32 { return int32(s.Tally.Attempts) }),
		column(settles, func(s settle) int32 { return int32(s.Tally.Lost) }),
		column(settles, func(s settle) int64 { return int64(s.Tally.Unknown) }),
		column(settles, func(s settle) int64 { return int64(s.Tally.Retrying) }),
		results)
}

// settleSlots renews and frees slots. A job that has ended needs none, whatever becomes of its settle.
func (t *table) settleSlots(s *session, settles []settle, c adapters.Claim) {
	var renewed, freed []settle
	var lanes []string
	for _, one := range settles {
		switch {
		case one.slot == nil:
		case one.Verb == adapters.Renew:
			renewed = append(renewed, one)
		default:
			freed = append(freed, one)
			lanes = append(lanes, limits.LanesToOpen(cmp.Or(c.Limits, &adapters.Limits{}), *one.slot)...)
		}
	}
	if len(renewed) > 0 {
		s.do("api_renew_slots", append(t.leaseArguments(renewed)[1:], micros(c.Lease)))
	}
	if len(freed) > 0 {
		slices.Sort(lanes)
		s.do("api_free_slots", append(t.leaseArguments(freed), column(slices.Compact(lanes), toBytes), c.Max <= 0))
	}
}

func toBytes(s string) []byte { return []byte(s) }
