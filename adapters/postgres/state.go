package postgres

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// instant is a time in microseconds since the Unix epoch. Zero is none.
type instant = int64

const never instant = math.MaxInt64

func instantOf(t time.Time) instant {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

func timeOf(t instant) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMicro(t)
}

func micros(d time.Duration) int64 { return packed.RoundUp(d, time.Microsecond) }

// duration takes microseconds, and stays within what a time.Duration holds.
func duration(micros int64) time.Duration {
	return time.Duration(min(max(micros, 0), math.MaxInt64/1000)) * time.Microsecond
}

// bytea is bytes as PostgreSQL has them in JSON.
type bytea []byte

func (b bytea) MarshalText() ([]byte, error) { return hex.AppendEncode([]byte(`\x`), b), nil }

func (b *bytea) UnmarshalText(text []byte) (err error) {
	*b, err = hex.DecodeString(strings.TrimPrefix(string(text), `\x`))
	return err
}

// toJSON is for the types of this package, which always encode.
func toJSON(value any) json.RawMessage {
	encoded, _ := json.Marshal(value)
	return encoded
}

// stateNames has the states of tables.sql that each of the contract's stands for. The first is the one to set.
var stateNames = map[adapters.State][]string{
	adapters.StateDormant:   {"dormant"},
	adapters.StateBlocked:   {"blocked"},
	adapters.StateInGroup:   {"in_group"},
	adapters.StateDelayed:   {"delayed"},
	adapters.StateReady:     {"ready", "held", "in_key_line"},
	adapters.StateLeased:    {"running"},
	adapters.StateForwarded: {"forwarded"},
	adapters.StateBuried:    {"buried"},
	adapters.StateRan:       {"success", "kept", "awaited", "finished"},
}

func stateNamed(name string) adapters.State {
	for state, names := range stateNames {
		if slices.Contains(names, name) {
			return state
		}
	}
	return 0
}

// taskState is a row of task_states, as JSON.
type taskState struct {
	Queue      string    `json:"queue"`
	Profile    string    `json:"profile"`
	State      string    `json:"state,omitzero"`
	Priority   int32     `json:"priority,omitzero"`
	Pushed     instant   `json:"pushed,omitzero"`
	Due        instant   `json:"due,omitzero"`
	At         instant   `json:"at,omitzero"`
	Delay      int64     `json:"delay,omitzero"`
	Progress   float64   `json:"progress,omitzero"`
	Waits      int       `json:"waits,omitzero"`
	Awaited    bool      `json:"awaited,omitzero"`
	Member     bool      `json:"member,omitzero"`
	NoJob      bool      `json:"no_job,omitzero"`
	GroupKey   string    `json:"group_key,omitzero"`
	Debounce   string    `json:"debounce,omitzero"`
	Superseded bool      `json:"superseded,omitzero"`
	HasKey     bool      `json:"has_key,omitzero"`
	Error      bytea     `json:"error,omitempty"`
	Result     bytea     `json:"result,omitempty"`
	Failures   []failure `json:"failures,omitempty"`
	Links      []link    `json:"links,omitempty"`
	CauseID    string    `json:"cause_id,omitzero"`
	CauseError bytea     `json:"cause_error,omitempty"`
	tally
	counters
}

type tally struct {
	Attempts int           `json:"attempts"`
	Lost     int           `json:"lost"`
	Unknown  time.Duration `json:"unknown"`
	Retrying time.Duration `json:"retrying"`
}

type counters struct {
	Open       int   `json:"open,omitzero"`
	Failed     int   `json:"failed,omitzero"`
	Holds      int   `json:"holds,omitzero"`
	StuckOpen  int   `json:"stuck_open,omitzero"`
	StuckWaits int   `json:"stuck_waits,omitzero"`
	Size       int   `json:"tree_size,omitzero"`
	Runs       int   `json:"runs,omitzero"`
	Bytes      int64 `json:"run_bytes,omitzero"`
	LastNumber int   `json:"last_number,omitzero"`
}

type failure struct {
	Attempt int     `json:"attempt"`
	At      instant `json:"at"`
	Error   bytea   `json:"error"`
}

func failuresOf(failures []adapters.Failure) (stored []failure) {
	for _, f := range failures {
		stored = append(stored, failure{f.Attempt, instantOf(f.At), bytea(f.Error)})
	}
	return stored
}

// stateOf returns the state of a new row. The server chooses among those that wait.
func stateOf(r *adapters.Row) taskState {
	s := taskState{
		Queue: r.Queue, Profile: r.Profile, Priority: r.Priority, Pushed: instantOf(r.PushedAt), Due: instantOf(r.DueAt),
		At: instantOf(r.EndedAt), Delay: micros(r.Delay), Progress: r.Progress, Waits: r.Waits, Awaited: r.Awaited,
		Member: r.Member, HasKey: r.KeepsKey(), Error: bytea(r.Error), Result: r.Result, Failures: failuresOf(r.Failures),
		Links: linksOf(r.Links), CauseID: r.Cause.ID, CauseError: bytea(r.Cause.Error), NoJob: r.NoJob, GroupKey: r.GroupKey,
		tally: tally(r.Tally), counters: counters(r.Counters),
	}
	switch r.State {
	case adapters.StateDormant, adapters.StateForwarded, adapters.StateBuried, adapters.StateRan:
		s.State = stateNames[r.State][0]
	}
	return s
}

// body is a row of task_bodies.
type body struct {
	id              string
	header, payload []byte
}

// message puts a task together. If the header cannot be decoded, it is part of the payload.
func (s *taskState) message(b body) (adapters.Message, error) {
	m, err := envelope.DecodeHeader(b.header, b.payload)
	m.ID, m.Priority, m.Profile = b.id, s.Priority, s.Profile
	m.Awaited, m.Tally, m.Error = s.Awaited, adapters.Tally(s.tally), string(s.Error)
	return m, err
}

func (s *taskState) row(b body, key string) (adapters.Row, error) {
	m, err := s.message(b)
	r := adapters.Row{
		Queue: s.Queue, Message: m, State: stateNamed(s.State), Waits: s.Waits, Counters: adapters.Counters(s.counters),
		Member: s.Member, Unique: key, Progress: s.Progress, Result: s.Result, PushedAt: timeOf(s.Pushed), DueAt: timeOf(s.Due),
		Cause: adapters.Cause{ID: s.CauseID, Error: strings.ToValidUTF8(string(s.CauseError), "")},
		NoJob: s.NoJob, GroupKey: s.GroupKey, Debounce: s.Debounce, Superseded: s.Superseded,
	}
	for _, l := range s.Links {
		r.Links = append(r.Links, l.public())
	}
	for _, f := range s.Failures {
		r.Failures = append(r.Failures, adapters.Failure{Attempt: f.Attempt, At: timeOf(f.At), Error: string(f.Error)})
	}
	if r.State == adapters.StateBuried || r.State == adapters.StateRan && r.HasEnded() {
		r.EndedAt = timeOf(s.At)
	}
	return r, err
}
