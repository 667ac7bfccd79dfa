package worker

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// drainPoll is how often an idle queue is asked again while another is at work.
	drainPoll = 5 * time.Millisecond

	// These waits are counted in polls, so that a machine that stalls does not end them early. A store may take
	// the first to give a queue the room that another has made under a limit. A job that outlasts the second
	// may be waiting for a task in an open batch.
	sharedLimitPolls = int(1500 * time.Millisecond / drainPoll)
	slowJobPolls     = int(2 * time.Second / drainPoll)
)

// Drain returns the strategy with which a test runs a worker: it stops once no queue has a task that may
// start. Batches do not go by the clock then. They run when they are full, or when nothing else can.
// With alone set, every task is a batch of its own.
func Drain(alone bool) events.Strategy {
	return events.NewStrategy("drain", func(bus *events.Bus) {
		d := &drainer{began: map[string]int{}, idleAt: map[string]int{}, polls: map[string]int{}, limited: map[string]bool{}}
		bus.Bootstrap.On(func(_ context.Context, e *events.Bootstrap) { d.takeOver(e.Worker.(*Worker), alone) })
		bus.ProcessQueue.OnPriority(math.MinInt, d.fetching)
		bus.ProcessJob.On(d.running)
		bus.ProcessIdle.On(func(ctx context.Context, e *events.ProcessIdle) {
			if d.idle(ctx, e.Queue) {
				backoff.Sleep(ctx, drainPoll)
			}
		})
	})
}

// drainer measures time in settled tasks, since only a task can bring about another.
type drainer struct {
	worker *Worker

	mu      sync.Mutex
	began   map[string]int  // by queue, when its latest claim began
	idleAt  map[string]int  // and when its latest empty one did
	polls   map[string]int  // how many empty ones have begun at that same time
	limited map[string]bool // it has run a job of which only so many may run at once
}

func (d *drainer) takeOver(w *Worker, alone bool) {
	d.worker = w
	for _, l := range w.loops {
		l.draining, d.idleAt[l.Name] = true, -1
		if alone {
			l.batcher = nil
		}
	}
}

// progress returns how many tasks are settled, and whether all the others are in open batches.
func (d *drainer) progress() (settled int, quiet bool) {
	quiet = true
	for _, l := range d.worker.loops {
		var batched int
		if l.batcher != nil {
			batched = l.batcher.size()
		}
		held, own := l.leases.counts()
		settled, quiet = settled+own, quiet && held == batched
	}
	return settled, quiet
}

func (d *drainer) fetching(_ context.Context, e *events.ProcessQueue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.began[e.Queue], _ = d.progress()
}

func (d *drainer) running(_ context.Context, e *events.ProcessJob) {
	for _, l := range d.worker.loops {
		if l.Name != e.Queue || l.Limits == nil || l.Limits.Jobs[e.Job] == nil {
			continue
		}
		rule := l.Limits.Jobs[e.Job]
		limited := rule.Running > 0
		for _, own := range rule.Keys {
			limited = limited || own.Running > 0
		}
		d.mu.Lock()
		d.limited[e.Queue] = d.limited[e.Queue] || limited
		d.mu.Unlock()
	}
}

// idle acts on an empty claim, and tells whether the next had better wait.
func (d *drainer) idle(ctx context.Context, queue string) (wait bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.idleAt[queue] != d.began[queue] {
		d.idleAt[queue], d.polls[queue] = d.began[queue], 0
	}
	d.polls[queue]++
	settled, quiet := d.progress()
	if d.idleAt[queue] != settled {
		return false
	}
	loops := d.worker.loops
	allIdle := quiet && !slices.ContainsFunc(loops, func(l *loop) bool { return d.idleAt[l.Name] != settled })
	for _, l := range loops {
		due := allIdle || l.Name == queue && d.polls[queue] > slowJobPolls
		if due && l.batcher != nil && l.batcher.closeAll() {
			return false
		}
	}
	if allIdle && !d.awaitsRoom(ctx) {
		d.worker.Stop("nothing is left to take")
	}
	return true
}

// awaitsRoom tells whether a queue's tasks may have been held back by those of another, which have ended since.
func (d *drainer) awaitsRoom(ctx context.Context) bool {
	return slices.ContainsFunc(d.worker.loops, func(l *loop) bool {
		shares := slices.ContainsFunc(d.worker.loops, func(other *loop) bool { return other != l && d.limited[other.Name] })
		if !shares || d.polls[l.Name] > sharedLimitPolls {
			return false
		}
		backlog, err := l.backlog(ctx)
		return err != nil || backlog.Waiting > 0
	})
}
