package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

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

// verdict is an error that chooses what becomes of a task.
type verdict interface {
	error
	Unwrap() error
	choose()
}

func (*BuryError) choose()    {}
func (*RetryError) choose()   {}
func (*ReleaseError) choose() {}

// withoutVerdict keeps an error's text and cause, so that a job that passes on
// another job's error does not have its own task released or buried by it.
func withoutVerdict(err error) error {
	for {
		v, ok := errors.AsType[verdict](err)
		if !ok {
			return err
		}
		err = &cleanError{text: err.Error(), err: v.Unwrap()}
	}
}

func textOr(err error, text string) string {
	if err == nil {
		return text
	}
	return err.Error()
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("timed out after %v", time.Duration(e)) }
func (e timeoutError) Unwrap() error { return context.DeadlineExceeded }

// cleanError is a job's error with a text that is fit to store and to log.
type cleanError struct {
	text string
	err  error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.err }

const maxErrorText = 8 << 10

// cut makes text valid UTF-8 without NUL, of at most maxErrorText bytes.
func cut(text string) string {
	const mark = " [cut]"
	long := len(text) > maxErrorText
	text = strings.ReplaceAll(text[:min(len(text), maxErrorText)], "\x00", "\uFFFD")
	text = strings.ToValidUTF8(text, "\uFFFD")
	if long || len(text) > maxErrorText {
		return strings.ToValidUTF8(text[:min(len(text), maxErrorText-len(mark))], "") + mark
	}
	return text
}
