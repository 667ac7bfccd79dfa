package schedules

import (
	"encoding/json"
	"errors"
	"time"
)

const recordVersion = 1

var (
	errNewer   = errors.New("its record was written by a newer slmq; upgrade this one")
	errDamaged = errors.New("its record cannot be read")
)

// record is what the store keeps of one schedule.
type record struct {
	Format     int         `json:"v"`
	Definition *definition `json:"definition,omitempty"` // a configured schedule has none

	Spec   string    `json:"spec"`
	After  time.Time `json:"after"`        // ticks up to here are claimed or dealt with
	Due    time.Time `json:"due,omitzero"` // no worker has anything to do before this
	Paused bool      `json:"paused,omitempty"`
	Claim  claim     `json:"claim,omitzero"`

	Last time.Time `json:"last,omitzero"`
	taskRef
	RunUntil time.Time `json:"run_until,omitzero"` // until then, Scheduler.Run may yet push that task

	Skipped time.Time `json:"skipped,omitzero"`
	Error   string    `json:"error,omitempty"`
}

// definition is what was put.
type definition struct {
	Cron    string        `json:"cron,omitempty"`
	Zone    string        `json:"zone,omitempty"`
	Every   time.Duration `json:"every,omitempty"`
	Overlap Overlap       `json:"overlap,omitempty"`
	Queue   string        `json:"queue"`

	// The task, as package plancodec writes it.
	Envelope []byte          `json:"envelope"`
	Plan     json.RawMessage `json:"plan,omitempty"`
}

// taskRef names a task. Its queue is not the schedule's if that has moved since, and the first release left it out.
type taskRef struct {
	TaskID    string `json:"task,omitempty"`
	TaskQueue string `json:"task_queue,omitempty"`
}

// claim is a tick that is yet to be recorded as pushed. The first worker to try chooses the task's
// id, and each that tries takes a lease.
type claim struct {
	Tick time.Time `json:"tick"`
	taskRef
	Until time.Time `json:"until,omitzero"` // the end of the lease
}

func (c claim) isLeased(now time.Time) bool { return c.Until.After(now) }

func decode(value []byte) (record, error) {
	var r record
	err := json.Unmarshal(value, &r) // after a field of another type, it still reads the version
	switch {
	case r.Format > recordVersion:
		return record{}, errNewer
	case err != nil || r.Format != recordVersion:
		return record{}, errDamaged
	}
	return r, nil
}

func (r record) encode() []byte {
	r.Format = recordVersion
	value, _ := json.Marshal(r) // its plan is JSON, and its times are within centuries of now
	return value
}
