package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/slmq/go-slmq/inspect"
)

type jobsPage struct {
	frame
	queueMenu
	inspect.Jobs
	Queue   string
	Offers  inspect.Offers
	Period  period
	Periods []period
}

// ForQueue is for the menu of queues.
func (p jobsPage) ForQueue(queue string) string {
	return link("jobs", "queue", queue, "period", p.Period.Name)
}

func (d *dashboard) jobs(w http.ResponseWriter, r *http.Request) (err error) {
	page := jobsPage{frame: d.frame(r, "jobs", "Jobs"), Period: choosePeriod(r), Periods: periods()}
	page.Queue, page.queueMenu, err = d.chooseQueue(r, &page.frame)
	if page.Queue != "" {
		err = d.readJobs(r.Context(), &page)
	}
	if err != nil {
		return err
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
