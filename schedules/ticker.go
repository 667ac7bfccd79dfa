package schedules

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/xid"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
	"github.com/slmq/go-slmq/internal/support/taskid"
	"github.com/slmq/go-slmq/slmq"
)

const (
	// stepTimeout bounds the time from reading a schedule to pushing its tick, and
	// a tick's unique key outlasts the next tick by more than that.
	stepTimeout = 30 * time.Second
	keyMargin   = 5 * time.Minute

	// longestSleep lets a ticker notice that a clock has been set.
	longestSleep = time.Minute
)

// ticker runs one schedule in one worker. The schedule's record says which tick comes
// next. What makes a tick one task, however many workers push it, is a unique key
// named after the tick or, if the task has a key of its own, an id that they agree on.
type ticker struct {
	Schedule
	next   timetable
	unique bool // the task has a key of its own
	queue  slmq.Queue
	store  adapters.Store
	log    *zap.Logger
}

func (t *ticker) run(ctx context.Context) {
	var (
		failures int
		seen     string
	)
	for {
		wait, err := t.step(ctx, &seen)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			failures = 0
		} else {
			failures++
			wait = backoff.Reconnect(failures)
			if failures%20 == 1 {
				t.log.Warn("cannot push the schedule's task; trying again", zap.Error(err))
			}
		}
		if !backoff.Sleep(ctx, min(wait, longestSleep)) {
			return
		}
	}
}

// step pushes a tick if one is due, and returns how long to wait for the next
// step. Seen remembers the task that another worker was last seen to push.
func (t *ticker) step(ctx context.Context, seen *string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	r, now, err := t.read(ctx)
	if err != nil {
		return 0, err
	}
	if r.version == 0 || r.Spec != t.String() {
		return 0, t.adopt(ctx, r, now)
	}
	tick := t.upcoming(r, now)
	switch {
	case tick.IsZero():
		return longestSleep, nil
	case tick.After(now):
		return tick.Sub(now), nil
	case t.unique:
		return t.pushUnderClaim(ctx, r, tick, now)
	}
	return t.pushUnderTickKey(ctx, r, tick, now, seen)
}

// adopt gives the schedule a record. A new or changed one starts from now, so that
// it makes up no tick from before it existed.
func (t *ticker) adopt(ctx context.Context, r record, now time.Time) error {
	if r.Spec != t.String() {
		r.Spec, r.After = t.String(), now
	}
	_, err := t.write(ctx, r)
	return err
}

// upcoming returns the tick to push next: the latest that is due, or else the
// first to come.
func (t *ticker) upcoming(r record, now time.Time) time.Time {
	tick := t.next(r.After)
	if tick.IsZero() || tick.After(now) {
		return tick
	}
	return t.next.latest(tick, now)
}

// pushUnderTickKey lets every worker push, and the tick's key turn away all but one.
func (t *ticker) pushUnderTickKey(ctx context.Context, r record, tick, now time.Time, seen *string) (time.Duration, error) {
	untilNext := max(t.next(tick).Sub(now), 0)
	key := fmt.Sprintf("schedule %s at %d", t.Name, tick.UnixMilli())
	id, err := t.queue.PushTask(ctx, t.task(tick).With(slmq.UniqueFor(key, untilNext+keyMargin)))
	duplicate := errors.Is(err, slmq.ErrDuplicate)
	switch {
	case duplicate && id != *seen:
		// That push may yet fail and free the key, so its worker gets time to
		// record the tick itself.
		*seen = id
		return min(untilNext, stepTimeout), nil
	case err != nil && !duplicate:
		return 0, err
	}
	return 0, t.recordTick(ctx, r, tick, id)
}

// pushUnderClaim serves a task whose one unique key is its own. A worker claims the
// tick in the record before it pushes. If it dies, another takes over the claim with
// its id, so a task that did reach the queue is not added again.
func (t *ticker) pushUnderClaim(ctx context.Context, r record, tick, now time.Time) (time.Duration, error) {
	if !r.Claim.Tick.Equal(tick) {
		r.Claim = claim{Tick: tick, TaskID: xid.New().String()}
	}
	if r.Claim.Until.After(now) {
		return r.Claim.Until.Sub(now), nil
	}
	// The claim ends in time for another worker to push this tick before the next.
	r.Claim.Until = now.Add(min(t.next(tick).Sub(now)/2, stepTimeout))
	claimed, err := t.write(ctx, r)
	if !claimed {
		return 0, err
	}

	id, err := t.queue.PushTask(taskid.With(ctx, r.Claim.TaskID), t.task(tick))
	if errors.Is(err, slmq.ErrDuplicate) {
		t.log.Info("the tick adds no task, as another holds its unique key", zap.String("holder", id))
	} else if err != nil {
		return 0, err
	}

	r, _, err = t.read(ctx) // the claim has changed the record's version
	if err != nil || !r.Claim.Tick.Equal(tick) {
		return 0, err
	}
	return 0, t.recordTick(ctx, r, tick, id)
}

func (t *ticker) recordTick(ctx context.Context, r record, tick time.Time, id string) error {
	r.After, r.Last, r.TaskID, r.Claim = tick, tick, id, claim{}
	_, err := t.write(ctx, r)
	return err
}

func (t *ticker) task(tick time.Time) slmq.Task {
	return t.Task.With(slmq.InQueue(t.Queue), slmq.Metadata(tickKey, tick.Format(time.RFC3339Nano)))
}
