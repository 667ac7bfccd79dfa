package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/store/packed"
)

const (
	recordVersion = "2"

	// maxPayload is the largest payload that is copied to the store for people to see.
	maxPayload = 1024

	// retention is how long the record of an unfinished task outlasts its due time.
	// It must expire, since another program may take the message.
	retention = 30 * 24 * time.Hour
)

// State is where a task stands whose message is at the broker.
type State string

// After the last three, a copy of the message is dropped unrun.
const (
	Queued  State = "queued"
	Running State = "running"
	Failed  State = "failed" // buried or cancelled
	Deleted State = "deleted"
	Done    State = "done"
	Moved   State = "moved" // it is a row now, under a limit or as the root of a tree
)

// Record is the mirror of a task. It is stored as its version, its JSON on one line and,
// unless it is over, its envelope. Times are Unix milliseconds on the store's clock.
type Record struct {
	Message adapters.Message `json:"-"` // with its latest tally and error

	State      State `json:"state"`
	Cancelled  bool  `json:"cancelled,omitzero"`
	CopyBuried bool  `json:"copy_buried,omitzero"` // the broker has been told to bury its copy

	Holder   int64 `json:"holder,omitzero"` // the token of its last lease
	LeaseEnd int64 `json:"lease_end,omitzero"`

	PushedAt int64     `json:"pushed_at,omitzero"`
	DueAt    int64     `json:"due_at,omitzero"`
	EndedAt  int64     `json:"ended_at,omitzero"`
	Progress float64   `json:"progress,omitzero"`
	Result   []byte    `json:"result,omitzero"`
	Failures []Failure `json:"failures,omitzero"`

	version int64 // in the store; zero if it has no such record
}

// Failure is [adapters.Failure] as it is stored.
type Failure struct {
	Attempt int    `json:"attempt"`
	At      int64  `json:"at"`
	Error   string `json:"error"`
}

// newRecord returns the record of a task that is at the broker already.
func newRecord(m adapters.Message, now int64) Record {
	m.Plan = nil
	if len(m.Payload) > maxPayload {
		m.Payload = nil
	}
	return Record{Message: m, State: Queued, PushedAt: now, DueAt: after(now, m.Delay)}
}

// after rounds up, so that nothing happens early.
func after(t int64, d time.Duration) int64 { return t + packed.RoundUp(max(d, 0), time.Millisecond) }

func until(now, later int64) time.Duration {
	return time.Duration(max(later-now, 0)) * time.Millisecond
}

func timeOf(t int64) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMilli(t)
}

func newToken() int64 { return 1 + rand.Int64N(1<<52-1) }

func (r *Record) isOver() bool { return r.State == Deleted || r.State == Done || r.State == Moved }

// end leaves only what the done log needs.
func (r *Record) end(state State, result []byte) {
	*r = Record{Message: adapters.Message{ID: r.Message.ID}, State: state, Result: result, version: r.version}
}

func (r *Record) status(now int64) adapters.Status {
	switch {
	case r.State == Done:
		return adapters.Finished
	case r.State == Failed:
		return adapters.Failed
	case r.State == Running && r.LeaseEnd > now:
		return adapters.Running
	case r.DueAt > now:
		return adapters.Pending
	}
	return adapters.Waiting
}

func (r *Record) addFailure(now int64, text string) {
	if text == "" {
		return
	}
	r.Message.Error = text
	kept := r.Failures[max(len(r.Failures)+1-adapters.MaxFailures, 0):]
	r.Failures = append(kept[:len(kept):len(kept)], Failure{r.Message.Tally.Attempts, now, text})
}

func (r *Record) failures() (failures []adapters.Failure) {
	for _, f := range r.Failures {
		failures = append(failures, adapters.Failure{Attempt: f.Attempt, At: timeOf(f.At), Error: f.Error})
	}
	return failures
}

func recordName(id string) string { return "task/" + url.PathEscape(id) }

// Write returns the write that replaces the version that was read, or that creates
// the record. The record takes the new version.
func (r *Record) Write(ttl time.Duration) *adapters.Write {
	value := bytes.NewBufferString(recordVersion + " ")
	_ = json.NewEncoder(value).Encode(r) // it holds nothing that JSON lacks
	w := &adapters.Write{Name: recordName(r.Message.ID), Expect: r.version, Version: newToken(), Value: value.Bytes(), TTL: ttl}
	if !r.isOver() {
		w.Value = envelope.Append(w.Value, &r.Message)
	}
	r.version = w.Version
	return w
}

// write is Write with the time for which the queue keeps such a record. The done log
// must at least see a task come back that was not acknowledged.
func (d *Driver) write(r *Record, now int64, lease time.Duration) *adapters.Write {
	switch {
	case r.State == Done || r.State == Moved:
		return r.Write(max(d.config.History.Age, 2*lease, time.Millisecond))
	case r.State == Queued && r.Holder == 0 && d.isShared():
		return r.Write(until(now, r.DueAt) + max(min(d.config.History.Age, retention), time.Minute)) // the other framework may well run it
	}
	return r.Write(until(now, r.DueAt) + retention)
}

func (d *Driver) isShared() bool {
	_, shared := d.config.Format.(adapters.Shared)
	return shared
}

func erase(id string) *adapters.Write {
	return &adapters.Write{Name: recordName(id), Expect: adapters.AnyVersion, Delete: true}
}

func decodeRecord(id string, stored adapters.Record) (r Record, err error) {
	if stored.Version != 0 {
		line, body, _ := bytes.Cut(stored.Value, []byte("\n"))
		version, data, _ := bytes.Cut(line, []byte(" "))
		if string(version) != recordVersion {
			return r, fmt.Errorf("the store has a record of version %.20q, and this slmq reads version %s: upgrade it", version, recordVersion)
		}
		if err = json.Unmarshal(data, &r); err == nil && !r.isOver() {
			r.Message, err = envelope.Format{}.Decode(body)
		}
		if err != nil {
			return r, fmt.Errorf("the store has a damaged record: %w", err)
		}
	}
	r.Message.ID, r.version = id, stored.Version
	return r, nil
}

func (d *Driver) part() string { return adapters.QueuePart + d.config.Queue }

// readRecords returns a record for each id, with no state if the store has none, and
// the store's time.
func (d *Driver) readRecords(ctx context.Context, ids []string) ([]Record, int64, error) {
	keys := make([]adapters.Key, len(ids))
	for i, id := range ids {
		keys[i] = adapters.Key{Part: d.part(), Name: recordName(id)}
	}
	stored, now, err := d.config.Store.Get(ctx, keys)
	records := make([]Record, len(ids))
	for i := 0; i < len(stored) && err == nil; i++ {
		records[i], err = decodeRecord(ids[i], stored[i])
	}
	return records, now.UnixMilli(), err
}
