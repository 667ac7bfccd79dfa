package slmq

import "github.com/slmq/go-slmq/adapters"

// Task is one request to run a job. It is a plain value, which may be pushed any
// number of times; each push gives it a new id.
type Task struct {
	job      string
	payload  any
	options  []Option
	defaults []Option // the definition's
	aliases  []string // the definition's
	typed    bool     // made by a definition
}

// NewTask returns a request to run the job of that name. The payload may be nil.
// [Definition.Task] does the same with its type checked.
func NewTask(job string, payload any, options ...Option) Task {
	return Task{job: job, payload: payload, options: options}
}

// Job returns the name of the job.
func (t Task) Job() string { return t.job }

// With returns the task with more options, which win over those that it has.
// Children add up, and a second follow-up of one kind is an error.
func (t Task) With(options ...Option) Task {
	t.options = append(t.options[:len(t.options):len(t.options)], options...)
	return t
}

var errTaskAsJSON = adapters.Unsupported("a slmq.Task has no JSON form; " +
	"attach it to another task with Children or OnFinished, or keep its job's name and its payload")

// MarshalJSON returns an error, since a task's options cannot be written.
// Without it, a task inside a payload would silently travel as {}.
func (Task) MarshalJSON() ([]byte, error) { return nil, errTaskAsJSON }

// UnmarshalJSON returns an error, like [Task.MarshalJSON].
func (*Task) UnmarshalJSON([]byte) error { return errTaskAsJSON }
