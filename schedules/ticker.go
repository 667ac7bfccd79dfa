package schedules

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/backoff"
	"github.com/slmq/go-slmq/internal/batch"
	"github.com/slmq/go-slmq/slmq"
)

const (
	// stepTimeout bounds the time from reading a schedule to pushing its tick, and
	// a tick's unique key outlasts the next tick by more than that.
	stepTimeout = 30 * time.Second
	keyMargin   = 5 * time.Minute

	// longestSleep lets a ticker notice that a clock has been set.
	longestSleep = time.Minute

	recordVersion = 1
)

// ticker runs one schedule. The unique key of a tick is what makes it one task;
// the record only says which tick comes next.
type ticker struct {
	Schedule
	next  timetable
	queue slmq.Queue
	store adapters.Store
	log   *zap.Logger
}

type record struct {
	Format int       `json:"v"`
	Spec   string    `json:"spec"`
	After  time.Time `json:"after"` // ticks up to here are dealt with
	Last   time.Time `json:"last,omitzero"`
	TaskID string    `json:"task,omitempty"`

	version int64
}

func (t *ticker) run(ctx context.Context) {
	var (
		failures int
		holder   string
	)
	for {
		wait, err := t.step(ctx, &holder)
		if err == nil {
			failures = 0
		} else if failures++; ctx.Err() == nil {
			if wait = backoff.Reconnect(failures); failures%20 == 1 {
				t.log.Warn("cannot push the schedule's task; trying again", zap.Error(err))
			}
		}
		if ctx.Err() != nil || !backoff.Sleep(ctx, min(wait, longestSleep)) {
			return
		}
	}
}

// step pushes a tick if one is due, and returns how long to wait for the next
// step. Holder remembers the task that another worker was last seen to push.
func (t *ticker) step(ctx context.Context, holder *string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	r, now, err := t.read(ctx)
	if err != nil {
		return 0, err
	}
	if r.Spec != t.String() {
		return 0, t.adopt(ctx, r, now)
	}
	tick := t.upcoming(r, now)
	if tick.IsZero() {
		return longestSleep, nil
	} else if tick.After(now) {
		return tick.Sub(now), nil
	}

	untilNext := max(t.next(tick).Sub(now), 0)
	id, err := t.queue.PushTask(ctx, t.task(tick, untilNext+keyMargin))
	if errors.Is(err, slmq.ErrDuplicate) && id != *holder {
		// That push may yet fail and free the key, so its worker gets time to
		// record the tick itself.
		*holder = id
		return min(untilNext, stepTimeout), nil
	} else if err != nil && !errors.Is(err, slmq.ErrDuplicate) {
		return 0, err
	}
	r.After, r.Last, r.TaskID = tick, tick, id
	return 0, t.write(ctx, r)
}

// adopt starts a new or changed schedule from now, so that it makes up no tick
// from before it existed.
func (t *ticker) adopt(ctx context.Context, r record, now time.Time) error {
	r.Spec, r.After = t.String(), now
	return t.write(ctx, r)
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

func (t *ticker) task(tick time.Time, hold time.Duration) slmq.Task {
	return t.Task.With(
		slmq.InQueue(t.Queue),
		slmq.UniqueFor(fmt.Sprintf("schedule %s at %d", t.Name, tick.UnixMilli()), hold),
		slmq.Metadata(tickKey, tick.Format(time.RFC3339Nano)))
}

func (t *ticker) key() adapters.Key { return adapters.Key{Part: "schedule:" + t.Name, Name: "state"} }

func (t *ticker) read(ctx context.Context) (r record, now time.Time, err error) {
	records, now, err := t.store.Get(ctx, []adapters.Key{t.key()})
	if err != nil || records[0].Version == 0 {
		return r, now, err
	}
	if err := json.Unmarshal(records[0].Value, &r); err != nil || r.Format != recordVersion {
		return r, now, errors.New("its record was written by a newer slmq; upgrade this one")
	}
	r.version = records[0].Version
	return r, now, nil
}

// write takes a conflict for success: the next step reads what the other wrote.
func (t *ticker) write(ctx context.Context, r record) error {
	r.Format = recordVersion
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	key := t.key()
	err = batch.First(t.store.Commit(ctx, []adapters.Txn{{Part: key.Part, Writes: []adapters.Write{{Name: key.Name, Expect: r.version, Value: value}}}}))
	if errors.Is(err, adapters.ErrConflict) {
		return nil
	}
	return err
}
