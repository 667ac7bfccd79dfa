package inspect

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

// purgeInterval is how often the tasks that a purge has left are counted.
const purgeInterval = time.Second

// purges tells whether a change empties a queue whose broker cannot list it, which is done in one call.
func (q *Queue) purges(change adapters.Change, filter Filter) bool {
	return change.Action == adapters.Delete && filter == (Filter{}) && !q.offers.Lists("")
}

func (q *Queue) previewPurge(ctx context.Context) (Preview, error) {
	stats, err := q.counts(ctx)
	if err != nil {
		return Preview{Partial: true}, err
	}
	return Preview{Tasks: sum(stats.Counts), Running: int(stats.Counts[adapters.Running]), Estimated: true, mayHaveTrees: q.trees}, nil
}

func sum(counts adapters.Counts) (total int) {
	for _, n := range counts {
		total += int(n)
	}
	return total
}

// purge tells how far it is by the broker's counts, since the call itself tells nothing.
func (q *Queue) purge(ctx context.Context, progress func(Outcome)) (Outcome, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*longCall)
	defer cancel()
	before, err := q.previewPurge(ctx)
	if err != nil {
		return Outcome{}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- q.broker.Purge(ctx) }()

	ticker := time.NewTicker(purgeInterval)
	defer ticker.Stop()
	for {
		select {
		case failure := <-ended:
			outcome := q.concludePurge(context.WithoutCancel(ctx), before, failure)
			if failure == nil {
				failure = q.awaitPurge(ctx)
			}
			return outcome, q.named(failure)
		case <-ticker.C:
			if left, err := q.previewPurge(ctx); err == nil && progress != nil {
				progress(Outcome{Changed: max(before.Tasks-left.Tasks, 0), Estimated: true})
			}
		}
	}
}

// awaitPurge waits until the broker has stopped deleting, so that a task which is pushed after a purge stays.
func (q *Queue) awaitPurge(ctx context.Context) error {
	delay := q.backend.Driver.Capabilities().PurgeDelay
	if delay == 0 || backoff.Sleep(ctx, delay) {
		return nil
	}
	return fmt.Errorf("the queue is purged, but for up to %v the broker may also delete new tasks: %w", delay, ctx.Err())
}

func (q *Queue) concludePurge(ctx context.Context, before Preview, failure error) Outcome {
	left, err := q.previewPurge(ctx)
	switch {
	case failure == nil:
		// Only running tasks outlast a purge. Any others are new, or the counts lag, as those of SQS do.
		spared := min(before.Running, left.Running)
		return Outcome{Changed: before.Tasks - spared, Skipped: spared, Estimated: true}
	case err != nil:
		return Outcome{Unconfirmed: before.Tasks, Estimated: true}
	}
	return Outcome{Changed: max(before.Tasks-left.Tasks, 0), Estimated: true}
}
