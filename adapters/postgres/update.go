package postgres

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// rowUpdate is the type row_update.
type rowUpdate struct {
	ID         string          `json:"id"`
	FromStates []string        `json:"from_states,omitzero"`
	Status     adapters.Status `json:"status,omitzero"`
	KeyQueue   string          `json:"key_queue,omitzero"`
	Key        string          `json:"key,omitzero"`
	KeyID      string          `json:"key_id,omitzero"`
	Delete     bool            `json:"delete"`
	FreeKey    string          `json:"free_key,omitzero"`
	ToState    string          `json:"to_state,omitzero"`
	Delay      *int64          `json:"delay,omitzero"`
	Priority   *int32          `json:"priority,omitzero"`
	Profile    *string         `json:"profile,omitzero"`
	Await      bool            `json:"await"`
	Error      bytea           `json:"error,omitempty"`
	Failures   []failure       `json:"failures,omitzero"`
	Result     bytea           `json:"result,omitempty"`
	Growth     *growth         `json:"growth,omitzero"`
	*tally
}

func rowUpdateOf(u adapters.Update) rowUpdate {
	r := rowUpdate{
		ID: findable([]string{u.ID})[0], FromStates: stateNames[u.From], Status: u.Status, Delete: u.Delete, FreeKey: u.FreeKey,
		Priority: u.Priority, Profile: u.Profile, Await: u.Await, Error: bytea(u.Error), Failures: failuresOf(u.Failures),
		Result: u.Result, Growth: growthOf(u.Growth), tally: (*tally)(u.Tally),
	}
	if u.NeedsKey != nil {
		r.KeyQueue, r.Key, r.KeyID = u.NeedsKey.Queue, u.NeedsKey.Key, u.NeedsKey.ID
	}
	if u.To != 0 {
		r.ToState = stateNames[u.To][0]
	}
	if u.Delay != nil {
		r.Delay = new(micros(*u.Delay))
	}
	return r
}

// Update implements [adapters.Table].
func (t *table) Update(ctx context.Context, updates []adapters.Update) []error {
	var errs []error
	err := t.broker.transact(ctx, func(s *session) {
		errs = nil
		var position int
		var reason string
		var holder *string
		s.each("api_update", args{t.name, toJSON(column(updates, rowUpdateOf))}, []any{&position, &reason, &holder}, func() {
			refusal := adapters.ErrWrongStatus
			switch reason {
			case "missing":
				refusal = adapters.ErrNotFound
			case "duplicate":
				refusal = &adapters.DuplicateError{Key: updates[position-1].NeedsKey.Key, ID: *holder}
			}
			errs = batch.Set(errs, len(updates), position-1, refusal)
		})
	})
	if err != nil {
		return batch.Fail(len(updates), err)
	}
	return errs
}

// Reserve implements [adapters.Table].
func (t *table) Reserve(ctx context.Context, ids []string, counts []int) (numbers []int, err error) {
	err = t.broker.transact(ctx, func(s *session) {
		arguments := args{t.name, findable(ids), column(counts, func(n int) int32 { return int32(n) })}
		collect(s, "api_reserve", arguments, &numbers)
	})
	return numbers, err
}
