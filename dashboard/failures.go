package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

const (
	// maxGroups is how many groups of failures are shown for one queue.
	maxGroups = 100

	// A page that updates itself leaves the broker alone for restFactor times as long as the last count took, and for
	// costlyRest if the broker has to receive its failed tasks in order to list them.
	restFactor = 10
	costlyRest = 30 * time.Second
)

type failuresPage struct {
	frame
	Queues   []reading[queueFailures]
	Unlisted error // why there may be more queues
}

type queueFailures struct {
	inspect.Failures
	Counting bool
	AsOf     time.Time // set if the count is not of this moment
}

// Largest returns the groups that are shown.
func (f queueFailures) Largest() []inspect.FailureGroup {
	return f.Groups[:min(len(f.Groups), maxGroups)]
}

// LeftOut returns how many tasks are in the groups that are not shown.
func (f queueFailures) LeftOut() int {
	rest := f.Tasks
	for _, group := range f.Largest() {
		rest -= group.Count
	}
	return rest
}

// Select returns the tasks of a group.
func (failuresPage) Select(queue string, group inspect.FailureGroup) selection {
	return selection{queue, group.Filter()}
}

// Actions returns what can work on a group. Its tasks have failed alike, so the latest stands for them all.
func (failuresPage) Actions(offers inspect.Offers, group inspect.FailureGroup) inspect.Actions {
	return actionsForListed(offers, group.Latest)
}

func (d *dashboard) failures(w http.ResponseWriter, r *http.Request) error {
	page := failuresPage{frame: d.frame(r, "failures", "Failures")}
	page.Queues, page.Unlisted = readAll(r.Context(), d, func(_ context.Context, q *inspect.Queue) (queueFailures, error) {
		return d.countFailures(q, isUpdate(r))
	})
	if len(page.Queues) == 0 && page.Unlisted != nil {
		return page.Unlisted
	}
	page.Queues = slices.DeleteFunc(page.Queues, func(q reading[queueFailures]) bool {
		return q.Err == nil && q.Value.Tasks == 0 && !q.Value.Partial || errors.Is(q.Err, adapters.ErrNotFound)
	})
	return d.render(w, http.StatusOK, "failures.html", page)
}

func (d *dashboard) countFailures(q *inspect.Queue, update bool) (queueFailures, error) {
	outdated := func(last counted[inspect.Failures]) bool {
		rest := restFactor * last.Took
		if !q.Offers().Lists("") {
			rest = max(rest, costlyRest)
		}
		return !update || time.Since(last.Ended) > rest
	}
	count := d.failureCounts.get(q.Name(), outdated, func(ctx context.Context, progress func(inspect.Failures)) (inspect.Failures, error) {
		for count := q.CountFailures(); ; {
			failures, err := count.Continue(ctx, countPatience/4)
			if err != nil || !failures.More {
				return failures, err
			}
			progress(failures)
		}
	})

	failures := queueFailures{Failures: count.Value, Counting: count.Counting}
	if count.Ended.IsZero() {
		failures.Partial, failures.More = true, true
	} else if count.Counting || time.Since(count.Ended) > time.Second {
		failures.AsOf = count.Ended
	}
	return failures, count.Err
}
