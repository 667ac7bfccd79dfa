package dashboard

import (
	"context"
	"net/http"
	"slices"

	"github.com/slmq/go-slmq/inspect"
)

// maxGroups is how many groups of failures are shown for one queue.
const maxGroups = 100

type failuresPage struct {
	frame
	Queues []reading[inspect.Failures]
}

// Largest returns the groups that are shown.
func (failuresPage) Largest(groups []inspect.FailureGroup) []inspect.FailureGroup {
	return groups[:min(len(groups), maxGroups)]
}

// Select returns the tasks of a group.
func (failuresPage) Select(queue string, group inspect.FailureGroup) selection {
	return selection{queue, group.Filter()}
}

func (d *dashboard) failures(w http.ResponseWriter, r *http.Request) error {
	queues, err := readAll(r.Context(), d, func(ctx context.Context, q *inspect.Queue) (inspect.Failures, error) {
		return q.Failures(ctx, searchTimeout)
	})
	if err != nil {
		return err
	}
	queues = slices.DeleteFunc(queues, func(q reading[inspect.Failures]) bool {
		return q.Err == nil && q.Value.Tasks == 0 && !q.Value.Partial || q.Unused()
	})
	return d.render(w, http.StatusOK, "failures.html", failuresPage{d.frame(r, "failures", "Failures"), queues})
}

type workersPage struct {
	frame
	Queues []reading[inspect.Stats]
	Any    bool
}

func (d *dashboard) workers(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), liveTimeout)
	defer cancel()
	queues, err := readAll(ctx, d, func(ctx context.Context, q *inspect.Queue) (inspect.Stats, error) { return q.Stats(ctx) })
	if err != nil {
		return err
	}
	page := workersPage{frame: d.frame(r, "workers", "Workers")}
	page.Queues = slices.DeleteFunc(queues, func(q reading[inspect.Stats]) bool { return q.Unused() })
	page.Any = slices.ContainsFunc(page.Queues, func(q reading[inspect.Stats]) bool { return len(q.Value.Workers) > 0 })
	return d.render(w, http.StatusOK, "workers.html", page)
}
