package worker

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
)

const (
	// A task that has lost this many leases is buried: it may be what kills its workers.
	lostToBury = 5

	// A task that no worker can run is buried after this long.
	unknownToBury = 24 * time.Hour
)

// triage returns the job that a task gets, or else how it goes back unrun.
func (l *loop) triage(run *Run) (*Job, adapters.Settle) {
	if run.ctx.Err() != nil || l.worker.stopping.reached() {
		return nil, run.handBack(0)
	}
	if run.Err != nil {
		return burialJob(fmt.Errorf("unreadable message: %w", run.Err)), adapters.Settle{}
	}
	job := l.Jobs.find(run.Job)
	switch {
	case job == nil && l.SharedWith != "":
		l.yield.Store(true)
		l.unknown.warn(run, "this worker has no such job; leaving the task to "+l.SharedWith)
		return nil, run.settle(adapters.Leave)
	case job == nil:
		return l.leaveToAnother(run, "this worker has no such job")
	case l.lacks(run) != "":
		return l.leaveToAnother(run, l.lacks(run))
	case run.Tally.Lost >= lostToBury:
		return burialJob(fmt.Errorf("lost its lease %d times: the job may be crashing or freezing its worker", run.Tally.Lost)), adapters.Settle{}
	}
	return job, adapters.Settle{}
}

// lacks says what the queue's configuration lacks to run a task, if anything.
func (l *loop) lacks(run *Run) string {
	switch {
	case run.Tracked && !l.can.Tracking:
		return `the task is kept in a store, and this worker's queue has no "store"`
	case run.Blob != "" && run.Load == nil:
		return `the payload is offloaded, and this worker's queue has no "offload"`
	case run.Sealed && l.Keyring == nil:
		return `the payload is encrypted, and this worker's queue has no "encrypt"`
	}
	return ""
}

// leaveToAnother puts a task back for a newer or better configured worker.
func (l *loop) leaveToAnother(run *Run, why string) (*Job, adapters.Settle) {
	if run.Tally.Unknown >= unknownToBury {
		return burialJob(errors.New("no worker could run the task for a day: " + why)), adapters.Settle{}
	}
	l.unknown.warn(run, why+"; putting the task back for another")
	s := run.handBack(min(time.Second+run.Tally.Unknown/4, 5*time.Minute))
	s.Tally.Unknown += s.Delay
	s.Postponed = true
	return nil, s
}

// burialJob returns a job that buries its task, so that listeners hear of it.
func burialJob(reason error) *Job {
	return &Job{Attempts: 1, burial: &events.BuryError{Err: reason}}
}

// warnings logs a line a minute for each job name, and for a bounded number of names.
type warnings struct {
	mu    sync.Mutex
	since time.Time
	seen  map[string]bool
}

func (w *warnings) warn(run *Run, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.since) > time.Minute {
		w.since, w.seen = time.Now(), map[string]bool{}
	}
	if !w.seen[run.Job] && len(w.seen) < 100 {
		w.seen[run.Job] = true
		run.Logger().Warn(text)
	}
}
