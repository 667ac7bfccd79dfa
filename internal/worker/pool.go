package worker

import (
	"context"
	"sync"

	"go.uber.org/zap"
)

// Pool is slmq.Pool, which says what its methods do.
type Pool interface {
	OpenPool(ctx context.Context, log *zap.Logger) (closePool func())
	Reserve(ctx context.Context) (reserved context.Context, release func(), err error)
}

// openPools opens the pools of the queue's jobs, all at once. They close when the loop has ended,
// and awaitClosed waits for that.
func (l *loop) openPools() (awaitClosed func()) {
	var opened, closed sync.WaitGroup
	for _, job := range l.Jobs {
		if job.Pool == nil {
			continue
		}
		opened.Add(1)
		closed.Go(func() {
			closePool := job.Pool.OpenPool(l.worker.stopping, l.worker.log)
			opened.Done()
			<-l.calls.Done()
			closePool()
		})
	}
	opened.Wait()
	return closed.Wait
}

// reserve waits for what a run needs from its job's pool, and returns the context to run it with.
// A worker that stops ends the wait, and the error is then errShutdown.
func (l *loop) reserve(run *Run, pool Pool) (ctx context.Context, release func(), err error) {
	waiting, cancel := context.WithCancel(run.ctx)
	detach := context.AfterFunc(l.worker.stopping, cancel)
	ctx, release, err = run.reserve(waiting, pool)
	if !detach() {
		err = errShutdown
	}
	return ctx, release, err
}

// reserve calls the pool. Its context and its function can be used even after an error.
func (r *Run) reserve(ctx context.Context, pool Pool) (reserved context.Context, release func(), err error) {
	err = r.guard(ctx, func(ctx context.Context) (err error) {
		reserved, release, err = pool.Reserve(ctx)
		return err
	})
	if err != nil {
		return ctx, func() {}, err
	}
	return reserved, release, nil
}
