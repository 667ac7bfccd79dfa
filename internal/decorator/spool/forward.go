package spool

import (
	"context"
	"errors"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/support/combiner"
	"github.com/slmq/go-slmq/internal/worker"
)

const (
	// forwardBatch is how many tasks are on their way at once.
	forwardBatch = 100

	// forwardTimeout is longer than a push's, since nobody waits for it and a send
	// that is given up on may arrive twice.
	forwardTimeout = 10 * time.Second
)

// Forward empties the spool into the broker until it is closed. It is an ordinary
// worker whose one job is to send, so any number of processes can do it at once.
func (d *Driver) Forward(queue string) (io.Closer, error) {
	writer := combiner.New(forwardBatch, func(ctx context.Context, messages []adapters.Message) []error {
		return d.try(ctx, messages, forwardTimeout)
	})
	send := &worker.Job{Attempts: 1, Execute: func(ctx context.Context, run *worker.Run) error {
		m, err := unpack(run.Message)
		if err == nil {
			err = batch.First(writer.Do(ctx, []adapters.Message{m}))
		}
		duplicate, isDuplicate := errors.AsType[*adapters.DuplicateError](err)
		switch {
		case errors.Is(err, adapters.ErrUnreachable) || ctx.Err() != nil && err != nil:
			return &worker.ReleaseError{}
		case isDuplicate:
			d.log.Info("a task of the "+d.name+" is a duplicate, and was dropped", zap.String("id", m.ID), zap.String("holder", duplicate.ID))
			return nil
		case err != nil:
			run.Logger().Error("the broker refused a task; it stays buried in the "+d.name, zap.Error(err))
		}
		return err
	}}
	q := worker.Queue{Name: queue, Driver: d.spool, Concurrency: forwardBatch, Lease: 5 * time.Second, Jobs: worker.Jobs{"": send}}
	if d.Capabilities().Ordered {
		// One task at a time, across all processes, keeps the order.
		q.Concurrency = 1
		q.Limits, _ = limits.New(d.name+"/"+queue, &adapters.Rule{Limit: adapters.Limit{Running: 1}}, nil, nil) // the rule is valid
	}
	w := worker.New(worker.Config{
		Queues:     []worker.Queue{q},
		Strategies: []events.Strategy{events.NewStrategy("pace", d.pace)},
		Grace:      time.Second,
		Logger:     d.log.WithOptions(zap.IncreaseLevel(max(zap.WarnLevel, d.log.Level()))).Named(d.name),
	})
	return forwarder{w}, w.Start(context.Background())
}

// pace probes a failing broker with one task at a time, and ever more slowly.
func (d *Driver) pace(bus *events.Bus) {
	bus.ProcessQueue.On(func(ctx context.Context, e *events.ProcessQueue) {
		if failures := d.failures.Load(); failures > 0 {
			backoff.Sleep(ctx, backoff.Reconnect(int(failures)))
			e.Max = 1
		}
	})
}

type forwarder struct{ worker *worker.Worker }

func (f forwarder) Close() error { return f.worker.Shutdown(context.Background(), "closed") }
