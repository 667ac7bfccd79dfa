// Package jsonview gives tasks and stats the JSON form that the command line and the HTTP API share.
package jsonview

import (
	"cmp"
	"encoding/json"
	"time"
	"unicode/utf8"

	"github.com/slmq/go-slmq/adapters"
)

// Task is a task in JSON. Its payload and result are never decoded, so
// numbers keep their digits.
type Task struct {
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
	Superseded  bool              `json:"superseded,omitempty"`

	PushedAt time.Time `json:"pushed_at,omitzero"`
	DueAt    time.Time `json:"due_at,omitzero"`
	EndedAt  time.Time `json:"ended_at,omitzero"`

	// Encrypted stands for a payload and a result whose key this process lacks.
	Encrypted bool `json:"encrypted,omitempty"`

	Payload       json.RawMessage `json:"payload,omitempty"`
	PayloadBase64 []byte          `json:"payload_base64,omitempty"`
	Result        json.RawMessage `json:"result,omitempty"`
	ResultBase64  []byte          `json:"result_base64,omitempty"`
	Failures      []failure       `json:"failures,omitempty"`

	Name       string `json:"name,omitempty"`
	Parent     string `json:"parent,omitempty"`
	Follows    string `json:"follows,omitempty"`
	ChildCount int    `json:"child_count,omitempty"`

	// Only [Show] gives these.
	Children  []*Task    `json:"children,omitzero"`
	FollowUps []followUp `json:"follow_ups,omitempty"`
	WaitsFor  *waits     `json:"waits_for,omitempty"`
}

type followUp struct {
	Kind   string `json:"kind"`
	Queued bool   `json:"queued"`
	*Task
}

// waits is what a task waits for.
type waits struct {
	Tasks   []*Task `json:"tasks,omitempty"`
	Deleted int     `json:"deleted,omitempty"`
	Group   bool    `json:"group,omitempty"`
}

type failure struct {
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at,omitzero"`
	Error   string    `json:"error"`
}

// NewTask returns the object of a task, without those around it.
func NewTask(queue string, t adapters.Task) *Task {
	object := &Task{
		ID: t.ID, Queue: cmp.Or(t.Queue, queue), Job: t.Job, Status: t.Status, Attempt: Attempt(t), Progress: t.Progress, Error: t.Error,
		Priority: t.Priority, Profile: t.Profile, Key: t.Key, Group: t.Group, Metadata: t.Metadata,
		MaxAttempts: t.MaxAttempts, Timeout: t.Timeout.Seconds(), LostLeases: t.Tally.Lost,
		RetryFor: t.RetryFor.Seconds(), Retrying: t.Tally.Retrying.Round(time.Millisecond).Seconds(),
		PushedAt: t.PushedAt.UTC(), DueAt: t.DueAt.UTC(), EndedAt: t.EndedAt.UTC(),
		Encrypted: t.Sealed, Skipped: t.Skipped, Superseded: t.Superseded,
		Name: t.Name, Parent: t.Parent, Follows: t.Follows, ChildCount: t.Children,
	}
	object.Payload, object.PayloadBase64 = jsonOrBytes(t.Payload)
	object.Result, object.ResultBase64 = jsonOrBytes(t.Result)
	for _, f := range t.Failures {
		object.Failures = append(object.Failures, failure{f.Attempt, f.At.UTC(), f.Error})
	}
	return object
}

func jsonOrBytes(data []byte) (json.RawMessage, []byte) {
	if utf8.Valid(data) && json.Valid(data) {
		return data, nil
	}
	return nil, data
}

// Attempt returns the number of the run that is under way, or else of the last.
func Attempt(t adapters.Task) int {
	if t.Status == adapters.Running {
		return t.Tally.Attempts + 1
	}
	return t.Tally.Attempts
}
