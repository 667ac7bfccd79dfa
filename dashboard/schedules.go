package dashboard

import (
	"context"
	"net/http"
	"slices"

	"github.com/slmq/go-slmq/schedules"
)

const schedulesPerPage = 100

type schedulesPage struct {
	frame
	schedules.Query
	schedules.Page
}

func (d *dashboard) schedules(w http.ResponseWriter, r *http.Request) error {
	query := schedules.Query{Prefix: r.FormValue("prefix"), After: r.FormValue("after"), Limit: schedulesPerPage}
	page, err := d.visibleSchedules(r.Context(), query)
	if err != nil {
		return err
	}
	return d.render(w, http.StatusOK, "schedules.html", schedulesPage{d.frame(r, "schedules", "Schedules"), query, page})
}

// visibleSchedules leaves out those of hidden queues, also from the link to the next page, which holds a name.
func (d *dashboard) visibleSchedules(ctx context.Context, query schedules.Query) (schedules.Page, error) {
	for {
		page, err := d.inspector.ListSchedules(ctx, query)
		page.States = slices.DeleteFunc(page.States, func(s schedules.State) bool {
			return len(d.Queues) > 0 && !slices.Contains(d.Queues, s.Queue)
		})
		if err != nil || page.Next == "" {
			return page, err
		}
		if n := len(page.States); n > 0 {
			page.Next = page.States[n-1].Name
			return page, nil
		}
		query.After = page.Next
	}
}
