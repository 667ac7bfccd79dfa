package events

// JobStatus is the outcome of one run of a job.
type JobStatus int

// The status codes.
const (
	JobStatusUnknown            JobStatus = iota // the job has not ended
	JobStatusSuccess                             // the task is removed
	JobStatusFailure                             // the task is buried
	JobStatusFailureRecoverable                  // the task runs again
)

// String returns the status as one word, fit for a log field or a metric's label.
func (s JobStatus) String() string {
	switch s {
	case JobStatusSuccess:
		return "success"
	case JobStatusFailure:
		return "failure"
	case JobStatusFailureRecoverable:
		return "recoverable"
	default:
		return "unknown"
	}
}
