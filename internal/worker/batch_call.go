package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// batchFailed marks an error that is not a task's own.
const batchFailed = "the whole batch failed"

// batchCall is one call of a batch job.
//
// Listeners wrap the execution of each task, and every wrapper must be open while the job runs. So they nest:
// inside the first task's is the second task's, and inside the last is the job.
type batchCall struct {
	job    *Job
	tasks  []*batchTask
	ctx    context.Context
	joined []Entry // those that the wrappers have let through
	err    error   // the job's
}

// batchTask is one task's part in a call.
type batchTask struct {
	*Run
	loaded  bool
	loadErr error // why there is no payload
	entry   Entry
	readErr error // why the payload gave no entry

	execute func(context.Context) error // as the listeners have wrapped it
	callCtx context.Context             // ends with the task's part
	leave   context.CancelFunc
	jobErr  atomic.Pointer[error] // nil until execute has returned

	nesting sync.Mutex
	nested  bool // the call has gone on to the next task
}

// runBatch runs a batch in the caller's slot. That takes several calls if offloaded payloads are too large for one.
func (l *loop) runBatch(b *taskBatch) {
	defer l.leases.freeSlot()
	rest := make([]*batchTask, len(b.runs))
	for i, run := range b.runs {
		rest[i] = &batchTask{Run: run}
	}
	for len(rest) > 0 {
		var tasks []*batchTask
		tasks, rest = l.readBatch(b.job, rest)
		call := &batchCall{job: b.job}
		for _, task := range tasks {
			position, payload := len(call.tasks), task.payload
			join := func(ctx context.Context) error { return call.join(ctx, position, payload) }
			task.execute = l.wrap(task.Run, b.job, true, task.loadErr, join)
			if task.execute != nil {
				call.tasks = append(call.tasks, task)
			}
		}
		if len(call.tasks) > 0 {
			l.superviseCall(call, b.timeout)
		}
	}
}

// readBatch reads the payloads for one call, and hands back the tasks that may no longer start.
func (l *loop) readBatch(job *Job, tasks []*batchTask) (read, rest []*batchTask) {
	var bytes int
	for i, task := range tasks {
		if task.ctx.Err() != nil || l.worker.stopping.reached() {
			l.leases.end(task.Run, task.handBack(0))
			continue
		}
		if !task.loaded {
			task.loaded, task.loadErr = true, l.load(task.Run)
		}
		if bytes += len(task.payload); bytes > maxBatchBytes && len(read) > 0 {
			return read, tasks[i:]
		}
		task.decode(job)
		read, tasks[i] = append(read, task), nil // a later call must not keep this one's payloads in memory
	}
	return read, nil
}

func (t *batchTask) decode(job *Job) {
	if t.loadErr == nil {
		t.readErr = t.guard(t.ctx, func(context.Context) (err error) {
			t.entry, err = job.Batch.Read(t.Run, t.payload)
			return err
		})
	}
}

// superviseCall makes the call, and reports on each task once the job has returned or is stuck.
func (l *loop) superviseCall(c *batchCall, timeout time.Duration) {
	started := time.Now()
	limit := func(ctx context.Context) (context.Context, context.CancelFunc) {
		if timeout == 0 {
			return context.WithCancel(ctx)
		}
		return context.WithDeadlineCause(ctx, started.Add(timeout), timeoutError(timeout))
	}
	for _, task := range c.tasks {
		task.started = started
		task.callCtx, task.leave = limit(task.ctx)
	}
	base, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	ctx, release := limit(base)
	defer release()
	c.ctx = ctx

	done := make(chan struct{})
	go func() {
		defer close(done)
		c.enter(0)
	}()
	reason := errGoexit
	if !l.awaitCall(c, done, cancel) {
		reason = errStuck
		if cause := context.Cause(ctx); cause != nil {
			reason = fmt.Errorf("%w; %w", cause, errStuck)
		}
		c.tasks[0].Logger().Error("going on without the job", zap.Error(reason), zap.Int("batch", len(c.tasks)))
	}
	reason = wholeBatchError(reason, len(c.tasks))
	for _, task := range c.tasks {
		l.report(task.Run, c.job, *cmp.Or(task.jobErr.Load(), &reason))
	}
}

// awaitCall cancels the job once none of its tasks needs it, and tells whether it has returned.
func (l *loop) awaitCall(c *batchCall, done <-chan struct{}, cancel context.CancelCauseFunc) bool {
	var cause error
	var timedOut bool
	for _, task := range c.tasks {
		select {
		case <-done:
			return true
		case <-task.callCtx.Done():
		}
		cause = cmp.Or(cause, context.Cause(task.ctx))
		timedOut = timedOut || errors.Is(task.callCtx.Err(), context.DeadlineExceeded)
	}
	if cause != nil && !timedOut { // the job's context has the same deadline
		cancel(cause)
	}
	select {
	case <-done:
		return true
	case <-time.After(StuckTimeout):
	case <-l.worker.abandoning.Done():
	}
	return false
}

// enter executes the tasks from a position on, and then the job.
func (c *batchCall) enter(position int) {
	if position == len(c.tasks) {
		c.invoke()
		return
	}
	task := c.tasks[position]
	task.jobErr.Store(new(task.guard(task.callCtx, task.execute)))
	task.leave()

	task.nesting.Lock()
	nested := task.nested
	task.nested = true
	task.nesting.Unlock()
	if !nested { // the task stays out of the call
		c.enter(position + 1)
	}
}

// join is what a task's wrappers call to run its job.
func (c *batchCall) join(ctx context.Context, position int, payload []byte) error {
	task := c.tasks[position]
	task.nesting.Lock()
	defer task.nesting.Unlock()
	switch {
	case task.readErr != nil:
		return task.readErr
	case task.nested: // a wrapper runs the job again
		return task.call(ctx, c.job, payload)
	}
	task.nested = true
	task.entry.Begin(ctx)
	c.joined = append(c.joined, task.entry)
	c.enter(position + 1)
	return task.guard(c.ctx, func(context.Context) error { return cmp.Or(task.entry.Err(), c.err) })
}

// invoke gives the job a goroutine of its own, so that the stack of a panic is not that of every task's wrappers.
func (c *batchCall) invoke() {
	if len(c.joined) == 0 {
		return
	}
	err := errGoexit
	var job sync.WaitGroup
	job.Go(func() {
		err = c.tasks[0].guard(c.ctx, func(ctx context.Context) error { return c.job.Batch.Execute(ctx, c.joined) })
	})
	job.Wait()
	c.err = wholeBatchError(err, len(c.joined))
}

func wholeBatchError(err error, tasks int) error {
	if err == nil || tasks == 1 {
		return err
	}
	return fmt.Errorf("%s: %w", batchFailed, err)
}

// isWholeBatchError goes by the text, which is all that a broker keeps of an error.
func isWholeBatchError(text string) bool { return strings.Contains(text, batchFailed) }
