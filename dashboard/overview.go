package dashboard

import (
	"context"
	"net/http"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// liveTimeout keeps a broker that is down from holding up a page about all queues.
const liveTimeout = 5 * time.Second

// period is a length of time that the charts can cover.
type period struct {
	Name   string
	Length time.Duration
	Bar    time.Duration
	Per    string // the length of a bar, in words
}

func periods() []period {
	return []period{
		{"1h", time.Hour, time.Minute, "a minute"},
		{"6h", 6 * time.Hour, 5 * time.Minute, "in 5 minutes"},
		{"24h", 24 * time.Hour, 20 * time.Minute, "in 20 minutes"},
	}
}

type queueSummary struct {
	inspect.Stats
	Chart   chart
	minutes []inspect.Minute
}

// Unattended tells whether tasks wait for a worker that is not there.
func (s queueSummary) Unattended() bool {
	return s.Workers != nil && len(s.Workers) == 0 && s.Counts[adapters.Waiting] > 0 && !s.Paused
}

type overviewPage struct {
	frame
	Queues   []reading[queueSummary]
	Statuses []adapters.Status // the columns

	Totals  adapters.Counts
	Oldest  time.Duration
	Workers int
	Counted bool // some queue has a store, and so workers and charts

	Period            period
	Periods           []period
	Succeeded, Failed chart
}

func (d *dashboard) overview(w http.ResponseWriter, r *http.Request) (err error) {
	page := overviewPage{
		frame: d.frame(r, "overview", "Overview"), Totals: adapters.Counts{}, Period: periods()[0], Periods: periods(),
		Statuses: []adapters.Status{adapters.Pending, adapters.Waiting, adapters.Running, adapters.Finished, adapters.Failed},
	}
	for _, p := range page.Periods {
		if p.Name == r.FormValue("period") {
			page.Period = p
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), liveTimeout)
	defer cancel()
	if page.Queues, err = readAll(ctx, d, page.Period.summarize); err != nil {
		return err
	}
	page.sum()
	return d.render(w, http.StatusOK, "overview.html", page)
}

func (p period) summarize(ctx context.Context, q *inspect.Queue) (s queueSummary, err error) {
	if s.Stats, err = q.Stats(ctx); err != nil || !q.Offers().Workers {
		return s, err
	}
	s.minutes, err = q.Throughput(ctx, p.Length)
	s.Chart = newChart(s.minutes, p, func(r inspect.Runs) int64 { return r.Succeeded + r.Failed })
	return s, err
}

func (p *overviewPage) sum() {
	workers, minutes := map[string]bool{}, make([]inspect.Minute, p.Period.Length/time.Minute)
	for _, q := range p.Queues {
		for status, n := range q.Value.Counts {
			p.Totals[status] += n
		}
		for _, worker := range q.Value.Workers {
			workers[worker.ID] = true
		}
		for i, minute := range q.Value.minutes {
			minutes[i] = inspect.Minute{Start: minute.Start, Runs: minutes[i].Plus(minute.Runs)}
			p.Counted = true
		}
		p.Oldest = max(p.Oldest, q.Value.Oldest)
	}
	p.Workers = len(workers)
	p.Succeeded = newChart(minutes, p.Period, func(r inspect.Runs) int64 { return r.Succeeded })
	p.Failed = newChart(minutes, p.Period, func(r inspect.Runs) int64 { return r.Failed })
}
