package slmq

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/nowait"
)

// Queue is a handle on a named queue. An unknown name shows at the first use.
type Queue struct {
	pusher *Pusher
	name   string
}

// Name returns the queue's name.
func (q Queue) Name() string { return q.name }

// Push sends one task and returns its id. Once it has returned nil, the task runs
// at least once or stays visibly buried.
func (q Queue) Push(ctx context.Context, job string, payload any, options ...Option) (string, error) {
	return q.PushTask(ctx, NewTask(job, payload, options...))
}

// PushTask is [Queue.Push] for a task that is already made.
func (q Queue) PushTask(ctx context.Context, task Task) (string, error) {
	r, m, err := (&composer{pusher: q.pusher, ctx: ctx}).root(task, q.name)
	if err != nil {
		return "", err
	}
	messages := []adapters.Message{m}
	return q.pusher.pushed(ctx, r, &messages[0], batch.First(q.pusher.send(ctx, r, messages)))
}

// PushTasks sends tasks in as few writes as it can, and returns their ids in the
// same order, which each queue gets its tasks in too. If some fail, the error is a [*BatchError] and their ids are empty;
// the others are pushed all the same.
func (q Queue) PushTasks(ctx context.Context, tasks ...Task) ([]string, error) {
	b := &bulkPush{pusher: q.pusher, ctx: ctx, ids: make([]string, len(tasks))}
	for entry, task := range tasks {
		if r, m, err := (&composer{pusher: q.pusher, ctx: ctx}).root(task, q.name); err != nil {
			b.record(entry, "", err)
		} else {
			b.add(entry, r, m)
		}
	}
	if b.finish(); b.errs != nil {
		return b.ids, &BatchError{Errors: b.errs}
	}
	return b.ids, nil
}

// Check returns the error that pushing the task would, as far as that can be
// told without asking the broker. It sends nothing and emits no event.
func (q Queue) Check(task Task) error {
	_, _, err := (&composer{pusher: q.pusher}).root(task, q.name)
	return err
}

func (p *Pusher) send(ctx context.Context, r *route, messages []adapters.Message) []error {
	if p.tx != nil {
		return p.sendSealed(ctx, r, messages, func(sealed []adapters.Message) []error { return r.sendInTx(ctx, p.tx, sealed) })
	}
	if r.can.Inline {
		return r.Driver.Send(ctx, messages) // jobs run in the caller's time, and may push in turn
	}
	errs := p.sendSealed(ctx, r, messages, func(sealed []adapters.Message) []error { return r.sendShared(ctx, sealed) })
	if r.Offline == nil || ctx.Value(runKey{}) != nil {
		return errs
	}
	var left []error
	for i, err := range errs {
		if errors.Is(err, adapters.ErrNotSent) {
			if offline := batch.First(r.Offline.Send(ctx, messages[i:i+1])); errors.Is(offline, errors.ErrUnsupported) {
				err = fmt.Errorf("%w; and the fallback: %w", err, offline)
			} else {
				err = offline
			}
		}
		left = batch.Set(left, len(errs), i, err)
	}
	return left
}

// sendShared writes messages along with those of other pushes. If the context
// ends meanwhile, the write may still succeed, which is what ErrUnreachable means.
func (r *route) sendShared(ctx context.Context, messages []adapters.Message) []error {
	if err := ctx.Err(); err != nil {
		return batch.Fail(len(messages), err)
	}
	writer := r.writer
	if slices.ContainsFunc(messages, func(m adapters.Message) bool { return m.Plan != nil || m.Group != "" }) {
		writer = r.planWriter
	}
	errs := r.resendAlone(ctx, messages, writer.Do(ctx, messages))
	if errs == nil || ctx.Err() == nil {
		return errs
	}
	unanswered := fmt.Errorf("%w: %w", ErrUnreachable, ctx.Err())
	for i, err := range errs {
		if errors.Is(err, ctx.Err()) && !errors.Is(err, ErrUnreachable) {
			errs[i] = unanswered
		}
	}
	return errs
}

// resendAlone writes those messages again that would have made a shared write wait.
func (r *route) resendAlone(ctx context.Context, messages []adapters.Message, errs []error) []error {
	var waiting []int
	for i, err := range errs {
		if errors.Is(err, nowait.ErrWouldWait) {
			waiting = append(waiting, i)
		}
	}
	if len(waiting) == 0 {
		return errs
	}
	again := r.write(ctx, batch.Pick(messages, waiting))
	for n, i := range waiting {
		errs[i] = batch.At(again, n)
	}
	return batch.Part(errs, 0, len(errs))
}

// pushed turns a broker's answer into the caller's, and emits it.
func (p *Pusher) pushed(ctx context.Context, r *route, m *adapters.Message, err error) (string, error) {
	if replaced, ok := errors.AsType[*adapters.ReplacedError](err); ok {
		m = new(*m) // a shared write may still read the original
		m.ID, err = replaced.ID, nil
	}
	id := m.ID
	if err != nil {
		id = ""
		if duplicate, ok := errors.AsType[*adapters.DuplicateError](err); ok {
			id = duplicate.ID
		}
		err = pushError(m.Job, r.name, err)
	}
	if r.bus.Pushed.Heard() {
		r.bus.Pushed.Emit(ctx, &events.Pushed{Task: r.describe(m), Err: err}, p.onPanic)
	}
	return id, err
}

func (r *route) describe(m *adapters.Message) events.Task {
	return events.Task{
		ID: m.ID, Job: m.Job, Queue: r.name, Key: m.Key, MaxAttempts: m.MaxAttempts, Metadata: m.Metadata, Payload: m.Payload,
	}
}

func pushError(job, queue string, err error) error {
	return fmt.Errorf("push %.200q to %.200q: %w", job, queue, err)
}
