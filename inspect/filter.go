package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/parse"
)

// Filter selects tasks. Empty fields select all.
type Filter struct {
	Status  adapters.Status
	Job     string
	Profile string

	// Cause selects the tasks of one [FailureGroup].
	Cause string

	// Search is text to find, in any letter case, in a task's id, job, key,
	// metadata or last error. With Payloads it is sought in the payload too,
	// which costs a call to the broker for each task.
	Search   string
	Payloads bool
}

// ParseStatus reads a status as a person types it. No text is no status.
func ParseStatus(text string) (adapters.Status, error) {
	if strings.TrimSpace(text) == "" {
		return "", nil
	}
	return oneOf("status", text, adapters.Statuses())
}

func oneOf[T ~string](what, text string, known []T) (T, error) {
	names := make([]string, len(known))
	for i, value := range known {
		if names[i] = string(value); parse.Key(text) == names[i] {
			return value, nil
		}
	}
	return "", invalidError{parse.Unknown(what, text, names)}
}

func (q *Queue) check(filter Filter) error {
	switch {
	case filter.Status != "" && !slices.Contains(adapters.Statuses(), filter.Status):
		return invalid("there is no status %.40q", filter.Status)
	case len(q.offers.Statuses) == 0:
		return q.named(adapters.Unsupported("this broker cannot list tasks; SQLite, Postgres and Redis can"))
	case !q.offers.Lists(filter.Status):
		return q.named(adapters.Unsupported("this broker can select only tasks whose status is %q; SQLite, Postgres and Redis can select any", q.offers.Statuses[0]))
	case filter.Payloads && filter.Search != "" && !q.offers.Lists(""):
		return q.named(adapters.Unsupported("this broker cannot search payloads; SQLite, Postgres and Redis can"))
	}
	return nil
}

// sifts tells whether the filter has conditions that the broker does not apply.
func (f Filter) sifts() bool { return f.Cause != "" || f.Search != "" }

// matches applies the conditions that the broker does not.
func (q *Queue) matches(ctx context.Context, filter Filter, task *adapters.Task) (bool, error) {
	if filter.Cause != "" && filter.Cause != causeOf(task.Error) {
		return false, nil
	}
	sought := strings.ToLower(filter.Search)
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), sought) }
	if has(task.ID) || has(task.Job) || has(task.Key) || has(task.Error) {
		return true, nil
	}
	for key, value := range task.Metadata {
		if has(key + "=" + value) {
			return true, nil
		}
	}
	if !filter.Payloads {
		return false, nil
	}
	whole, err := q.Task(ctx, task.ID)
	if errors.Is(err, adapters.ErrNotFound) {
		return false, nil
	}
	return has(string(whole.Payload)), err
}
