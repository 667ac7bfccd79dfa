package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
)

// callTimeout bounds every call to a broker, on top of any wait that it asks for.
const callTimeout = 10 * time.Second

// loop works one queue.
type loop struct {
	Queue
	worker *Worker
	can    adapters.Capabilities
	bus    *events.Bus
	log    *zap.Logger

	leases  *leaseTable
	work    chan work // claimed and not yet started
	batcher *batcher  // nil if no job takes batches
	outage  *outage

	checked stage // the broker has been checked, or has failed to answer
	calls   stage // ends the calls to the broker

	idle    atomic.Bool // the last fetch found nothing
	drained atomic.Bool // and so the queue has nothing to take
	yield   atomic.Bool // a task was left for another framework
	unknown warnings

	draining bool // see [Drain]

	poolOpened map[*Job]chan struct{} // each is closed once that job's pool is open
}

// work is what takes one slot: a task or a batch.
type work struct {
	run   *Run
	batch *taskBatch
}

func newLoop(w *Worker, queue Queue, bus *events.Bus) *loop {
	log := w.log.With(zap.String("queue", queue.Name))
	capacity := queue.Concurrency + queue.Prefetch
	largestBatch, inOpenBatches := batchCapacity(queue.Jobs)
	maxHeld := 2*capacity*max(largestBatch, 1) + inOpenBatches
	l := &loop{
		Queue:   queue,
		worker:  w,
		can:     queue.Driver.Capabilities(),
		bus:     bus,
		log:     log,
		leases:  newLeaseTable(capacity, maxHeld, requestSizeFor(capacity, queue.Driver.Capabilities())),
		work:    make(chan work, capacity),
		outage:  &outage{log: log},
		checked: newStage(w.stopping),
		calls:   newStage(w.over),
	}
	if largestBatch > 0 {
		// Every job's batch may close while the slots are full and a claim is on its way.
		l.batcher, l.work = &batcher{loop: l}, make(chan work, 2*capacity+len(queue.Jobs))
	}
	return l
}

func (l *loop) run() {
	if !l.check() {
		return
	}
	awaitPoolsClosed := l.openPools()
	defer awaitPoolsClosed()
	for range l.Concurrency {
		go l.execute()
	}
	go l.giveUp()
	var background sync.WaitGroup
	background.Go(l.settle)
	background.Go(l.heartbeat)

	l.fetch()

	l.leases.setFetcherBlocked(true)
	if l.batcher != nil {
		l.batcher.closeAll()
	}
	close(l.work)
	l.execute() // with the worker stopping, it hands back all that is left
	l.leases.await(l.calls, func() bool { return len(l.leases.held) == 0 })
	l.calls.reach()
	background.Wait()
	if n := l.leases.size(); n > 0 {
		l.log.Warn("stopped before the broker heard of some tasks; they return when their leases run out", zap.Int("tasks", n))
	}
}

// check waits until the broker is fit to be worked, and tells whether it is.
func (l *loop) check() bool {
	for !l.worker.stopping.reached() {
		ctx, cancel := context.WithTimeout(l.worker.stopping, callTimeout)
		report, err := l.Driver.Check(ctx)
		cancel()
		if err == nil && (l.Limits != nil || l.Fair) {
			err = report.NoLimits
		}
		switch {
		case l.worker.stopping.reached():
		case err == nil:
			l.outage.note(nil)
			l.log.Info("working", zap.String("broker", report.Location), zap.Int("concurrency", l.Concurrency))
			for _, warning := range report.Warnings {
				l.log.Warn(warning)
			}
			l.checked.reach()
			return true
		case errors.Is(err, adapters.ErrUnreachable), errors.Is(err, context.DeadlineExceeded):
			l.outage.note(err)
			l.checked.reach()
			l.outage.backOff(l.worker.stopping)
			l.announce(0, err)
		default:
			l.worker.fail(queueError(l.Name, err))
		}
	}
	return false
}

func (l *loop) backlog(ctx context.Context) (events.Backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var incoming int64
	for _, count := range l.Incoming { // first, so that a task which arrives meanwhile is seen in one place or the other
		n, err := count(ctx)
		if err != nil {
			return events.Backlog{}, queueError(l.Name, err)
		}
		incoming += n
	}
	stats, err := adapters.Inspect(l.Driver).Stats(ctx)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return events.Backlog{}, queueError(l.Name, err)
	}
	all := stats.Counts
	backlog := events.Backlog{Pending: all[adapters.Pending], Waiting: all[adapters.Waiting], Running: all[adapters.Running], Failed: all[adapters.Failed]}
	if len(l.Profiles) > 0 {
		backlog.Waiting, backlog.Running = 0, 0
		for _, profile := range l.Profiles {
			backlog.Waiting += stats.Profiles[profile][adapters.Waiting]
			backlog.Running += stats.Profiles[profile][adapters.Running]
		}
	}
	backlog.Waiting += incoming
	if stats.Paused {
		backlog.Pending, backlog.Waiting = backlog.Pending+backlog.Waiting, 0
	}
	// A broker's counts may be missing, or lag behind what this worker knows.
	if !l.drained.Load() {
		backlog.Waiting = max(backlog.Waiting, 1)
	}
	backlog.Running = max(backlog.Running, int64(l.leases.size()))
	return backlog, nil
}
