package dashboard

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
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
	Unlisted error     // why there may be more queues
	NoneAsOf time.Time // of the oldest count that found no failed task, unless all are of this moment
}

type queueFailures struct {
	inspect.Failures
	Counting bool
	AsOf     time.Time // set if the count is not of this moment

	Actions []inspect.Actions // for each of the largest groups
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

// actionsOnGroups returns what can work on each group. Its tasks have failed alike, so the latest stands for them all,
// except in that another task may have taken its unique key.
func actionsOnGroups(ctx context.Context, q *inspect.Queue, groups []inspect.FailureGroup) ([]inspect.Actions, error) {
	all := make([]inspect.Actions, len(groups))
	for i, group := range groups {
		if group.Count > 1 {
			all[i] = q.Offers().ActionsForListed(group.Latest)
			continue
		}
		own, err := q.ActionsForListed(ctx, group.Latest)
		if err != nil {
			return nil, err
		}
		all[i] = own[0]
	}
	return all, nil
}

func (d *dashboard) failures(w http.ResponseWriter, r *http.Request) error {
	page := failuresPage{frame: d.frame(r, "failures", "Failures")}
	page.Queues, page.Unlisted = readAll(r.Context(), d, func(ctx context.Context, q *inspect.Queue) (queueFailures, error) {
		failures, err := d.countFailures(ctx, q, isUpdate(r))
		if err == nil {
			failures.Actions, err = actionsOnGroups(ctx, q, failures.Largest())
		}
		return failures, err
	})
	if len(page.Queues) == 0 && page.Unlisted != nil {
		return page.Unlisted
	}
	hasNone := func(q reading[queueFailures]) bool { return q.Err == nil && q.Value.Tasks == 0 && !q.Value.Partial }
	for _, q := range page.Queues {
		if asOf := q.Value.AsOf; hasNone(q) && !asOf.IsZero() && (page.NoneAsOf.IsZero() || asOf.Before(page.NoneAsOf)) {
			page.NoneAsOf = asOf
		}
	}
	page.Queues = slices.DeleteFunc(page.Queues, func(q reading[queueFailures]) bool {
		return hasNone(q) || errors.Is(q.Err, adapters.ErrNotFound)
	})
	return d.render(w, http.StatusOK, "failures.html", page)
}

// failuresKey names a queue's count. Where listing is costly and counts are therefore kept for long, the name
// tells whether the broker has any failed task, so that the first one starts a new count.
func failuresKey(ctx context.Context, q *inspect.Queue) (string, error) {
	if q.Offers().Lists("") || !q.Offers().Lists(adapters.Failed) {
		return q.Name(), nil
	}
	stats, err := q.Stats(ctx)
	if stats.Counts == nil && err != nil {
		return "", err
	}
	return elementID("failures", q.Name(), strconv.FormatBool(stats.Counts[adapters.Failed] > 0)), nil
}

func (d *dashboard) countFailures(ctx context.Context, q *inspect.Queue, update bool) (queueFailures, error) {
	key, err := failuresKey(ctx, q)
	if err != nil {
		return queueFailures{}, err
	}
	outdated := func(last counted[inspect.Failures]) bool {
		rest := restFactor * last.Took
		if !q.Offers().Lists("") {
			rest = max(rest, costlyRest)
		}
		return !update || time.Since(last.Ended) > rest
	}
	count := d.failureCounts.get(key, outdated, func(ctx context.Context, progress func(inspect.Failures)) (inspect.Failures, error) {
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
