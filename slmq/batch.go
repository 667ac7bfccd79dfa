package slmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/worker"
)

// The defaults and bounds of a batch.
const (
	defaultBatchSize = 100
	defaultBatchWait = time.Second

	maxBatchSize = 1000
	maxBatchWait = time.Hour
)

// BatchJob is a job that takes many tasks in one call, and one slot. One value serves all batches,
// several at a time.
type BatchJob[P any] interface {
	// ExecuteBatch gets at least one entry. What it returns is the outcome of each entry on which
	// it has not called [Entry.Fail]. Its context ends on a timeout or a shutdown, or once all of
	// the tasks are cancelled or have lost their leases.
	ExecuteBatch(ctx context.Context, entries []*Entry[P]) error
}

// BatchJobFunc is a function as a [BatchJob].
type BatchJobFunc[P any] func(ctx context.Context, entries []*Entry[P]) error

// ExecuteBatch calls the function.
func (f BatchJobFunc[P]) ExecuteBatch(ctx context.Context, entries []*Entry[P]) error {
	return f(ctx, entries)
}

// Entry is one task of a batch. It is safe for concurrent use, until the job returns.
type Entry[P any] struct {
	*Run
	Payload P

	ctx context.Context
	err atomic.Pointer[error]
}

// Fail gives this task its own error, which counts as if a plain job had returned it: it may come from
// [Bury], [RetryAfter] or [Release]. A nil error changes nothing.
func (e *Entry[P]) Fail(err error) {
	if err != nil {
		e.err.Store(&err)
	}
}

// Context returns the context that a plain job would get for this task. It has the task's trace, gives
// its run to [Current], and also ends if this task alone is cancelled or loses its lease.
func (e *Entry[P]) Context() context.Context { return e.ctx }

// BatchSize sets how many tasks a [BatchJob] takes in one call at most: up to 1,000, and 100 by
// default. It belongs on the job's definition.
func BatchSize(n int) Option {
	return option(func(s *settings) {
		if n < 1 || n > maxBatchSize {
			s.check(fmt.Errorf("the batch size is %d; it must be from 1 to %d", n, maxBatchSize))
		}
		s.batchSize = n
	})
}

// BatchWait sets how long the first task of a batch waits for more: up to an hour, and a second by
// default. With zero, a batch has only the tasks that are there already. It belongs on the job's definition.
func BatchWait(d time.Duration) Option {
	return option(func(s *settings) {
		if d < 0 || d > maxBatchWait {
			s.check(fmt.Errorf("the batch wait is %v; it must be from 0s to an hour", d))
		}
		s.batchWait = &d
	})
}

func (s *settings) hasBatch() bool { return s.batchSize != 0 || s.batchWait != nil }

var errNoBatchJob = errors.New("it has a batch size or wait, but is no batch job; " +
	"register it with slmq.HandleBatch, jobmanager.RegisterBatch or slmqfx.BatchJob, or remove the setting")

// HandleBatch pairs a batch job with its definition.
func HandleBatch[P any](definition Definition[P], job BatchJob[P]) Handler {
	batch := &batchHandler{
		read: func(run *Run, data []byte, c adapters.Codec) (worker.Entry, error) {
			payload, err := decode[P](data, c)
			if err != nil {
				return nil, run.buryUnreadable(err)
			}
			return workerEntry[P]{&Entry[P]{Run: run, Payload: payload}}, nil
		},
		execute: func(ctx context.Context, read []worker.Entry) error {
			entries := make([]*Entry[P], len(read))
			for i, entry := range read {
				entries[i] = entry.(workerEntry[P]).entry
			}
			// The context is a job's, but no one task's.
			return job.ExecuteBatch(context.WithValue(ctx, runKey{}, (*Run)(nil)), entries)
		},
	}
	return Handler{declaration: definition.declaration, execute: batch.executeAlone, batch: batch}
}

// batchHandler is a batch job of any payload type.
type batchHandler struct {
	read    func(run *Run, data []byte, c adapters.Codec) (worker.Entry, error)
	execute func(ctx context.Context, entries []worker.Entry) error
}

// executeAlone runs one task as a plain job would.
func (h *batchHandler) executeAlone(ctx context.Context, data []byte, c adapters.Codec) error {
	entry, err := h.read(Current(ctx), data, c)
	if err != nil {
		return err
	}
	entry.Begin(ctx)
	err = h.execute(ctx, []worker.Entry{entry})
	return cmp.Or(entry.Err(), err)
}

// workerEntry keeps the worker's methods off an [Entry].
type workerEntry[P any] struct{ entry *Entry[P] }

func (w workerEntry[P]) Begin(ctx context.Context) {
	w.entry.ctx = context.WithValue(ctx, runKey{}, w.entry.Run)
}

func (w workerEntry[P]) Err() error {
	if err := w.entry.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (p *Pusher) bindBatch(r *route, job *worker.Job, handler *batchHandler, s *settings) *worker.Batch {
	batch := &worker.Batch{
		Size:    cmp.Or(s.batchSize, defaultBatchSize),
		Wait:    *cmp.Or(s.batchWait, new(defaultBatchWait)),
		Execute: handler.execute,
		Read: func(run *worker.Run, payload []byte) (worker.Entry, error) {
			return handler.read(&Run{run: run, job: job, pusher: p, route: r}, payload, r.codec)
		},
	}
	if r.ratesJob(s) {
		batch.Wait = 0
	}
	return batch
}

// ratesJob tells whether a rate applies to a job with these settings. Its batches cannot wait then: a rate
// counts a start when the task is claimed, so tasks from different periods would start together.
func (r *route) ratesJob(s *settings) bool {
	return s.limit.hasRate() || resolve(r.Options).limit.hasRate()
}
