package dashboard

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// liveTimeout keeps a broker that is down from holding up a page about all queues.
const liveTimeout = 5 * time.Second

// queueState is a queue's stats, with what holds its tasks back.
type queueState struct {
	inspect.Stats
	Limited   int64 // waiting tasks for which a limit has no room
	KeyPaused int64 // waiting tasks whose key is paused, in a queue that is not
}

// readState returns what is known even with an error.
func readState(ctx context.Context, q *inspect.Queue) (queueState, error) {
	stats, err := q.Stats(ctx)
	state := queueState{Stats: stats}
	if err != nil || stats.Counts[adapters.Waiting] == 0 {
		return state, err
	}
	backlog, err := q.BacklogOf(ctx, stats.Stats)
	if errors.Is(err, errors.ErrUnsupported) {
		return state, nil
	}
	state.Limited = backlog.Limited
	if !stats.Paused {
		state.KeyPaused = backlog.Paused
	}
	return state, err
}

// KnowsWorkers tells no workers from unknown ones.
func (s queueState) KnowsWorkers() bool { return s.Workers != nil }

// Silent returns how many of the workers have stopped reporting.
func (s queueState) Silent() (n int) {
	for _, worker := range s.Workers {
		if worker.Silent() {
			n++
		}
	}
	return n
}

type queueSummary struct {
	queueState
	Chart   chart
	minutes []inspect.Minute
}

type overviewPage struct {
	frame
	Queues   []reading[queueSummary]
	Statuses []adapters.Status // the columns

	// The totals lack the queues that could not be listed, and those with problems.
	Unlisted error
	Problems []reading[queueSummary]

	Totals  *inspect.Totals
	Oldest  time.Duration
	Blocked int64

	Charted           int // how many queues have a history of runs
	Period            period
	Periods           []period
	Succeeded, Failed chart
}

// ChartsIncomplete tells whether some queue's runs are missing from the charts.
func (p overviewPage) ChartsIncomplete() bool {
	return p.Totals.Workers().Incomplete || len(p.Problems) > 0
}

func (d *dashboard) overview(w http.ResponseWriter, r *http.Request) error {
	page := overviewPage{
		frame: d.frame(r, "overview", "Overview"), Totals: &inspect.Totals{}, Statuses: adapters.Statuses(),
		Period: choosePeriod(r), Periods: periods(),
	}
	page.Queues, page.Unlisted = readAll(r.Context(), d, page.Period.summarize)
	if len(page.Queues) == 0 && page.Unlisted != nil {
		return page.Unlisted
	}
	page.sum()
	return d.render(w, http.StatusOK, "overview.html", page)
}

func (p period) summarize(ctx context.Context, q *inspect.Queue) (s queueSummary, err error) {
	s.queueState, err = readState(ctx, q)
	if s.Workers == nil { // there is no store, or it is down
		return s, err
	}
	minutes, historyErr := q.Throughput(ctx, p.Length)
	s.minutes, s.Chart = minutes, newChart(minutes, p, func(r inspect.Runs) int64 { return r.Succeeded + r.Failed })
	if errors.Is(historyErr, adapters.ErrNotFound) { // nobody has used the store yet
		return s, err
	}
	return s, cmp.Or(err, historyErr)
}

func (p *overviewPage) sum() {
	minutes := make([]inspect.Minute, p.Period.Length/time.Minute)
	if p.Unlisted != nil {
		p.Totals.Add(inspect.Stats{})
	}
	for _, q := range p.Queues {
		if q.Unused() {
			continue
		}
		if q.Err != nil {
			p.Problems = append(p.Problems, q)
		}
		p.Totals.Add(q.Value.Stats)
		p.Oldest, p.Blocked = max(p.Oldest, q.Value.Oldest), p.Blocked+q.Value.Blocked
		if len(q.Value.minutes) > 0 {
			p.Charted++
		}
		for i, minute := range q.Value.minutes {
			minutes[i] = inspect.Minute{Start: minute.Start, Runs: minutes[i].Plus(minute.Runs)}
		}
	}
	p.Succeeded = newChart(minutes, p.Period, func(r inspect.Runs) int64 { return r.Succeeded })
	p.Failed = newChart(minutes, p.Period, func(r inspect.Runs) int64 { return r.Failed })
}
