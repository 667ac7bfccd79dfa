// Package schedules pushes tasks at set times.
//
// Any number of workers may run the same schedules: they agree through the
// queue's store, and each tick pushes one task. After downtime, the latest missed
// tick is made up.
package schedules

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/slmq"
)

// Schedule pushes a task to a queue at each tick.
type Schedule struct {
	Name string

	// Cron has five fields, as in a crontab, or six with seconds first, or is a word
	// such as @daily. Zone is its time zone, UTC by default; Cron may end with that too.
	Cron string
	Zone string

	// Every, in place of Cron, ticks at the multiples of an interval.
	Every time.Duration

	Queue string
	Task  slmq.Task
}

// String returns when the schedule ticks.
func (s Schedule) String() string {
	switch {
	case s.Cron == "":
		return "every " + s.Every.String()
	case s.Zone == "":
		return s.Cron
	}
	return s.Cron + " in " + s.Zone
}

const tickKey = "slmq.tick"

// Tick returns, to a job, the time of the tick that pushed its task.
func Tick(ctx context.Context) (tick time.Time, scheduled bool) {
	run := slmq.Current(ctx)
	if run == nil {
		return tick, false
	}
	tick, err := time.Parse(time.RFC3339Nano, run.Metadata()[tickKey])
	return tick, err == nil
}

// Scheduler is the strategy that runs schedules for as long as its worker does.
type Scheduler struct {
	tickers []*ticker
}

// New checks the schedules. A queuemanager.Manager calls it.
func New(schedules []Schedule, queues slmq.Resolver, pusher *slmq.Pusher, log *zap.Logger) (*Scheduler, error) {
	scheduler := &Scheduler{}
	for i, s := range schedules {
		if slices.ContainsFunc(schedules[:i], func(other Schedule) bool { return other.Name == s.Name }) {
			return nil, fmt.Errorf("two schedules have the name %q", s.Name)
		}
		t := &ticker{Schedule: s, queue: pusher.Queue(s.Queue), log: log.With(zap.String("schedule", s.Name))}
		if err := t.prepare(queues); err != nil {
			return nil, fmt.Errorf("schedule %q: %w", s.Name, err)
		}
		scheduler.tickers = append(scheduler.tickers, t)
	}
	return scheduler, nil
}

// maxName leaves room for the tick in a unique key.
const maxName = 150

func (t *ticker) prepare(queues slmq.Resolver) (err error) {
	if t.Name == "" || len(t.Name) > maxName || !utf8.ValidString(t.Name) || strings.ContainsFunc(t.Name, unicode.IsControl) {
		return fmt.Errorf("it needs a name of at most %d bytes, in UTF-8 without control characters", maxName)
	}
	if t.next, err = t.timetable(); err != nil {
		return err
	}
	if t.Queue == "" {
		return errors.New("it needs a queue")
	}
	backend, err := queues.Resolve(t.Queue)
	if err != nil {
		return err
	}
	if t.store = backend.Store; t.store == nil {
		return adapters.Unsupported(`schedules need a store; set "store" on queue %q to a SQLite, Postgres or Redis URL`, t.Queue)
	}
	key, err := t.queue.UniqueKey(t.task(time.Now()))
	t.unique = key != ""
	return err
}

// Name implements [events.Strategy].
func (*Scheduler) Name() string { return "schedules" }

// Attach implements [events.Strategy].
func (s *Scheduler) Attach(bus *events.Bus) {
	var running sync.WaitGroup
	bus.Bootstrap.On(func(ctx context.Context, _ *events.Bootstrap) {
		for _, t := range s.tickers {
			running.Go(func() { t.run(ctx) })
		}
	})
	bus.Finish.On(func(context.Context, *events.Finish) { running.Wait() })
}

// State is where a schedule stands.
type State struct {
	Schedule
	Last   time.Time // zero before the first tick
	TaskID string    // of the last tick
	Next   time.Time // in the past if a tick is to be made up
}

// States reads the state of each schedule.
func (s *Scheduler) States(ctx context.Context) ([]State, error) {
	var states []State
	for _, t := range s.tickers {
		r, now, err := t.read(ctx)
		if errors.Is(err, adapters.ErrNotFound) { // no worker has made the database yet
			now, err = time.Now(), nil
		}
		if err != nil {
			return nil, fmt.Errorf("schedule %q: %w", t.Name, err)
		}
		if r.Spec != t.String() {
			r.After = now
		}
		states = append(states, State{Schedule: t.Schedule, Last: r.Last, TaskID: r.TaskID, Next: t.upcoming(r, now)})
	}
	return states, nil
}
