package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/slmq/go-slmq/inspect"
)

// jobsPeriod is a length of time that the page of jobs can cover.
type jobsPeriod struct {
	Name   string
	Length time.Duration
}

type jobsPage struct {
	frame
	inspect.Jobs
	Queue    string
	Queues   []string
	Unlisted error // why there may be more queues
	Offers   inspect.Offers
	Period   jobsPeriod
	Periods  []jobsPeriod
}

func (d *dashboard) jobs(w http.ResponseWriter, r *http.Request) error {
	page := jobsPage{frame: d.frame(r, "jobs", "Jobs"), Period: jobsPeriod{"1h", time.Hour}}
	page.Periods = []jobsPeriod{{"15m", 15 * time.Minute}, page.Period, {"6h", 6 * time.Hour}, {"24h", 24 * time.Hour}}
	for _, p := range page.Periods {
		if p.Name == r.FormValue("period") {
			page.Period = p
		}
	}
	page.Queues, page.Unlisted = d.queueNames(r.Context())
	if len(page.Queues) == 0 && page.Unlisted != nil {
		return page.Unlisted
	}
	if len(page.Queues) > 0 {
		page.Queue = cmp.Or(r.FormValue("queue"), page.Queues[0])
		// A queue that appears later must not take this one's place.
		page.Self = link("jobs", "queue", page.Queue, "period", page.Period.Name)
		if err := d.readJobs(r.Context(), &page); err != nil {
			return err
		}
	}
	return d.render(w, http.StatusOK, "jobs.html", page)
}

func (d *dashboard) readJobs(ctx context.Context, page *jobsPage) error {
	q, err := d.queue(ctx, page.Queue)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	page.Offers = q.Offers()
	if page.Offers.Workers {
		page.Jobs, err = q.Jobs(ctx, page.Period.Length)
	}
	return err
}

// Rows returns the jobs, and then the others together, under no name.
func (p jobsPage) Rows() []inspect.Job {
	if p.Others == nil {
		return p.Busiest
	}
	return append(p.Busiest, *p.Others)
}

// Rate never rounds a failure or a success away.
func (jobsPage) Rate(job inspect.Job) string {
	switch rate := 100 * job.FailureRate(); {
	case job.Failed == 0 || job.Succeeded == 0:
		return fmt.Sprintf("%.0f%%", rate)
	case rate < 0.1:
		return "<0.1%"
	case rate > 99.9:
		return ">99.9%"
	default:
		return fmt.Sprintf("%.1f%%", rate)
	}
}

// Duration gives two or three digits, which is about as exact as a percentile is.
func (jobsPage) Duration(d time.Duration) string {
	var value float64
	var unit string
	switch {
	case d < 100*time.Microsecond:
		return "<0.1 ms"
	case d < time.Second:
		value, unit = d.Seconds()*1000, "ms"
	case d < 2*time.Minute:
		value, unit = d.Seconds(), "s"
	case d < 2*time.Hour:
		value, unit = d.Minutes(), "min"
	default:
		value, unit = d.Hours(), "h"
	}
	if value < 9.95 {
		return fmt.Sprintf("%.1f %s", value, unit)
	}
	return fmt.Sprintf("%.0f %s", value, unit)
}
