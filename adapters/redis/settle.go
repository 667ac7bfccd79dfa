package redis

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/packed"
)

func leaseOf(s *adapters.Settle) *lease {
	if l, ok := s.Delivery.Receipt.(*lease); ok {
		return l
	}
	return &lease{id: s.Delivery.ID, token: "stranger"} // another driver's matches no task
}

// arePlainSuccesses tells whether lua/exchange_short.lua may take the settles.
func arePlainSuccesses(settles []adapters.Settle) bool {
	for i := range settles {
		s := &settles[i]
		if s.Verb != adapters.Done || len(s.Result) > 0 || s.Growth != nil || !leaseOf(s).plain {
			return false
		}
	}
	return true
}

// alike tells whether two settles do the same to their tasks.
func alike(a, b *adapters.Settle) bool {
	return a.Verb == b.Verb && a.Tally == b.Tally && a.Delay == b.Delay && a.Progress == b.Progress && a.Error == b.Error &&
		bytes.Equal(a.Result, b.Result) && a.Growth == nil && b.Growth == nil
}

// appendSettles appends the number of groups of settles, and what lua/settle.lua reads of
// each. In the order of their claims, most tasks are next to others of the same state.
func (t *table) appendSettles(ctx context.Context, args []any, settles []adapters.Settle) []any {
	type entry struct {
		*adapters.Settle
		*lease
	}
	entries := make([]entry, 0, len(settles))
	for i := range settles {
		if s := &settles[i]; s.Verb != adapters.Forget {
			entries = append(entries, entry{s, leaseOf(s)})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if a.token != b.token {
			return cmp.Compare(a.token, b.token)
		}
		return cmp.Or(int(a.Verb)-int(b.Verb), a.order-b.order)
	})

	countAt, groups := len(args), 0
	args = append(args, nil)
	for ; len(entries) > 0; groups++ {
		s, token, n := entries[0].Settle, entries[0].token, 1
		for n < len(entries) && entries[n].token == token && alike(s, entries[n].Settle) {
			n++
		}
		header := append(append(make(packed.Writer, 0, 64+len(s.Error)+len(s.Result)), byte(s.Verb)).Count(n), token...)
		header = appendTally(header, s.Tally).Duration(s.Delay).Float(max(s.Progress, 0))
		args = append(args, []byte(header.Text(errorOf(s)).Text(string(s.Result)).Flag(s.Growth != nil)))
		for _, e := range entries[:n] {
			args = append(args, &e.id)
		}
		if s.Growth != nil {
			args = t.appendGrowth(ctx, args, s.Growth)
		}
		entries = entries[n:]
	}
	args[countAt] = groups
	return args
}

func errorOf(s *adapters.Settle) string {
	if s.Verb == adapters.Release || s.Verb == adapters.Bury {
		return s.Error
	}
	return ""
}

// refusals returns the errors of the settles, given the id, token and present
// state of each whose lease was gone.
func refusals(settles []adapters.Settle, refused []any) (errs []error) {
	if len(refused) == 0 {
		return nil
	}
	type receipt struct{ id, token string }
	states := make(map[receipt]string, len(refused))
	for _, row := range refused {
		row := array(row)
		states[receipt{text(row[0]), text(row[1])}] = text(row[2])
	}
	for i := range settles {
		l := leaseOf(&settles[i])
		if state, ok := states[receipt{l.id, l.token}]; ok {
			errs = batch.Set(errs, len(settles), i, refusal(settles[i].Verb, l.token, state))
		}
	}
	return errs
}

// refusal says why a lease is gone: nil if this very settle ended it, and only
// its reply was lost.
func refusal(verb adapters.Verb, token, encoded string) error {
	s, err := decodeState(encoded)
	switch {
	case err != nil || s.token != token:
		return adapters.ErrLeaseLost
	case s.mark == cancelled:
		return adapters.ErrCancelled
	case verb == adapters.Renew, verb == adapters.Done != (s.place >= ran), verb == adapters.Bury != (s.place == buried):
		return adapters.ErrLeaseLost
	}
	return nil
}
