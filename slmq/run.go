package slmq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/support/dag"
	"github.com/slmq/go-slmq/internal/text/codec"
	"github.com/slmq/go-slmq/internal/worker"
)

// Run is what a job knows of, and can do to, the task that it is running. It is
// safe for concurrent use, until the job returns.
type Run struct {
	run    *worker.Run
	job    *worker.Job
	pusher *Pusher
	route  *route

	waited waitedFor
}

type runKey struct{}

// Current returns the run of a job's context, or nil outside a job. In a [BatchJob], only
// each [Entry.Context] has one. The contexts of a ProcessJob listener and of its wrapper have it too.
func Current(ctx context.Context) *Run {
	run, _ := ctx.Value(runKey{}).(*Run)
	return run
}

// ID returns the task's id, which is the same on every attempt.
func (r *Run) ID() string { return r.run.ID }

// Job returns the name under which the task was pushed.
func (r *Run) Job() string { return r.run.Job }

// Queue returns the task's own queue, through which the job may push.
func (r *Run) Queue() Queue { return r.pusher.Queue(r.route.name) }

// Attempt counts from 1.
func (r *Run) Attempt() int { return r.run.Attempt() }

// Metadata returns a copy of the task's metadata.
func (r *Run) Metadata() map[string]string { return maps.Clone(r.run.Metadata) }

// Logger returns the worker's logger, with fields that name the task.
func (r *Run) Logger() *zap.Logger { return r.run.Logger() }

// RunOptions are the options in force for a run, wherever they were set.
type RunOptions struct {
	Attempts int // zero if RetryFor is set
	RetryFor time.Duration
	Timeout  time.Duration // zero for none
	Priority int
	Profile  string
	Key      string
	Group    string
}

// Options returns the options in force.
func (r *Run) Options() RunOptions {
	m := r.run
	attempts, retryFor := m.RetryLimit(r.job)
	return RunOptions{
		Attempts: attempts, RetryFor: retryFor, Timeout: m.TimeLimit(r.job),
		Priority: int(m.Priority), Profile: m.Profile, Key: m.Key, Group: m.Group,
	}
}

// SetProgress reports how far the job is, from 0 to 1. It may be called as often
// as is convenient: the latest value is saved about once a second.
func (r *Run) SetProgress(fraction float64) error {
	if !r.route.can.Records && !r.route.can.Inline {
		return r.route.needsStore("progress reports")
	}
	r.run.SetProgress(fraction)
	return nil
}

// SetResult saves a value of up to 64 KiB with the task if the job succeeds: a
// []byte as it is, anything else as JSON.
func (r *Run) SetResult(value any) error {
	if !r.route.can.Records && !r.route.can.Inline {
		return r.route.needsStore("results")
	}
	result, err := codec.JSON{}.Marshal(value)
	if err != nil {
		return fmt.Errorf("cannot encode the result: %w", err)
	}
	if len(result) > maxResult {
		return fmt.Errorf("the result has %d bytes; the limit is %d, so store it elsewhere and save a reference", len(result), maxResult)
	}
	if encryption.IsSealed(result) {
		return errors.New("the result starts with the bytes that mark an encrypted one; save it as JSON or text")
	}
	r.run.SetResult(bytes.Clone(result))
	return nil
}

// AddChildren adds tasks to the running one's tree. They are queued if this
// attempt succeeds and dropped if not, so a retry does not double them. After an
// error none was added.
//
// With [After] they may wait for any children that this run adds, in this call or in another.
// A name that none has when the job ends, or a cycle or a repeated name across calls, buries the task.
func (r *Run) AddChildren(ctx context.Context, tasks ...Task) error {
	if !r.route.can.Tracking {
		return r.route.needsStore("children")
	}
	if r.run.IsCompleting() {
		return errors.New("children cannot be added after Complete, which takes those that the task has")
	}
	c := &composer{pusher: r.pusher, ctx: ctx, home: r.route, size: 1, inherited: inheritable(r.run.Metadata)}
	children, err := c.children(tasks, r.route.name, 2)
	if err == nil {
		err = dag.CheckPart(children)
	}
	if err == nil {
		err = r.sealChildren(ctx, children)
	}
	if err != nil {
		return err
	}
	if !r.run.AddChildren(children) {
		return fmt.Errorf("the tree has more than %d tasks; split it", adapters.MaxTreeSize)
	}
	return nil
}
