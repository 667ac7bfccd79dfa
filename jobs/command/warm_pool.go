package command

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/jobs/internal/protocol"
)

const (
	// holdTime is how long a task waits for a process while starts fail. If it went back at once, a worker
	// with a broken program would race through the queue, and put every task off for the other workers too.
	holdTime = time.Second

	// maxHandBackDelay is the longest that such a task is put off.
	maxHandBackDelay = 5 * time.Second
)

var startBackoff = backoff.Curve{First: 250 * time.Millisecond, Max: 30 * time.Second, Factor: 2}

// pool keeps a process for each task that wants one at the same time, and one at least. So the worker's
// concurrency bounds its size. Each process has a goroutine, which starts it, lends it out and stops it.
type pool struct {
	config  WarmConfig
	program program
	log     *zap.Logger

	open      context.Context
	cancel    context.CancelFunc
	keepers   sync.WaitGroup
	idle      chan *process // unbuffered: a free process's goroutine waits to send
	tried     chan struct{} // closed when the first start has succeeded or failed
	noteTried func()

	mu       sync.Mutex
	size     int // processes, from their start until they have exited
	demand   int // tasks that have or await one
	failures int // starts that have failed since a new process last answered a task
	failure  error
	retryAt  time.Time // no process starts before
}

func openPool(config WarmConfig, program program, log *zap.Logger) *pool {
	p := &pool{config: config, program: program, idle: make(chan *process), tried: make(chan struct{})}
	p.log = log.With(zap.String("program", config.Command[0]))
	p.noteTried = sync.OnceFunc(func() { close(p.tried) })
	p.open, p.cancel = context.WithCancel(context.Background())
	p.adjust(0, 0)
	return p
}

// close stops the processes, and waits for them.
func (p *pool) close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.keepers.Wait()
}

// adjust changes the counts, and starts the processes that are then missing.
func (p *pool) adjust(size, demand int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size += size
	p.demand += demand
	for p.size < max(p.demand, 1) && p.open.Err() == nil && !time.Now().Before(p.retryAt) {
		p.size++
		p.keepers.Go(p.keep)
	}
}

// get waits for the first process that is free, be it a new one or not.
func (p *pool) get(ctx context.Context) (*process, error) {
	began := time.Now()
	p.adjust(0, +1)
	for {
		var err error
		select {
		case proc := <-p.idle:
			return proc, nil
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-time.After(holdTime):
			err = p.failureSince(began)
		}
		if err != nil {
			p.adjust(0, -1)
			return nil, err
		}
	}
}

// failureSince returns the error that hands a task back, if a start has failed or been put off since that time.
func (p *pool) failureSince(began time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.retryAt.After(began) {
		return nil
	}
	return &events.ReleaseError{Delay: min(max(time.Until(p.retryAt), 0), maxHandBackDelay), Err: p.failure}
}

// keep is the life of one process.
func (p *pool) keep() {
	defer p.adjust(-1, 0)
	defer p.noteTried()
	proc, err := startProcess(p.open, p.config, p.program, p.log)
	if err != nil {
		p.startFailed(err)
		return
	}
	defer proc.stop()
	p.noteTried()

	returned := make(chan struct{}, 1)
	proc.giveBack = func() {
		p.adjust(0, -1)
		returned <- struct{}{}
	}
	for {
		select {
		case p.idle <- proc:
			<-returned
			if proc.lost != nil {
				p.lostIdle(proc, proc.lost)
			}
			if !p.reusable(proc) {
				return
			}
		case line := <-proc.lines:
			if line.err == nil && line.Kind == protocol.Progress {
				continue // a thread of the last task may be late
			}
			p.lostIdle(proc, proc.fail(line, "while it had no task"))
			return
		case <-p.open.Done():
			return
		}
	}
}

// lostIdle takes the loss of a process that has done no work for a failed start. Otherwise a program that
// exits as soon as it is ready would be restarted without a pause.
func (p *pool) lostIdle(proc *process, err error) {
	if proc.runs == 0 {
		p.startFailed(err)
	} else {
		proc.log.Info("replacing a warm process", zap.Error(err))
	}
}

func (p *pool) startFailed(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open.Err() != nil || time.Now().Before(p.retryAt) { // starts that fail together count once
		return
	}
	p.failures++
	delay := startBackoff.Delay(p.failures)
	p.failure, p.retryAt = fmt.Errorf("a warm process failed to start: %w", err), time.Now().Add(delay)
	p.log.Warn("a warm process failed to start", zap.Duration("retry_in", delay.Round(time.Millisecond)), zap.Error(err))
	time.AfterFunc(delay, func() { p.adjust(0, 0) })
}

// reusable tells whether a process that has come back may take another task.
func (p *pool) reusable(proc *process) bool {
	if proc.broken {
		return false
	}
	if proc.runs == 1 {
		p.mu.Lock()
		p.failures = 0
		p.mu.Unlock()
	}
	reason := p.reasonToRecycle(proc)
	if reason != "" {
		proc.log.Info("recycling a warm process", zap.String("reason", reason))
	}
	return reason == ""
}

func (p *pool) reasonToRecycle(proc *process) string {
	if limit := p.config.RecycleRuns; limit > 0 && proc.runs >= limit {
		return fmt.Sprintf("it has reached %d runs", limit)
	}
	if limit := uint64(p.config.RecycleMemory); limit > 0 {
		if used := residentMemory(proc.pid); used > limit {
			return fmt.Sprintf("its memory of %s is over %s", humanize.IBytes(used), humanize.IBytes(limit))
		}
	}
	return ""
}
