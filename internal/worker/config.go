// Package worker takes tasks from drivers and runs them.
//
// Each queue has a loop of its own. Its fetcher settles what has ended and
// claims as many, in one exchange; a pool of goroutines runs the jobs; and a
// table of leases ties the two together. While the fetcher waits for work, a
// settler sends outcomes in its place, and a heartbeat asks for renewals. The
// tasks of batch jobs pass through a batcher on their way to the pool.
package worker

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
)

// Config is complete: defaults have been applied.
type Config struct {
	Queues     []Queue
	Strategies []events.Strategy
	Grace      time.Duration
	Logger     *zap.Logger
}

// Queue is one queue as a worker takes from it.
type Queue struct {
	Name        string
	Driver      adapters.Driver
	Concurrency int
	Prefetch    int
	Lease       time.Duration
	Profiles    []string
	Limits      *adapters.Limits // nil for none
	HasRate     bool             // one of the limits is a rate
	Fair        bool
	Strategies  []events.Strategy
	Jobs        Jobs
	Keyring     *encryption.Keyring // nil if the queue is not encrypted

	// WithRun returns a context from which the application's code can get the run.
	WithRun func(ctx context.Context, run *Run, job *Job) context.Context

	// Incoming count the tasks that are on their way to the broker.
	Incoming []func(context.Context) (int64, error)

	// SharedWith names the framework that takes the jobs unknown here, if any.
	SharedWith string
}

// Jobs holds jobs by name. The one under the empty name takes all others.
type Jobs map[string]*Job

func (jobs Jobs) find(name string) *Job {
	if job, ok := jobs[name]; ok {
		return job
	}
	return jobs[""]
}

// Job is code to run, with the policy for tasks that bring none of their own.
type Job struct {
	Execute  func(ctx context.Context, run *Run, payload []byte) error
	Attempts int
	RetryFor time.Duration // if set, it takes the place of Attempts
	Timeout  time.Duration
	Backoff  func(attempt int) time.Duration

	// Batch is set if the job can also take many tasks in one call.
	Batch *Batch

	// Pool is set if each run borrows something that is slow to start.
	Pool Pool

	// burial, if set, is why the task is buried without a run.
	burial error
}

// Batch is how a job takes many tasks in one call.
type Batch struct {
	Size int
	Wait time.Duration // for more tasks, from the claim of the first

	Read    func(run *Run, payload []byte) (Entry, error)
	Execute func(ctx context.Context, entries []Entry) error
}

// Entry is a task with its payload decoded, as a batch job gets it.
type Entry interface {
	// Begin gives the entry its task's context.
	Begin(ctx context.Context)

	// Err returns the error that the job has given this entry alone, if any.
	Err() error
}
