package slmq

import (
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
)

// Bury returns an error that ends a task for good: it is kept with err, and not
// run again until a person retries it.
func Bury(err error) error { return &events.BuryError{Err: err} }

// RetryAfter returns an error that uses an attempt like any other, but sets the
// wait before the next.
func RetryAfter(delay time.Duration, err error) error {
	return &events.RetryError{Delay: min(delay, maxWait), Err: err}
}

// Release returns an error that puts the task back for a while, and uses no attempt.
func Release(delay time.Duration) error { return &events.ReleaseError{Delay: min(delay, maxWait)} }

var (
	// ErrDuplicate refuses a task whose [Unique] key is taken. The push returns
	// the id of the task that has it.
	ErrDuplicate = adapters.ErrDuplicate

	// ErrNotFound means that a queue has no task with that id, or no longer has.
	ErrNotFound = adapters.ErrNotFound

	// ErrUnreachable means that the broker did not answer. A push that fails so
	// may still have arrived.
	ErrUnreachable = adapters.ErrUnreachable

	// ErrTaskFailed is how [Queue.Wait] reports a task that was buried or cancelled.
	ErrTaskFailed = errors.New("task failed")
)

// TooLargeError refuses a task that does not fit its queue, and gives both sizes.
type TooLargeError = adapters.TooLargeError

// BatchError tells which tasks of a [Queue.PushTasks] failed. The others were pushed.
type BatchError struct {
	// Errors has an entry for each task, which is nil for one that was pushed.
	Errors []error
}

func (e *BatchError) Error() string {
	failed := len(e.Unwrap())
	for i, err := range e.Errors {
		if err != nil {
			return fmt.Sprintf("%d of %d tasks were not pushed; the first is at index %d: %v", failed, len(e.Errors), i, err)
		}
	}
	return "every task was pushed"
}

// Unwrap returns the errors that are not nil.
func (e *BatchError) Unwrap() (errs []error) {
	for _, err := range e.Errors {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}
