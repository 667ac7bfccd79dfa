package slmq

import (
	"context"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// PauseKey keeps all tasks of the queue that have this task's [Key] from starting for a time, as after
// an HTTP 429. They use no attempts meanwhile. It takes effect at once, never shortens a pause, and
// needs a fair queue. The running task goes on: return [RetryAfter] to have it wait with the others.
func (r *Run) PauseKey(ctx context.Context, d time.Duration) error {
	switch {
	case r.run.Key == "":
		return fmt.Errorf("task %s has no key to pause", r.run.ID)
	case !r.route.Fair || r.route.can.Inline:
		return adapters.Unsupported(`only a fair queue can pause a key; set "fair: true" on queue %q`, r.route.name)
	case d <= 0:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	change := adapters.Change{Action: adapters.PauseKey, Delay: new(min(d, maxWait))}
	if err := batch.First(adapters.Inspect(r.route.Driver).Change(ctx, change, []string{r.run.Key})); err != nil {
		return fmt.Errorf("pausing key %q: %w", r.run.Key, err)
	}
	return nil
}
