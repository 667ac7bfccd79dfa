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

// openPools opens the pools of the queue's jobs, all at once. It waits for that only if every job has
// one, so that no other is held up. They close when the loop has ended, and awaitClosed waits for that.
func (l *loop) openPools() (awaitClosed func()) {
	var closed sync.WaitGroup
	hasOthers := false
	l.poolOpened = map[*Job]chan struct{}{}
	for _, job := range l.Jobs {
		hasOthers = hasOthers || job.Pool == nil
		if job.Pool == nil || l.poolOpened[job] != nil {
			continue
		}
		opened := make(chan struct{})
		l.poolOpened[job] = opened
		closed.Go(func() {
			closePool := job.Pool.OpenPool(l.worker.stopping, l.worker.log)
			close(opened)
			<-l.calls.Done()
			closePool()
		})
	}
	if !hasOthers {
		for _, opened := range l.poolOpened {
			<-opened
		}
	}
	return closed.Wait
}

// reserve waits for what a run needs from its job's pool, and returns the context to run it with.
// A worker that stops ends the wait, and the error is then errShutdown.
func (l *loop) reserve(run *Run, job *Job) (ctx context.Context, release func(), err error) {
	waiting, cancel := context.WithCancel(run.ctx)
	detach := context.AfterFunc(l.worker.stopping, cancel)
	select {
	case <-l.poolOpened[job]:
		ctx, release, err = run.reserve(waiting, job.Pool)
	case <-waiting.Done():
		ctx, release, err = waiting, func() {}, waiting.Err()
	}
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
