package inspect

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/presence"
)

// Worker is what a live worker last said of its work on a queue.
type Worker struct {
	ID          string    `json:"id"`
	Host        string    `json:"host"`
	PID         int       `json:"pid"`
	Started     time.Time `json:"started"`
	Seen        time.Time `json:"seen"`
	Concurrency int       `json:"concurrency"`
	Profiles    []string  `json:"profiles,omitempty"` // none means all
	Running     int64     `json:"running"`
	Runs                  // since it started
}

// silence is long enough for a worker to have missed two of its reports.
const silence = 12 * time.Second

// Silent tells whether the worker has stopped reporting. It was killed, hangs, or cannot reach the store.
func (w Worker) Silent() bool { return time.Since(w.Seen) > silence }

// Runs counts runs that came to an end. A task that is handed back is in neither count.
type Runs struct {
	Succeeded int64 `json:"succeeded,omitempty"`
	Failed    int64 `json:"failed,omitempty"` // whether or not attempts were left
}

// Plus returns the sum of two counts.
func (r Runs) Plus(other Runs) Runs { return Runs(presence.Runs(r).Plus(presence.Runs(other))) }

// Minute holds the runs that ended in the minute from its start.
type Minute struct {
	Start time.Time
	Runs
}

func (q *Queue) workers(ctx context.Context) ([]Worker, error) {
	stored, err := presence.Workers(ctx, q.store, q.name)
	if err != nil {
		return nil, err
	}
	workers := make([]Worker, len(stored))
	for i, w := range stored {
		workers[i] = Worker{w.ID, w.Host, w.PID, w.Started, w.Seen, w.Concurrency, w.Profiles, w.Running, Runs(w.Runs)}
	}
	return workers, nil
}

// Throughput returns each minute of the last period, of at most a day. The last
// minute is still under way.
func (q *Queue) Throughput(ctx context.Context, period time.Duration) ([]Minute, error) {
	if err := q.checkPeriod(period); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	stored, err := presence.Minutes(ctx, q.store, q.name, int(period/time.Minute))
	var minutes []Minute
	for _, m := range stored {
		minutes = append(minutes, Minute{m.Start, Runs(m.Runs)})
	}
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
