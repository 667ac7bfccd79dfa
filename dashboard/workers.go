package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

type workersPage struct {
	frame
	Queues   []reading[inspect.Stats]
	Unknown  []reading[inspect.Stats] // the queues that cannot tell of their workers
	Unlisted error                    // why there may be more queues
	Total    inspect.Total
}

func (d *dashboard) workers(w http.ResponseWriter, r *http.Request) error {
	page := workersPage{frame: d.frame(r, "workers", "Workers")}
	page.Queues, page.Unlisted = readAll(r.Context(), d, func(ctx context.Context, q *inspect.Queue) (inspect.Stats, error) {
		return q.Stats(ctx)
	})
	if len(page.Queues) == 0 && page.Unlisted != nil {
		return page.Unlisted
	}
	page.Queues = slices.DeleteFunc(page.Queues, func(q reading[inspect.Stats]) bool {
		return q.Value.Workers == nil && errors.Is(q.Err, adapters.ErrNotFound)
	})
	var totals inspect.Totals
	for _, q := range page.Queues {
		totals.Add(q.Value)
		if q.Value.Workers == nil {
			page.Unknown = append(page.Unknown, q)
		}
	}
	if page.Unlisted != nil {
		totals.Add(inspect.Stats{})
	}
	page.Total = totals.Workers()
	return d.render(w, http.StatusOK, "workers.html", page)
}
