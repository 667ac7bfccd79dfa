package systems

import (
	"context"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/bench/internal/load"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// Start implements [load.System].
func (s *Slmq) Start(ctx context.Context, job func(load.Letter) error) (func() error, error) {
	handler, err := s.handler(ctx, job)
	if err != nil {
		return nil, err
	}
	jobs := []slmq.Handler{handler}
	if s.HeldKeys > 0 {
		jobs = append(jobs, slmq.Handle(heldJob, slmq.JobFunc[bool](func(context.Context, bool) error { return nil })))
	}
	worker, err := s.manager.Worker(jobs, s.queues...)
	if err != nil {
		return nil, err
	}
	return func() error { return worker.Shutdown(ctx) }, worker.Start(ctx)
}

func (s *Slmq) handler(ctx context.Context, job func(load.Letter) error) (slmq.Handler, error) {
	switch {
	case s.BatchJob > 0:
		return slmq.HandleBatch(s.job, slmq.BatchJobFunc[load.Letter](func(_ context.Context, entries []*slmq.Entry[load.Letter]) error {
			for _, entry := range entries {
				entry.Fail(job(entry.Payload))
			}
			return nil
		})), nil
	case s.Complete:
		orders, err := openOrders(ctx, s.Database, s.Concurrency)
		return slmq.Handle(s.job, slmq.JobFunc[load.Letter](func(ctx context.Context, letter load.Letter) error {
			err := orders.add(ctx, letter, func(tx pgx.Tx) error { return slmq.Current(ctx).Complete(ctx, postgres.Tx(tx)) })
			if err != nil {
				return err
			}
			return job(letter)
		})), err
	}
	return slmq.Handle(s.job, slmq.JobFunc[load.Letter](func(_ context.Context, letter load.Letter) error { return job(letter) })), nil
}

// putSchedules stores a schedule for each task, if the load has a tick.
func (s *Slmq) putSchedules(ctx context.Context) error {
	if s.Tick.IsZero() {
		return nil
	}
	scheduler, err := s.manager.Schedules()
	if err != nil {
		return err
	}
	cron := s.Tick.UTC().Format("5 4 15 2 1 *") // once a year
	all, letter := make([]schedules.Schedule, s.Tasks), s.Letters()
	for id := range all {
		all[id] = schedules.Schedule{Name: strconv.Itoa(id), Cron: cron, Queue: Queue, Task: s.job.Task(letter(id))}
	}
	return scheduler.Put(ctx, all...)
}
