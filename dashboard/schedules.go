package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/schedules"
)

const (
	schedulesPerPage = 100

	// scheduleSearch is how long one request looks past the schedules of queues that are not shown.
	scheduleSearch = 100 * time.Millisecond
)

type schedulesPage struct {
	frame
	Prefix       string
	Cursor, Next string
	Rows         []scheduleRow
	Incomplete   error // why some schedules may be missing
	CanAdd       bool
}

type scheduleRow struct {
	schedules.State
	Offers schedules.Offers
}

func (d *dashboard) schedules(w http.ResponseWriter, r *http.Request) error {
	scheduler, err := d.inspector.Scheduler()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), liveTimeout)
	defer cancel()
	page := schedulesPage{
		frame:  d.frame(r, "schedules", "Schedules"),
		Prefix: strings.TrimLeft(r.FormValue("prefix"), " "), Cursor: r.FormValue("cursor"),
	}
	after, ok := d.cursors.decode(page.Cursor)
	if !ok {
		redirect(w, link("schedules", "prefix", page.Prefix))
		return nil
	}
	query := schedules.Query{Prefix: page.Prefix, After: after, Limit: schedulesPerPage}
	listed, err := d.visibleSchedules(ctx, scheduler, query)
	if err != nil && !errors.Is(err, schedules.ErrIncomplete) {
		return err
	}
	page.Incomplete, page.Next = err, d.cursors.encode(listed.Next)
	for _, state := range listed.States {
		row := scheduleRow{State: state}
		if !d.ReadOnly {
			row.Offers = scheduler.Offers(state)
		}
		page.Rows = append(page.Rows, row)
	}
	// Adding a schedule asks every store whether it has the name.
	if !d.ReadOnly && page.Incomplete == nil {
		names, _ := d.queueNames(ctx) // any one queue is enough
		page.CanAdd = slices.ContainsFunc(names, func(name string) bool { return d.canSchedule(ctx, name) })
	}
	return d.render(w, http.StatusOK, "schedules.html", page)
}

// visibleSchedules goes on until it has a page of the queues that are shown, or its time is up.
func (d *dashboard) visibleSchedules(ctx context.Context, scheduler *schedules.Scheduler, query schedules.Query) (schedules.Page, error) {
	var visible schedules.Page
	for start := time.Now(); ; query.After = visible.Next {
		page, err := scheduler.List(ctx, query)
		shown := slices.DeleteFunc(page.States, func(state schedules.State) bool { return !d.shows(state.Queue) })
		visible = schedules.Page{States: append(visible.States, shown...), Next: page.Next}
		if err != nil || page.Next == "" || len(visible.States) >= query.Limit || time.Since(start) > scheduleSearch {
			return visible, err
		}
	}
}
