package redis

import (
	"cmp"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// settleEncoder appends the arguments that lua/settle.lua reads.
type settleEncoder struct {
	args   []any
	buffer packer // the arguments share it
}

func (e *settleEncoder) add(settle *adapters.Settle) {
	h := settle.Delivery.Receipt.(*held)
	e.args = append(e.args, &h.id, &h.token)
	if settle.Verb == adapters.Renew {
		e.args = append(e.args, settle.Progress)
		return
	}

	s := h.state
	s.place, s.mark, s.token = placeAfter(settle.Verb), 0, h.token
	switch settle.Verb {
	case adapters.Done:
		s.tally, s.result = settle.Tally, string(settle.Result)
		pushed := s.pushed
		if s.awaited {
			pushed = -pushed
		}
		e.args = append(e.args, e.encode(&s), pushed)
	case adapters.Leave:
		e.args = append(e.args, e.encode(&s), 0, false)
	default:
		s.tally, s.error = settle.Tally, cmp.Or(settle.Error, s.error)
		e.args = append(e.args, e.encode(&s), micros(settle.Delay), settle.Error != "")
	}
}

func (e *settleEncoder) encode(s *state) []byte {
	start := len(e.buffer)
	e.buffer = s.appendTo(e.buffer.float(float64(s.pushed)).float(float64(s.due)))
	return e.buffer[start:]
}

func placeAfter(verb adapters.Verb) place {
	switch verb {
	case adapters.Done:
		return finished
	case adapters.Bury:
		return failed
	default:
		return waiting
	}
}

// refusals returns the errors of the settles, given the id, token and present
// state of each whose lease was gone.
func refusals(settles []adapters.Settle, refused []any) (errs []error) {
	if len(refused) == 0 {
		return nil
	}
	type lease struct{ id, token string }
	states := make(map[lease]string, len(refused))
	for _, row := range refused {
		row := array(row)
		states[lease{text(row[0]), text(row[1])}] = text(row[2])
	}
	for i, settle := range settles {
		h := settle.Delivery.Receipt.(*held)
		if state, ok := states[lease{h.id, h.token}]; ok {
			errs = batch.Set(errs, len(settles), i, refusal(settle.Verb, h.token, state))
		}
	}
	return errs
}

// refusal says why a lease is gone: nil if this very settle ended it, and only
// its reply was lost.
func refusal(verb adapters.Verb, token, encoded string) error {
	s, err := decodeState(encoded)
	if s.place == pending {
		s.place = waiting
	}
	switch {
	case err != nil || s.token != token:
		return adapters.ErrLeaseLost
	case s.mark == cancelled:
		return adapters.ErrCancelled
	case verb != adapters.Renew && s.place == placeAfter(verb):
		return nil
	default:
		return adapters.ErrLeaseLost
	}
}
