package inspect

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/presence"
)

type (
	// Worker is what a live worker last said of its work on a queue: its ID, Host, PID, Concurrency and Profiles,
	// when it Started and was last Seen, how many tasks are Running, and its [Runs]. Its method Silent tells
	// whether it has stopped reporting.
	Worker = presence.Worker

	// Runs counts the runs that Succeeded, and those that Failed whether or not attempts were left.
	Runs = presence.Runs

	// Minute holds the [Runs] that ended in the minute from its Start.
	Minute = presence.Minute
)

// Throughput returns each minute of the last period, of at most a day. The last
// minute is still under way.
func (q *Queue) Throughput(ctx context.Context, period time.Duration) ([]Minute, error) {
	if err := q.checkPeriod(period); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	minutes, err := presence.Minutes(ctx, q.store, q.name, int(period/time.Minute))
	return minutes, q.named(err)
}

// checkPeriod refuses a period for which the queue has no record of runs.
func (q *Queue) checkPeriod(period time.Duration) error {
	if q.store == nil {
		return q.named(adapters.Unsupported(`runs are counted in a store; set "store" on the queue`))
	}
	if period < time.Minute || period > presence.History {
		return invalid("the period is %v; it must be from a minute to a day", period)
	}
	return nil
}
