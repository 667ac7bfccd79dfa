package dashboard

import (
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
	page, err := d.inspector.ListSchedules(r.Context(), query)
	if err != nil {
		return err
	}
	page.States = slices.DeleteFunc(page.States, func(s schedules.State) bool {
		return len(d.Queues) > 0 && !slices.Contains(d.Queues, s.Queue)
	})
	return d.render(w, http.StatusOK, "schedules.html", schedulesPage{d.frame(r, "schedules", "Schedules"), query, page})
}
