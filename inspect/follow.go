package inspect

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	followInterval = 500 * time.Millisecond

	// watched is how many of the newest tasks are watched for a change.
	watched = 1000
)

// Follow yields the newest tasks that the filter selects, up to last of them, and
// then each task that joins the selection or changes its status or attempt. It
// looks at all new tasks and the newest thousand of the others: twice a second,
// or less often if a look is slow, so as to leave the broker to its workers.
//
// It sits out an outage that begins after the first look. It ends with the
// context, or after it has yielded an error.
func (q *Queue) Follow(ctx context.Context, filter Filter, last int) iter.Seq2[adapters.Task, error] {
	return func(yield func(adapters.Task, error) bool) {
		f := follower{queue: q, filter: filter}
		news, err := f.look(ctx, max(last, watched))
		news = news[:min(len(news), max(last, 0))]
		for ctx.Err() == nil {
			if err != nil {
				yield(adapters.Task{}, err)
				return
			}
			for _, task := range slices.Backward(news) {
				if !yield(task, nil) {
					return
				}
			}
			backoff.Sleep(ctx, max(followInterval, 2*f.took))
			if news, err = f.look(ctx, watched); errors.Is(err, adapters.ErrUnreachable) {
				err = nil
			}
		}
	}
}

// sighting is what must differ for a task to be shown again.
type sighting struct {
	status   adapters.Status
	attempts int
}

type follower struct {
	queue  *Queue
	filter Filter
	seen   map[string]sighting // nil before the first look
	took   time.Duration       // the last look

	// The span of push times that earlier looks have covered. A task from before
	// it comes into view because others leave, and is no news.
	floor, ceiling time.Time
}

// look returns what is new or has changed, the newest first.
func (f *follower) look(ctx context.Context, depth int) (news []adapters.Task, err error) {
	defer func(start time.Time) { f.took = time.Since(start) }(time.Now())
	seen, ceiling := map[string]sighting{}, f.ceiling
	var floor time.Time
	for task, err := range f.queue.All(ctx, f.filter, Newest) {
		if err != nil {
			return nil, err
		}
		now := sighting{task.Status, task.Tally.Attempts}
		before, known := f.seen[task.ID]
		if seen[task.ID] = now; now != before && (known || !task.PushedAt.Before(f.floor)) {
			news = append(news, task)
		}
		if task.PushedAt.After(ceiling) {
			ceiling = task.PushedAt
		}
		if f.seen == nil || known || task.PushedAt.Before(f.ceiling) {
			depth--
		}
		if depth == 0 {
			floor = task.PushedAt.Add(time.Nanosecond) // others of the same instant may not have been read
			break
		}
	}
	f.seen, f.floor, f.ceiling = seen, floor, ceiling
	return news, nil
}
