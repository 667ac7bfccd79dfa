package sqs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

var errNotBuried = fmt.Errorf("%w among the buried tasks, which are all that SQS can show", adapters.ErrNotFound)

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
	s, err := d.openScan(ctx)
	if err != nil {
		return adapters.Task{}, err
	}
	defer s.close(ctx)
	found, errs := s.find(ctx, []string{id})
	if errs[0] != nil {
		return adapters.Task{}, errs[0]
	}
	task, _ := d.buriedTask(found[0])
	task.Failures = []adapters.Failure{{Attempt: task.Tally.Attempts, At: task.EndedAt, Error: task.Error}}
	return task, nil
}

// find returns, for each ID, a message or an error.
func (s *scan) find(ctx context.Context, ids []string) ([]*receipt, []error) {
	wanted := map[string]int{}
	for i, id := range slices.Backward(ids) {
		wanted[id] = i
	}
	found := make([]*receipt, len(ids))
	err := s.each(ctx, func(r *receipt) bool {
		task, _ := s.d.buriedTask(r)
		if i, ok := wanted[task.ID]; ok {
			found[i] = r
			delete(wanted, task.ID)
		}
		return len(wanted) > 0
	})
	if err == nil {
		err = errNotBuried
	}
	errs := make([]error, len(ids))
	for i, r := range found {
		if r == nil {
			errs[i] = err
		}
	}
	return found, errs
}

// List orders by the time of burial. A cursor is the place of a page's last task.
func (d *driver) List(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	if query.Status != adapters.Failed || query.Parent != "" || query.Tree != "" {
		return adapters.Page{}, adapters.Unsupported("SQS can list only failed tasks; SQLite and Redis can list all")
	}
	s, err := d.openScan(ctx)
	if err != nil {
		return adapters.Page{}, err
	}
	defer s.close(ctx)

	newest := query.Order == adapters.Newest
	tasks := map[string]adapters.Task{}
	err = s.each(ctx, func(r *receipt) bool {
		task, decoded := d.buriedTask(r)
		place := fmt.Sprintf("%015d-%s-%s", r.sent().UnixMilli(), task.ID, aws.ToString(r.MessageId))
		listed := query.Cursor != "" && (place == query.Cursor || place < query.Cursor != newest)
		if !listed && (query.Job == "" || query.Job == task.Job) && (query.Profile == "" || query.Profile == task.Profile) {
			if decoded {
				task.Payload = nil
			}
			tasks[place] = task
		}
		return true
	})
	// Of a queue that is too long to scan, what was seen comes before the error.
	partial := errors.Is(err, errScanTooLong) && len(tasks) > 0
	if err != nil && !partial {
		return adapters.Page{}, err
	}

	places := slices.Sorted(maps.Keys(tasks))
	if newest {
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

func (d *driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if len(ids) == 0 || change.Action != adapters.Retry && change.Action != adapters.Delete {
		return batch.Part(d.Uninspectable.Change(ctx, change, ids), 0, len(ids))
	}
	main, err := d.mainQueue(ctx)
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	s, err := d.openScan(ctx)
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	defer s.close(ctx)

	found, errs := s.find(ctx, ids)
	messageIDs := make([]string, len(ids))
	var copies []job[sendEntry]
	for i, r := range found {
		if r == nil {
			continue
		}
		messageIDs[i] = aws.ToString(r.MessageId)
		if change.Action == adapters.Retry {
			copies = append(copies, sending(d.retryEntry(main, r), &errs[i]))
		}
	}
	d.sendAll(ctx, main, copies)
	s.remove(ctx, messageIDs, errs)
	return batch.Part(errs, 0, len(errs))
}

func (d *driver) Purge(ctx context.Context) error {
	main, err := d.lookUpMain(ctx)
	if err != nil {
		return err
	}
	if err := d.purge(ctx, main); err != nil {
		return err
	}
	dead, err := d.lookUpDead(ctx, main)
	switch {
	case errors.Is(err, adapters.ErrNotFound):
		return nil
	case err != nil:
		return err
	case main.redrive.target == "" || main.redrive.target == d.ownDeadName():
		return d.purge(ctx, dead)
	}
	return d.deleteBuried(ctx)
}

func (d *driver) purge(ctx context.Context, q *queue) error {
	_, err := call(ctx, d, (*awssqs.Client).PurgeQueue, &awssqs.PurgeQueueInput{QueueUrl: &q.url})
	if _, again := errors.AsType[*types.PurgeQueueInProgress](err); again {
		return fmt.Errorf("SQS purges a queue once a minute at most, so try again then: %w", err)
	}
	return err
}

// deleteBuried spares what other queues keep in the same dead-letter queue.
func (d *driver) deleteBuried(ctx context.Context) error {
	s, err := d.openScan(ctx)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	var ids []string
	err = s.each(ctx, func(r *receipt) bool {
		ids = append(ids, aws.ToString(r.MessageId))
		return true
	})
	errs := make([]error, len(ids))
	s.remove(ctx, ids, errs)
	return errors.Join(err, batch.First(errs))
}
