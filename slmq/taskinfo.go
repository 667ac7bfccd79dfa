package slmq

import (
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// TaskInfo is what is known of a task. Unknown times are zero.
type TaskInfo struct {
	ID       string
	Job      string
	Name     string // of a child, among its siblings
	Queue    string // set for a task in a tree, which may span queues
	Payload  []byte // [Run.Tree] leaves it out
	Metadata map[string]string

	Priority int32
	Profile  string
	Key      string
	Group    string
	Dedup    string

	// Zero leaves each of these to the worker.
	MaxAttempts int
	RetryFor    time.Duration
	Timeout     time.Duration
	Backoff     time.Duration // the first wait

	Status   Status
	Progress float64 // from 0 to 1; for a tree, the mean over its tasks
	Result   []byte  // JSON, or the bytes that the job saved; [ResultOf] decodes it
	Skipped  bool    // it failed, and a person has counted it as done

	Tally    adapters.Tally     // its attempts, its lost leases and the time that its retries have taken
	Error    string             // of the last failed attempt, or of the descendant that failed
	Failures []adapters.Failure // the latest, oldest first; [Run.Tree] leaves them out

	PushedAt, DueAt, EndedAt time.Time

	Parent   string // its id
	Children int    // how many
	Follows  string // for a follow-up, the id of the task that it follows
}

func newTaskInfo(t adapters.Task) TaskInfo {
	return TaskInfo{
		ID: t.ID, Job: t.Job, Name: t.Name, Skipped: t.Skipped, Queue: t.Queue, Payload: t.Payload, Metadata: t.Metadata,
		Priority: t.Priority, Profile: t.Profile, Key: t.Key, Group: t.Group, Dedup: t.Dedup,
		MaxAttempts: t.MaxAttempts, RetryFor: t.RetryFor, Timeout: t.Timeout, Backoff: t.Backoff,
		Status: t.Status, Progress: t.Progress, Result: t.Result, Tally: t.Tally, Error: t.Error, Failures: t.Failures,
		PushedAt: t.PushedAt, DueAt: t.DueAt, EndedAt: t.EndedAt, Parent: t.Parent, Children: t.Children, Follows: t.Follows,
	}
}
