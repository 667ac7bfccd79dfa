package slmq

// Task is one request to run a job. It is a plain value, which may be pushed any
// number of times; each push gives it a new id.
type Task struct {
	job      string
	payload  any
	options  []Option
	defaults []Option // the definition's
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
func (t Task) With(options ...Option) Task {
	t.options = append(t.options[:len(t.options):len(t.options)], options...)
	return t
}
