package schedules

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/slmq"
)

// callTimeout bounds one step of a change or of a listing.
const callTimeout = 15 * time.Second

// Config is what a [Scheduler] is made of. All of it is required, but the schedules.
type Config struct {
	Schedules []Schedule // the configured ones

	Queues slmq.Resolver
	Stores func() []adapters.Store           // those of all queues
	Table  func(queue string) adapters.Table // has the queue's trees and unique tasks; nil if there is none
	Pusher *slmq.Pusher
	Logger *zap.Logger
}

// Scheduler stores, changes and lists schedules, and pushes their ticks. It is safe for concurrent use.
// Get one from queuemanager.Manager.Schedules, or from fx.
type Scheduler struct {
	config     Config
	configured map[string]*plan
	scope      *Scope // nil unless it comes from Only

	// startedAt has, by name, the store's time at which this process began to tick a configured schedule.
	startedAt *sync.Map

	// writing is a lock on adding and removing names, which would otherwise keep conflicting.
	writing chan struct{}
	changes *notifier
}

// plan is a schedule, ready for use.
type plan struct {
	Schedule
	next  timetable
	store adapters.Store

	// The rest is for a schedule that was read from its store.
	published *publication // nil unless it is in the configuration of another process
	sealed    bool         // its task is encrypted
	unusable  error        // why this process cannot tick it
}

// New checks the configured schedules. A queuemanager.Manager calls it.
func New(config Config) (*Scheduler, error) {
	s := &Scheduler{
		config: config, configured: map[string]*plan{}, startedAt: &sync.Map{},
		writing: make(chan struct{}, 1), changes: &notifier{},
	}
	for _, schedule := range config.Schedules {
		if s.configured[schedule.Name] != nil {
			return nil, fmt.Errorf("two schedules have the name %q", schedule.Name)
		}
		p, err := s.check(schedule)
		if err == nil {
			_, err = s.prepare(schedule)
		}
		if err != nil {
			return nil, named(schedule.Name, err)
		}
		s.configured[schedule.Name] = &p
	}
	return s, nil
}

// WithPusher returns a scheduler of the same schedules that pushes through another pusher, as slmqtest's does.
func (s *Scheduler) WithPusher(pusher *slmq.Pusher) *Scheduler {
	other := *s
	other.config.Pusher = pusher
	return &other
}

// check checks all of a schedule but its task.
func (s *Scheduler) check(schedule Schedule) (plan, error) {
	if err := checkName(schedule.Name); err != nil {
		return plan{}, &FieldError{"Name", err}
	}
	next, err := schedule.timetable()
	if err != nil {
		return plan{}, err
	}
	if schedule.Overlap != "" && schedule.Overlap != OverlapAllow && schedule.Overlap != OverlapSkip {
		return plan{}, &FieldError{"Overlap", fmt.Errorf("unknown overlap %.40q; the choices are allow, skip", schedule.Overlap)}
	}
	if schedule.Queue == "" {
		return plan{}, &FieldError{"Queue", errors.New("it needs a queue")}
	}
	backend, err := s.config.Queues.Resolve(schedule.Queue)
	if err != nil {
		return plan{}, &FieldError{"Queue", err}
	}
	if backend.Store == nil {
		return plan{}, &FieldError{"Queue", adapters.Unsupported(
			`schedules need a store; set "store" on queue %q to a SQLite, Postgres or Redis URL`, schedule.Queue)}
	}
	if _, shared := backend.Format.(adapters.Shared); shared && schedule.Overlap == OverlapSkip {
		return plan{}, &FieldError{"Overlap", adapters.Unsupported(
			`the other framework on queue %q does not tell when a task ends; remove "overlap"`, schedule.Queue)}
	}
	return plan{Schedule: schedule, next: next, store: backend.Store}, nil
}

// prepare returns a schedule's task as a message.
func (s *Scheduler) prepare(schedule Schedule) (adapters.Node, error) {
	return s.config.Pusher.Queue(schedule.Queue).Prepare(schedule.Task.With(slmq.InQueue(schedule.Queue)))
}
