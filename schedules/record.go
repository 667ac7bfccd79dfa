package schedules

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/internal/support/prepared"
	"github.com/slmq/go-slmq/internal/text/plancodec"
	"github.com/slmq/go-slmq/slmq"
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

// definition is what was put or published.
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

func (s Schedule) definitionWithoutTask() definition {
	return definition{Cron: s.Cron, Zone: s.Zone, Every: s.Every, Overlap: s.Overlap, Queue: s.Queue}
}

// load sets the schedule from a definition. The job's name stands in for a task that was published without the rest.
func (p *plan) load(d *definition, job string) {
	p.Cron, p.Zone, p.Every, p.Overlap, p.Queue = d.Cron, d.Zone, d.Every, d.Overlap, d.Queue
	p.next, p.unusable = p.timetable()
	if job != "" && len(d.Envelope) == 0 {
		p.Task = slmq.NewTask(job, nil)
		return
	}
	m, err := plancodec.Decode(d.Envelope, d.Plan)
	if err != nil {
		p.unusable = fmt.Errorf("its task cannot be read: %w", err)
		return
	}
	p.Task, p.sealed = slmq.NewTask(m.Job, prepared.Task{Queue: d.Queue, Message: m}), m.Sealed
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
	if err := checkFormat(r.Format, err); err != nil {
		return record{}, err
	}
	return r, nil
}

// checkFormat returns why a record cannot be read, from its version and the error of decoding it.
func checkFormat(version int, err error) error {
	switch {
	case version > recordVersion:
		return errNewer
	case err != nil || version != recordVersion:
		return errDamaged
	}
	return nil
}

func (r record) encode() []byte {
	r.Format = recordVersion
	value, _ := json.Marshal(r) // its plan is JSON, and its times are within centuries of now
	return value
}
