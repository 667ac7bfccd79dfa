package sqs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/listing"
)

func (d *driver) Stats(ctx context.Context) (adapters.Stats, error) {
	main, err := d.lookUpMain(ctx)
	if err != nil {
		return adapters.Stats{}, err
	}
	counts := adapters.Counts{adapters.Pending: main.delayed, adapters.Waiting: main.visible, adapters.Running: main.hidden, adapters.Failed: 0}
	dead, err := d.lookUpDead(ctx, main)
	if err == nil {
		counts[adapters.Failed] = dead.visible + dead.hidden + dead.delayed
	} else if !errors.Is(err, adapters.ErrNotFound) {
		return adapters.Stats{}, err
	}
	return adapters.Stats{Counts: counts}, nil
}

func (d *driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	var found []*receipt
	var errs []error
	ids := []string{id}
	if err := d.withFinder(ctx, ids, func(f *finder) { found, errs = f.find(ctx, d, ids) }); err != nil {
		return adapters.Task{}, err
	}
	if errs[0] != nil {
		return adapters.Task{}, errs[0]
	}
	task, _ := d.buriedTask(found[0])
	task.Failures = []adapters.Failure{{Attempt: task.Tally.Attempts, At: task.EndedAt, Error: task.Error}}
	return task, nil
}

// List orders by the time of burial. A cursor is the place of a page's last task.
func (d *driver) List(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	if query.Status != adapters.Failed || query.IsOfTree() {
		return adapters.Page{}, adapters.Unsupported("SQS can list only failed tasks; SQLite, Postgres and Redis can list all")
	}
	if session := listing.From(ctx); session != nil {
		return d.listInSession(ctx, session, query)
	}

	tasks, err := d.readBuried(ctx, query)
	// What could be seen comes before the error.
	partial := errors.Is(err, adapters.ErrIncomplete) && len(tasks) > 0
	if err != nil && !partial {
		return adapters.Page{}, err
	}

	places := slices.Sorted(maps.Keys(tasks))
	if query.Order == adapters.Newest {
		slices.Reverse(places)
	}
	var page adapters.Page
	if limit := min(max(query.Limit, 1), len(places)); limit < len(places) || partial {
		places, page.Next = places[:limit], places[limit-1]
	}
	for _, place := range places {
		page.Tasks = append(page.Tasks, tasks[place])
	}
	return page, nil
}

// readBuried returns the tasks that a query selects from its cursor on, by their places.
func (d *driver) readBuried(ctx context.Context, query adapters.Query) (map[string]adapters.Task, error) {
	s, err := d.scanDead(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close(ctx)

	newest := query.Order == adapters.Newest
	tasks := map[string]adapters.Task{}
	for !s.ended {
		if len(s.held) > maxScan {
			return tasks, errScanTooLong
		}
		fresh, err := s.next(ctx)
		if err != nil {
			return nil, err
		}
		for _, r := range fresh {
			task, selected := d.listedTask(r, query)
			place := fmt.Sprintf("%015d-%s-%s", r.sent().UnixMilli(), task.ID, r.id())
			listed := query.Cursor != "" && (place == query.Cursor || place < query.Cursor != newest)
			if selected && !listed && d.buriedHere(r) {
				tasks[place] = task
			}
		}
	}
	return tasks, s.checkComplete()
}

// listedTask returns a buried task as a page shows it, and whether the query selects it.
func (d *driver) listedTask(r *receipt, query adapters.Query) (task adapters.Task, selected bool) {
	task, decoded := d.buriedTask(r)
	if decoded {
		task.Payload = nil
	}
	return task, (query.Job == "" || query.Job == task.Job) && (query.Profile == "" || query.Profile == task.Profile)
}

func (d *driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if change.Action != adapters.Retry && change.Action != adapters.Delete {
		return batch.Part(d.Uninspectable.Change(ctx, change, ids), 0, len(ids))
	}
	return d.change(ctx, change.Action, ids, nil)
}

// DeleteAndReport implements [adapters.DeletionReporter].
func (d *driver) DeleteAndReport(ctx context.Context, ids []string, deleted func(adapters.Message)) []error {
	return d.change(ctx, adapters.Delete, ids, deleted)
}

// change deletes buried tasks. For a retry, it first copies them to the queue.
func (d *driver) change(ctx context.Context, action adapters.Action, ids []string, deleted func(adapters.Message)) []error {
	if len(ids) == 0 {
		return nil
	}
	main, err := d.mainQueue(ctx)
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	var errs []error
	err = d.withFinder(ctx, ids, func(f *finder) {
		var found []*receipt
		found, errs = f.find(ctx, d, ids)
		var copies []job[sendEntry]
		for i, r := range found {
			if r != nil && action == adapters.Retry {
				copies = append(copies, sending(d.retryEntry(main, r), &errs[i]))
			}
		}
		d.sendAll(ctx, main, copies)
		f.remove(ctx, found, errs)
		for i, r := range found {
			if errs[i] == nil {
				f.drop(ids[i], r)
				d.report(r, deleted)
			}
		}
	})
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	return batch.Part(errs, 0, len(errs))
}
