package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/parse"
)

// Filter selects tasks. Empty fields select all.
type Filter struct {
	Status  adapters.Status
	Job     string
	Profile string
	Key     string
	Group   string

	// Cause selects the tasks with the [FailureGroup.Cause], or the one group with the [FailureGroup.ID].
	// A retry or a skip of tasks that failed through descendants takes only the descendants with that error.
	Cause string

	// Search is text to find, in any letter case and also under JSON's escapes, in a task's id, job, name, key,
	// metadata or last error. A space at either end matches the end of a word. With Payloads it is sought in the
	// payload too, which costs a call to the broker for each task.
	Search   string
	Payloads bool

	// Until leaves out the tasks that were pushed later. With the status failed or finished it also leaves out those
	// that ended later, and with waiting those that fell due later. It is on the broker's clock; see [Preview.Until].
	Until time.Time
}

// For returns the filter as a change applies it: a retry or a skip without a status takes the failed tasks.
func (f Filter) For(action adapters.Action) Filter {
	if (action == adapters.Retry || action == adapters.Skip) && f.Status == "" {
		f.Status = adapters.Failed
	}
	return f
}

// Describe returns every condition in words, such as `failed tasks of job "send" that mention "timeout"`.
func (f Filter) Describe() string {
	text := cmp.Or(string(f.Status), "all") + " tasks"
	search := "that mention"
	if f.Payloads {
		search = "that mention, payloads included,"
	}
	conditions := [][2]string{
		{"of job", f.Job}, {"with profile", f.Profile}, {"with key", f.Key}, {"in group", f.Group},
		{"with the cause", f.Cause}, {search, f.Search},
	}
	for _, condition := range conditions {
		if condition[1] != "" {
			text += fmt.Sprintf(" %s %q", condition[0], condition[1])
		}
	}
	return text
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
	case filter.Search != "" && strings.TrimSpace(filter.Search) == "":
		return invalid("the text to search for is blank")
	case len(q.offers.Statuses) == 0:
		return q.named(adapters.Unsupported("this broker cannot list tasks; SQLite, Postgres and Redis can"))
	case !q.offers.Lists(filter.Status):
		return q.named(adapters.Unsupported("this broker can select only tasks whose status is %q; SQLite, Postgres and Redis can select any", q.offers.Statuses[0]))
	case filter.Payloads && filter.Search != "" && !q.offers.SearchesPayloads():
		return q.named(adapters.Unsupported("this broker cannot search payloads; SQLite, Postgres and Redis can"))
	}
	return nil
}

// sifts tells whether the filter has conditions that the broker does not apply.
func (f Filter) sifts() bool {
	return f.Key != "" || f.Group != "" || f.Cause != "" || f.Search != "" || !f.Until.IsZero()
}

// joined returns the time that [Filter.Until] is compared with.
func (f Filter) joined(task *adapters.Task) time.Time {
	switch {
	case (f.Status == adapters.Failed || f.Status == adapters.Finished) && task.EndedAt.After(task.PushedAt):
		return task.EndedAt
	case f.Status == adapters.Waiting && task.DueAt.After(task.PushedAt):
		return task.DueAt
	}
	return task.PushedAt
}

func (f Filter) isLate(task *adapters.Task) bool {
	return !f.Until.IsZero() && f.joined(task).After(f.Until)
}

// sieve applies the conditions that the broker does not, to the tasks of one page.
type sieve struct {
	Filter
	queue      *Queue
	causes     causeCache
	unsearched Unsearched
}

func (s *sieve) matches(ctx context.Context, task *adapters.Task) (bool, error) {
	if s.isLate(task) || s.Key != "" && task.Key != s.Key || s.Group != "" && task.Group != s.Group {
		return false, nil
	}
	if s.Cause != "" {
		if cause := s.causes.of(task.Error); s.Cause != cause && s.Cause != groupID(task.Job, cause) {
			return false, nil
		}
	}
	sought := s.sought()
	if labelsMention(task, sought) || mentions(task.Error, sought) {
		return true, nil
	}
	if !s.Payloads {
		return false, nil
	}
	return s.queue.payloadMentions(ctx, task.ID, sought, &s.unsearched)
}

// descendantsOf returns the test for the failed descendants of a selected task, or nil if all of them are meant.
// A task that was selected for an error stands only for the descendants with that error.
func (f Filter) descendantsOf(task *adapters.Task) func(*adapters.Task) bool {
	_, own := cutAncestor(task.Error)
	switch sought := f.sought(); {
	case task.OwnStatus != "" && task.FailedDescendant == "":
		return nil // its error names none
	case f.Cause != "":
		cause := Cause(own)
		return func(below *adapters.Task) bool { return Cause(below.Error) == cause }
	case !labelsMention(task, sought) && mentions(task.Error, sought):
		return func(below *adapters.Task) bool { return mentions(below.Error, sought) || mentions(below.ID, sought) }
	}
	return nil
}
