// Package schedules pushes tasks at set times.
//
// A schedule is configured, in slmq.yaml or in code, or it is stored with [Scheduler.Put] while
// the application runs. Any number of workers may run the same schedules: they agree through the
// queue's store, and each tick pushes one task. After downtime, the latest missed tick is made up.
package schedules

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/slmq"
)

// Schedule pushes a task to a queue at each tick.
type Schedule struct {
	Name string

	// Cron has five fields, as in a crontab, or six with seconds first, or is a word
	// such as @daily. Zone is its time zone, UTC by default; Cron may end with that too.
	Cron string
	Zone string

	// Every, in place of Cron, ticks at the multiples of an interval.
	Every time.Duration

	Overlap Overlap // OverlapAllow by default

	Queue string
	Task  slmq.Task
}

// Overlap says what a tick does while the task of the last one has not ended.
type Overlap string

const (
	// OverlapAllow pushes a task all the same.
	OverlapAllow Overlap = "allow"

	// OverlapSkip drops the tick while the last task, or one of its descendants, can still run.
	// A tree that has failed, and in which nothing more can run, drops no tick.
	OverlapSkip Overlap = "skip"
)

// String returns when the schedule ticks.
func (s Schedule) String() string {
	switch {
	case s.Cron == "" && s.Every == 0:
		return ""
	case s.Cron == "":
		return "every " + s.Every.String()
	case s.Zone == "":
		return s.Cron
	}
	return s.Cron + " in " + s.Zone
}

const tickKey = tasks.TickKey

// Tick returns, to a job, the time of the tick that pushed its task.
func Tick(ctx context.Context) (tick time.Time, scheduled bool) {
	run := slmq.Current(ctx)
	if run == nil {
		return tick, false
	}
	tick, err := time.Parse(time.RFC3339Nano, run.Metadata()[tickKey])
	return tick, err == nil
}

// ErrInvalid matches the errors that a bad schedule or query causes, and no second try would mend.
var ErrInvalid = errors.New("invalid schedule")

type invalidError struct{ error }

func (e invalidError) Unwrap() []error { return []error{e.error, ErrInvalid} }

func invalid(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }

// FieldError is in the chain of an error that one field of a [Schedule] causes, so that a form can show it there.
type FieldError struct {
	Field string // its name in Go
	Err   error
}

func (e *FieldError) Error() string { return e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

// named puts a schedule's name on an error, if there is one.
func named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("schedule %.200q: %w", name, err)
}

// maxName leaves room for the tick in a unique key.
const maxName = 150

func checkName(name string) error {
	if name == "" || len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return invalid("it needs a name of at most %d bytes, in UTF-8 without control characters", maxName)
	}
	return nil
}
