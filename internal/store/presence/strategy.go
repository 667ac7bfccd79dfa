package presence

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"sync"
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
			tallies[name] = newTally(name, worker)
			byStore[q.Store] = append(byStore[q.Store], tallies[name])
		}
		if len(tallies) == 0 {
			return
		}

		var reporters sync.WaitGroup
		bus.Bootstrap.On(func(ctx context.Context, e *events.Bootstrap) {
			for _, t := range tallies {
				t.slots, _ = e.Worker.(slots)
			}
			for store, tallies := range byStore {
				reporters.Go(func() { reporter{store, tallies, log}.run(ctx) })
			}
		})
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			if t := tallies[e.Queue]; t != nil {
				t.end(e)
			}
		})
		bus.Finish.On(func(context.Context, *events.Finish) { reporters.Wait() })
	})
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
	unconfirmed := slices.ContainsFunc(r.tallies, func(t *tally) bool { return t.sending != nil })
	if unconfirmed { // those runs go first, and the newer ones after them
		r.send(ctx, true)
	}
	r.send(ctx, alive)
}

func (r reporter) send(ctx context.Context, alive bool) {
	jobs, written := make([]txn.Job, len(r.tallies)), make([]Worker, len(r.tallies))
	for i, t := range r.tallies {
		t.prepare()
		jobs[i] = txn.Job{Part: part(t.queue), Reads: []string{"worker:" + t.worker.ID}, Do: func(tx *txn.Tx) (err error) {
			written[i], err = t.write(tx, alive)
			return err
		}}
	}
	errs := txn.Run(ctx, r.store, jobs...)
	for i, t := range r.tallies {
		if err := batch.At(errs, i); err == nil {
			t.worker, t.sending = written[i], nil
		} else { // the worker's own loop tells of an outage
			r.log.Debug("cannot report that this worker is alive", zap.String("queue", t.queue), zap.Error(err))
		}
	}
}
