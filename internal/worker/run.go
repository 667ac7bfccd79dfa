package worker

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
)

// Run is one delivery of a task, from its claim until its outcome is confirmed.
// Its exported methods are what a job may do to it.
type Run struct {
	*adapters.Delivery
	Queue string

	// ListInline, on a task that runs inline, answers the queries about its tree.
	ListInline func(adapters.Query) []adapters.Task

	ctx     context.Context
	cancel  context.CancelCauseFunc
	log     *zap.Logger
	claimed time.Time
	lease

	// These are set before the job starts.
	payload   []byte              // fetched and decrypted
	resultKey *encryption.DataKey // nil if the result stays in the clear

	// Whoever takes the job, its own goroutine or a timer, reports the outcome.
	job     atomic.Pointer[Job]
	started time.Time

	executing atomic.Bool // the job has been let start, and has no outcome yet

	completing atomic.Bool // the job has begun to complete the task in a transaction
	lateResult atomic.Bool // it has set a result since it last did

	progress atomic.Uint64
	mu       sync.Mutex
	result   []byte
	children []adapters.Node
}

func newRun(ctx context.Context, d *adapters.Delivery, queue string, log *zap.Logger) *Run {
	run := &Run{Delivery: d, Queue: queue, log: log}
	run.ctx, run.cancel = context.WithCancelCause(ctx)
	return run
}

// Attempt counts from 1.
func (r *Run) Attempt() int { return r.Tally.Attempts + 1 }

// Logger returns the worker's logger with fields that name the task.
func (r *Run) Logger() *zap.Logger {
	return r.log.With(zap.String("job", r.Job), zap.String("id", r.ID), zap.Int("attempt", r.Attempt()))
}

// SetProgress costs one atomic write; the next renewal carries the value.
func (r *Run) SetProgress(fraction float64) {
	if !math.IsNaN(fraction) {
		r.progress.Store(math.Float64bits(min(max(fraction, 0), 1)))
	}
}

// Progress returns what was last set.
func (r *Run) Progress() float64 { return math.Float64frombits(r.progress.Load()) }

// SetResult keeps a result, to be saved if the job succeeds.
func (r *Run) SetResult(result []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result = result
	r.lateResult.Store(true)
}

func (r *Run) plainResult() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.result
}

// AddChildren keeps children, to be committed if the job succeeds. It adds none
// and returns false if there would be more than a tree may hold.
func (r *Run) AddChildren(children []adapters.Node) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.children)+len(children) >= adapters.MaxTreeSize {
		return false
	}
	r.children = append(r.children, children...)
	return true
}

func (r *Run) settle(verb adapters.Verb) adapters.Settle {
	return adapters.Settle{Delivery: r.Delivery, Verb: verb, Tally: r.Tally}
}

func (r *Run) done() adapters.Settle {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.settle(adapters.Done)
	s.Tally.Attempts++
	s.Result, s.Children = r.result, r.children
	if r.resultKey != nil && len(s.Result) > 0 {
		s.Result = r.resultKey.Seal(s.Result)
	}
	return s
}

// handBack returns the task without using an attempt.
func (r *Run) handBack(delay time.Duration) adapters.Settle {
	s := r.settle(adapters.Release)
	s.Delay = max(delay, 0)
	if r.Tally.Retrying > 0 {
		r.countTime(&s)
	}
	return s
}
