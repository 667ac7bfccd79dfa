package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/nowait"
	"github.com/slmq/go-slmq/internal/support/prepared"
	"github.com/slmq/go-slmq/slmq"
)

// A tick has three steps, each one call for a whole batch of schedules: a worker claims it in the
// schedule's record, pushes its task, and records that. If the worker dies, another takes over the
// claim when its lease ends. A second push adds no task, since it has the id that the claim names, and
// a unique key named after the tick, which outlasts the task itself.
const (
	// stepTimeout bounds the three steps, and a tick's unique key outlasts the next tick by more than that.
	stepTimeout = 30 * time.Second
	keyMargin   = 5 * time.Minute

	// stopGrace is how long a stopping worker goes on with a tick that it has begun.
	stopGrace = time.Second

	retrySoon    = time.Second
	retryRefused = time.Minute
)

var errShadowed = errors.New("the configuration has a schedule of the same name, which ticks in its place; delete this one")

// obstacle returns why this process does not tick a schedule whose record it can read.
func (s *Scheduler) obstacle(e *entry) error {
	if e.isStored() && s.configured[e.Name] != nil {
		return errShadowed
	}
	return e.unusable
}

// tick deals with entries of one queue that are due. It tells whether it got any of them before other
// workers did. The failure of a single schedule goes into its record, and is no error here.
func (s *Scheduler) tick(parent context.Context, entries []*entry, clock clock) (got bool, err error) {
	ctx, cancel := withStopGrace(parent, stepTimeout)
	defer cancel()

	rows, err := s.readTasks(ctx, entries)
	if err != nil {
		return false, err
	}
	now := clock.now()
	leased := map[*entry]bool{}
	for _, e := range entries {
		leased[e] = s.claim(e, rows, now)
	}
	saved, _, err := save(ctx, entries, now)
	got = len(saved) > 0
	claimed := slices.DeleteFunc(saved, func(e *entry) bool { return !leased[e] })
	if len(claimed) == 0 {
		return got, err
	}
	outcomes, unreachable := s.push(ctx, claimed, now)
	return got, cmp.Or(err, s.record(ctx, claimed, outcomes, clock), unreachable)
}

