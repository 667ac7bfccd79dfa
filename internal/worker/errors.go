package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/slmq/go-slmq/events"
)

// withoutVerdict keeps an error's text and cause, so that a job that passes on
// another job's error does not have its own task released or buried by it.
func withoutVerdict(err error) error {
	var cause error
	if bury, ok := errors.AsType[*events.BuryError](err); ok {
		cause = bury.Err
	} else if retry, ok := errors.AsType[*events.RetryError](err); ok {
		cause = retry.Err
	} else if release, ok := errors.AsType[*events.ReleaseError](err); ok {
		cause = release.Err
	} else {
		return err
	}
	return &cleanError{text: err.Error(), err: withoutVerdict(cause)}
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
