package presence

import (
	"strings"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/store/txn"
)

// tally is one worker's work on one queue.
type tally struct {
	mu    sync.Mutex
	ended Jobs // since the last report

	// The rest belongs to the reporter.
	queue  string
	slots  slots
	worker Worker // as last written

	// sending stays the same until the store has confirmed it, so that the worker's record tells whether it has arrived.
	sending Jobs
}

// slots is the worker itself. It counts its running tasks when it is asked, so that none pays for being counted.
type slots interface {
	Running(queue string) int
}

func newTally(queue string, worker Worker) *tally {
	return &tally{ended: Jobs{}, queue: queue, worker: worker}
}

// end also comes for a task that could not run. That one has failed, and has no times.
func (t *tally) end(e *events.JobProcessed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	succeeded := e.Status == events.JobStatusSuccess
	if e.Released && !succeeded {
		return
	}
	job := t.job(e.Job)
	if succeeded {
		job.Succeeded++
	} else {
		job.Failed++
	}
	if e.Unrun {
		return
	}
	job.RunTime.add(e.Duration)
	if e.Waited > 0 {
		job.WaitTime.add(e.Waited)
	}
}

func (t *tally) job(name string) *Job {
	if job := t.ended[name]; job != nil {
		return job
	}
	if len(t.ended) >= maxUnreportedJobs || len(name) > maxJobName {
		return t.ended.at(OtherJobs)
	}
	return t.ended.at(strings.Clone(name)) // it may share memory with a whole message
}

// prepare takes the runs for the next report, unless the last has not been confirmed.
func (t *tally) prepare() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sending == nil && len(t.ended) > 0 {
		t.sending, t.ended = t.ended, Jobs{}
	}
}

func (t *tally) countRunning() int64 {
	if t.slots == nil {
		return 0
	}
	return int64(t.slots.Running(t.queue))
}

// write replaces or removes the worker's record, and adds the runs that the record does not count
// yet to the queue's. They change together, so a report whose reply was lost is not counted twice.
func (t *tally) write(tx *txn.Tx, alive bool) (Worker, error) {
	name, stored := "worker:"+t.worker.ID, t.worker
	if err := decode(tx.Get(name), &stored); err != nil {
		return stored, err
	}
	added := t.sending.runs()
	current := stored
	current.Seen, current.Running, current.Runs = tx.Now, t.countRunning(), t.worker.Plus(added)
	if current.Started.IsZero() {
		current.Started = tx.Now
	}
	if current.Runs != stored.Runs {
		tx.Load(append(jobsNames(tx.Now), hourName(tx.Now))...)
		var counts hour
		if err := decode(tx.Get(hourName(tx.Now)), &counts); err != nil {
			return stored, err
		}
		counts[minuteOf(tx.Now)] = counts[minuteOf(tx.Now)].Plus(added)
		tx.Put(adapters.Write{Name: hourName(tx.Now), Value: encode(counts), TTL: History + time.Hour})
		addJobs(tx, t.sending)
	}
	if alive {
		tx.Put(adapters.Write{Name: name, Value: encode(current), TTL: lifetime, Index: part(t.queue)})
	} else {
		tx.Put(adapters.Write{Name: name, Delete: true})
	}
	return current, nil
}