// withStopGrace returns a context with a timeout, which outlasts its parent by stopGrace.
func withStopGrace(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), timeout)
	stop := context.AfterFunc(parent, func() { time.AfterFunc(stopGrace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}

// claim leases the entry's tick if there is one to push. In any case the entry is not due afterwards.
func (s *Scheduler) claim(e *entry, rows taskRows, now time.Time) (leased bool) {
	if rows[e.Claim.taskRef] != nil { // a worker has pushed it, and not recorded that
		e.recordPush(e.Claim.taskRef)
	}
	if err := s.obstacle(e); err != nil {
		s.fail(e, err, now)
		return false
	}
	defer e.reschedule()

	if e.overlapped(rows, now) != "" {
		e.skip(now)
		return false
	}
	e.catchUp(now)
	if e.Claim.Tick.IsZero() || e.Claim.isLeased(now) {
		e.Error = ""
		return false
	}

	// A lease ends in time for another worker to push this tick before the next, unless it has to keep that one out.
	lease := stepTimeout
	if e.Overlap != OverlapSkip {
		lease = min(lease, e.tickAfter(now).Sub(now)/2)
	}
	e.Claim.taskRef = taskRef{TaskID: cmp.Or(e.Claim.TaskID, xid.New().String()), TaskQueue: e.Queue}
	e.Claim.Until = now.Add(lease)
	return true
}

// fail records why a schedule does not tick. It logs that if it is news, and about this schedule alone.
func (s *Scheduler) fail(e *entry, err error, now time.Time) {
	if errors.Is(err, slmq.ErrUnreachable) || errors.Is(err, nowait.ErrWouldWait) {
		e.recordFailure(err, now, retrySoon)
		return
	}
	known := e.Error
	e.recordFailure(err, now, retryRefused)
	if e.Error != known {
		s.config.Logger.Warn("cannot push the schedule's task; trying again", zap.String("schedule", e.Name), zap.Error(err))
	}
}

// outcome is how the push for a claim ended. A duplicate counts as pushed.
type outcome struct {
	claim claim
	id    string
	err   error
}

// push returns the outcomes by the schedules' names, and an error if the broker did not answer.
func (s *Scheduler) push(ctx context.Context, claimed []*entry, now time.Time) (outcomes map[string]outcome, unreachable error) {
	outcomes = map[string]outcome{}
	var tasks []slmq.Task
	var pushing []*entry
	for _, e := range claimed {
		key := fmt.Sprintf("schedule %s at %d", e.Name, e.Claim.Tick.UnixMilli())
		task, err := s.taskOf(e, e.Claim, key, e.tickAfter(now).Sub(now)+keyMargin)
		if err != nil {
			outcomes[e.Name] = outcome{claim: e.Claim, err: err}
			continue
		}
		tasks, pushing = append(tasks, task), append(pushing, e)
	}

	ids, errs := pushWithoutWaiting(ctx, s.config.Pusher.Queue(claimed[0].Queue), tasks)
	for i, e := range pushing {
		o := outcome{claim: e.Claim, id: ids[i], err: batch.At(errs, i)}
		if errors.Is(o.err, slmq.ErrDuplicate) {
			s.config.Logger.Info("the tick adds no task, as another holds its unique key",
				zap.String("schedule", e.Name), zap.String("holder", o.id))
			o.err = nil
		} else if errors.Is(o.err, slmq.ErrUnreachable) {
			unreachable = o.err
		}
		outcomes[e.Name] = o
	}
	return outcomes, unreachable
}

// pushWithoutWaiting keeps a task whose group or key an open transaction has taken from holding up the others.
func pushWithoutWaiting(ctx context.Context, queue slmq.Queue, tasks []slmq.Task) (ids []string, errs []error) {
	ctx = nowait.With(ctx)
	ids, err := queue.PushTasks(ctx, tasks...)
	failed, ok := errors.AsType[*slmq.BatchError](err)
	if !ok {
		return ids, nil
	}
	for i, err := range failed.Errors {
		if errors.Is(err, nowait.ErrWouldWait) { // a store may say so of the whole write
			ids[i], failed.Errors[i] = queue.PushTask(ctx, tasks[i])
		}
	}
	return ids, failed.Errors
}

// taskOf returns the task of a claim. It takes the unique key for a period, unless it has a key of its own.
func (s *Scheduler) taskOf(e *entry, c claim, key string, period time.Duration) (slmq.Task, error) {
	task, err := s.prepare(e.Schedule)
	if err != nil {
		return slmq.Task{}, err
	}
	metadata := map[string]string{}
	maps.Copy(metadata, task.Metadata)
	metadata[tickKey] = c.Tick.Format(time.RFC3339Nano)
	task.ID, task.Metadata = c.TaskID, metadata

	plan := *cmp.Or(task.Plan, &adapters.Plan{})
	if plan.Unique == "" && plan.Debounce == "" {
		plan.Unique, plan.UniqueFor = key, period
	}
	task.Plan = &plan
	return slmq.NewTask(task.Job, prepared.Task(task)), nil
}

// record writes the outcomes into the records that still have their claims, whatever else has changed in them.
func (s *Scheduler) record(ctx context.Context, entries []*entry, outcomes map[string]outcome, clock clock) error {
	for {
		entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.Claim.taskRef != outcomes[e.Name].claim.taskRef })
		now := clock.now()
		var ended []*entry
		for _, e := range entries {
			switch o := outcomes[e.Name]; {
			case o.err == nil:
				e.recordPush(taskRef{TaskID: o.id, TaskQueue: o.claim.TaskQueue})
			case e.Claim.Until.Equal(o.claim.Until):
				s.fail(e, o.err, now)
			default:
				continue // another worker is trying
			}
			ended = append(ended, e)
		}
		_, changed, err := save(ctx, ended, now)
		if err != nil || len(changed) == 0 {
			return err
		}
		if entries, err = reread(ctx, changed); err != nil {
			return err
		}
	}
}
