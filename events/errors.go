package events

import (
	"fmt"
	"time"
)

// A wrapper of [ProcessJob.Execute] finds the errors of this file with errors.As. Jobs make
// the first three with slmq.Bury, slmq.RetryAfter and slmq.Release.

// BuryError asks that a task not be tried again.
type BuryError struct{ Err error }

func (e *BuryError) Error() string { return textOr(e.Err, "buried by its job") }
func (e *BuryError) Unwrap() error { return e.Err }

// RetryError is a failure that chooses the wait before the next attempt.
type RetryError struct {
	Delay time.Duration
	Err   error
}

func (e *RetryError) Error() string { return textOr(e.Err, "the job asked for a retry") }
func (e *RetryError) Unwrap() error { return e.Err }

// ReleaseError puts a task back without using an attempt.
type ReleaseError struct {
	Delay time.Duration
	Err   error // nil if nothing went wrong
}

func (e *ReleaseError) Error() string { return textOr(e.Err, "released by its job") }
func (e *ReleaseError) Unwrap() error { return e.Err }

// PanicError is the failure of a job, or of a wrapper, that panicked.
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine at the panic, as debug.Stack gives it
}

func (e *PanicError) Error() string { return fmt.Sprint("panic: ", e.Value) }

func textOr(err error, text string) string {
	if err == nil {
		return text
	}
	return err.Error()
}
