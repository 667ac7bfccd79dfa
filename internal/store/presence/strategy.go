package presence

import (
	"context"
	"crypto/rand"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/store/txn"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	interval = 5 * time.Second

	// lifetime lets a worker miss two reports before it is taken for dead.
	lifetime = 4 * interval

	// farewell is the most that the last report adds to a worker's stop.
	farewell = time.Second
)

// Queue is a queue that a worker reports on.
type Queue struct {
	Store       adapters.Store
	Concurrency int
	Profiles    []string
}

// Strategy reports on the queues, by name, for as long as its worker runs.
func Strategy(queues map[string]Queue, log *zap.Logger) events.Strategy {
	return events.NewStrategy("presence", func(bus *events.Bus) {
		host, _ := os.Hostname() // a worker without one is shown by its id
		id, tallies, byStore := rand.Text()[:12], map[string]*tally{}, map[adapters.Store][]*tally{}
		for name, q := range queues {
			worker := Worker{ID: id, Host: host, PID: os.Getpid(), Concurrency: q.Concurrency, Profiles: q.Profiles}
			tallies[name] = &tally{queue: name, worker: worker}
			byStore[q.Store] = append(byStore[q.Store], tallies[name])
		}
		if len(tallies) == 0 {
			return
		}

		var reporters sync.WaitGroup
		bus.Bootstrap.On(func(ctx context.Context, _ *events.Bootstrap) {
			for store, tallies := range byStore {
				reporters.Go(func() { reporter{store, tallies, log}.run(ctx) })
			}
		})
		// A task may yet be handed back after this event, so it counts once it is
		// executed. The last listener's wrapper is the one that is surely called.
		bus.ProcessJob.OnPriority(math.MinInt, func(_ context.Context, e *events.ProcessJob) {
			if t := tallies[e.Queue]; t != nil {
				execute := e.Execute
				e.Execute = func(ctx context.Context) error {
					t.running.Add(1)
					return execute(ctx)
				}
			}
		})
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			if t := tallies[e.Queue]; t != nil {
				t.count(e)
			}
		})
		bus.Finish.On(func(context.Context, *events.Finish) { reporters.Wait() })
	})
}

// tally is one worker's work on one queue.
type tally struct {
	running, succeeded, failed atomic.Int64

	// The rest belongs to the reporter.
	queue  string
	worker Worker // as last written
}

func (t *tally) count(e *events.JobProcessed) {
	t.running.Add(-1)
	if e.Status == events.JobStatusSuccess {
		t.succeeded.Add(1)
	} else if !e.Released {
		t.failed.Add(1)
	}
}

// write replaces or removes the worker's record, and adds to the current minute
// what the record does not count yet. The two change together, so a report whose
// reply was lost is not counted twice.
func (t *tally) write(tx *txn.Tx, alive bool) (Worker, error) {
	name, stored := "worker:"+t.worker.ID, t.worker
	if err := decode(tx.Get(name), &stored); err != nil {
		return stored, err
	}
	current := stored
	current.Seen, current.Running, current.Runs = tx.Now, t.running.Load(), Runs{t.succeeded.Load(), t.failed.Load()}
	if current.Started.IsZero() {
		current.Started = tx.Now
	}
	if added := current.minus(stored.Runs); added != (Runs{}) {
		var counts hour
		if err := decode(tx.Get(hourName(tx.Now)), &counts); err != nil {
			return stored, err
		}
		counts[minuteOf(tx.Now)] = counts[minuteOf(tx.Now)].Plus(added)
		tx.Put(adapters.Write{Name: hourName(tx.Now), Value: encode(counts), TTL: History + time.Hour})
	}
	if alive {
		tx.Put(adapters.Write{Name: name, Value: encode(current), TTL: lifetime, Index: part(t.queue)})
	} else {
		tx.Put(adapters.Write{Name: name, Delete: true})
	}
	return current, nil
}

// reporter writes the tallies of the queues that share a store.
type reporter struct {
	store   adapters.Store
	tallies []*tally
	log     *zap.Logger
}

func (r reporter) run(ctx context.Context) {
	for alive := true; alive; alive = backoff.Sleep(ctx, interval) {
		r.report(ctx, interval, true)
	}
	r.report(context.WithoutCancel(ctx), farewell, false)
}

func (r reporter) report(ctx context.Context, limit time.Duration, alive bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	jobs, written := make([]txn.Job, len(r.tallies)), make([]Worker, len(r.tallies))
	for i, t := range r.tallies {
		jobs[i] = txn.Job{Part: part(t.queue), Reads: []string{"worker:" + t.worker.ID}, Do: func(tx *txn.Tx) (err error) {
			written[i], err = t.write(tx, alive)
			return err
		}}
	}
	errs := txn.Run(ctx, r.store, jobs...)
	for i, t := range r.tallies {
		if err := batch.At(errs, i); err == nil {
			t.worker = written[i]
		} else { // the worker's own loop tells of an outage
			r.log.Debug("cannot report that this worker is alive", zap.String("queue", t.queue), zap.Error(err))
		}
	}
}
