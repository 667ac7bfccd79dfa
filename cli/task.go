package cli

import (
	"cmp"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
)

// taskObject is a task in JSON. Its payload and result are never decoded, so
// numbers keep their digits.
type taskObject struct {
	ID       string          `json:"id"`
	Queue    string          `json:"queue"`
	Job      string          `json:"job"`
	Status   adapters.Status `json:"status"`
	Attempt  int             `json:"attempt"`
	Progress float64         `json:"progress"`
	Error    string          `json:"error"`
	Skipped  bool            `json:"skipped,omitempty"`

	Priority    int32             `json:"priority"`
	Profile     string            `json:"profile"`
	Key         string            `json:"key,omitempty"`
	Group       string            `json:"group,omitempty"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	MaxAttempts int               `json:"max_attempts,omitempty"`
	RetryFor    float64           `json:"retry_for_seconds,omitempty"`
	Retrying    float64           `json:"retrying_seconds,omitempty"`
	Timeout     float64           `json:"timeout_seconds,omitempty"`
	LostLeases  int               `json:"lost_leases,omitempty"`

	PushedAt time.Time `json:"pushed_at,omitzero"`
	DueAt    time.Time `json:"due_at,omitzero"`
	EndedAt  time.Time `json:"ended_at,omitzero"`

	Payload       json.RawMessage `json:"payload,omitempty"`
	PayloadBase64 []byte          `json:"payload_base64,omitempty"`
	Result        json.RawMessage `json:"result,omitempty"`
	ResultBase64  []byte          `json:"result_base64,omitempty"`
	Failures      []failureObject `json:"failures,omitempty"`

	Name       string `json:"name,omitempty"`
	Parent     string `json:"parent,omitempty"`
	Follows    string `json:"follows,omitempty"`
	ChildCount int    `json:"child_count,omitempty"`

	// Only "show" has these.
	Children  []*taskObject    `json:"children,omitzero"`
	FollowUps []followUpObject `json:"follow_ups,omitempty"`
	WaitsFor  *waitsObject     `json:"waits_for,omitempty"`
}

type followUpObject struct {
	Kind   string `json:"kind"`
	Queued bool   `json:"queued"`
	*taskObject
}

// waitsObject is what a task waits for.
type waitsObject struct {
	Tasks   []*taskObject `json:"tasks,omitempty"`
	Deleted int           `json:"deleted,omitempty"`
	Group   bool          `json:"group,omitempty"`
}

type failureObject struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at,omitzero"`
	Error   string    `json:"error"`
}

func newTaskObject(queue string, t adapters.Task) *taskObject {
	object := &taskObject{
		ID: t.ID, Queue: cmp.Or(t.Queue, queue), Job: t.Job, Status: t.Status, Attempt: attempt(t), Progress: t.Progress, Error: t.Error,
		Priority: t.Priority, Profile: t.Profile, Key: t.Key, Group: t.Group, Metadata: t.Metadata,
		MaxAttempts: t.MaxAttempts, Timeout: t.Timeout.Seconds(), LostLeases: t.Tally.Lost,
		RetryFor: t.RetryFor.Seconds(), Retrying: t.Tally.Retrying.Round(time.Millisecond).Seconds(),
		PushedAt: t.PushedAt.UTC(), DueAt: t.DueAt.UTC(), EndedAt: t.EndedAt.UTC(),
		Skipped: t.Skipped, Name: t.Name, Parent: t.Parent, Follows: t.Follows, ChildCount: t.Children,
	}
	object.Payload, object.PayloadBase64 = jsonOrBytes(t.Payload)
	object.Result, object.ResultBase64 = jsonOrBytes(t.Result)
	for _, failure := range t.Failures {
		object.Failures = append(object.Failures, failureObject{failure.Attempt, failure.At.UTC(), failure.Error})
	}
	return object
}

func jsonOrBytes(data []byte) (json.RawMessage, []byte) {
	if utf8.Valid(data) && json.Valid(data) {
		return data, nil
	}
	return nil, data
}

// attempt returns the number of the run that is under way, or else of the last.
func attempt(t adapters.Task) int {
	if t.Status == adapters.Running {
		return t.Tally.Attempts + 1
	}
	return t.Tally.Attempts
}
