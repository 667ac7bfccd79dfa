package adapters

import (
	"errors"
	"fmt"
)

var (
	// ErrUnreachable marks a failure that may pass: the broker is down, slow, full
	// or failing over. The call may have had its effect. Any other error is a
	// refusal, which the same call would meet again.
	ErrUnreachable = errors.New("broker unreachable")

	// ErrNotSent is an [ErrUnreachable] that surely had no effect.
	ErrNotSent = fmt.Errorf("%w, nothing was sent", ErrUnreachable)

	// ErrLeaseLost refuses a settle from someone who no longer holds the task.
	ErrLeaseLost = errors.New("lease lost")

	// ErrCancelled is an [ErrLeaseLost] that a person caused.
	ErrCancelled = fmt.Errorf("%w: the task was cancelled", ErrLeaseLost)

	// ErrNotFound reports a missing task, queue, database or blob.
	ErrNotFound = errors.New("not found")

	// ErrIncomplete is an [errors.ErrUnsupported] that ends a listing, or a change
	// to many tasks, because the broker cannot reach the rest of them.
	ErrIncomplete error = incompleteError{}

	// ErrWrongStatus refuses an [Action] that does not apply to a task as it is.
	ErrWrongStatus = errors.New("wrong status")

	// ErrConflict refuses a [Txn] because a record is not at the expected version.
	ErrConflict = errors.New("record changed meanwhile")

	// ErrOutdated refuses to read what an earlier release stored, until it is migrated.
	ErrOutdated = errors.New(`the data has the format of an earlier slmq: stop the programs that use that release, then run "slmq migrate"`)

	// ErrDuplicate matches every [DuplicateError].
	ErrDuplicate = errors.New("duplicate task")
)

type incompleteError struct{}

func (incompleteError) Error() string { return "not every task can be reached" }
func (incompleteError) Unwrap() error { return errors.ErrUnsupported }

// DuplicateError refuses a task whose unique key another task holds.
type DuplicateError struct {
	Key string
	ID  string // of the task that holds the key
}

func (e *DuplicateError) Error() string {
	return fmt.Sprintf("%v: task %s holds the unique key %q", ErrDuplicate, e.ID, e.Key)
}

func (e *DuplicateError) Unwrap() error { return ErrDuplicate }

// ReplacedError tells that a debounced message has replaced that of an earlier task, and so is no
// task of its own. The push has succeeded.
type ReplacedError struct {
	ID string // of that task
}

func (e *ReplacedError) Error() string { return "the push has replaced task " + e.ID }

// TooLargeError refuses a task that does not fit its queue.
type TooLargeError struct {
	Size, Limit int // in bytes

	// Offloaded means that offloading is no way past this limit.
	Offloaded bool
}

func (e *TooLargeError) Error() string {
	advice := `set "offload" on the queue to keep large payloads in a directory or S3`
	if e.Offloaded {
		advice = "store the data elsewhere and push a reference to it"
	}
	return fmt.Sprintf("task of %d bytes is over the limit of %d: %s", e.Size, e.Limit, advice)
}

// Unsupported returns an error that is [errors.ErrUnsupported], for what a queue
// cannot do. The text names the way out.
func Unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}

// Unavailable returns an error that is [ErrNotSent] and reads as its cause. It is
// for a broker that answers but cannot take the call just now, as when it is full.
func Unavailable(cause error) error { return unavailableError{cause} }

type unavailableError struct{ cause error }

func (e unavailableError) Error() string   { return e.cause.Error() }
func (e unavailableError) Unwrap() []error { return []error{e.cause, ErrNotSent} }
