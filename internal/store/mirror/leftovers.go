package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// A leftover is a buried message that no longer stands for a task.

// listBroker lists the broker's tasks without the leftovers. It deletes those of deleted tasks.
func (d *Driver) listBroker(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := d.broker.inspector.List(ctx, query)
	migrated, failure := d.migratedAmong(ctx, page.Tasks)
	if failure != nil {
		return adapters.Page{}, failure
	}
	deleted, failure := d.deletedAmong(ctx, page.Tasks)
	if failure != nil {
		return adapters.Page{}, failure
	}
	if len(deleted) > 0 {
		_ = d.broker.inspector.Change(ctx, adapters.Change{Action: adapters.Delete}, deleted) // or else the next listing does
	}
	leftovers := slices.Concat(migrated, deleted)
	page.Tasks = slices.DeleteFunc(page.Tasks, func(task adapters.Task) bool { return slices.Contains(leftovers, task.ID) })
	return page, err
}

// deletedAmong returns the plain tasks that were deleted or skipped while the broker could not find their
// messages. A burial may have been on its way, and on SQS a message is hidden while another process looks at it.
func (d *Driver) deletedAmong(ctx context.Context, tasks []adapters.Task) (deleted []string, err error) {
	var ids []string
	for i := range tasks {
		if !d.broker.can.Records && !tasks[i].Tracked {
			ids = append(ids, tasks[i].ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	records, _, err := d.readLiveRecords(ctx, ids)
	for i := range records {
		if records[i].State == Deleted {
			deleted = append(deleted, ids[i])
		}
	}
	return deleted, err
}

// migratedAmong returns the tasks whose rows stand for them. Format version 1 kept a failed task of a
// tree, or a unique one, as a buried message, and the migration has made a row of it.
func (d *Driver) migratedAmong(ctx context.Context, tasks []adapters.Task) (leftovers []string, err error) {
	var ids []string
	for i := range tasks {
		// A broker with records of its own does not show the flag, and no other task there has a row's id.
		if (tasks[i].Tracked || d.broker.can.Records) && tasks[i].Status == adapters.Failed {
			ids = append(ids, tasks[i].ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	rows, err := d.rows.Table().Read(ctx, ids, false)
	if errors.Is(err, adapters.ErrNotFound) { // nobody has used the store yet
		return nil, nil
	}
	for i := range rows {
		if rows[i].State != 0 && rows[i].State != adapters.StateForwarded {
			leftovers = append(leftovers, ids[i])
		}
	}
	return leftovers, err
}

// DeleteLeftovers deletes the leftovers of a migration that the broker can list, so that it no longer counts them.
func (d *Driver) DeleteLeftovers(ctx context.Context) error {
	query := adapters.Query{Status: adapters.Failed, Limit: adapters.MaxPage}
	var leftovers []string
	for {
		page, err := d.broker.bare.List(ctx, query)
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, adapters.ErrNotFound) {
			break
		} else if err != nil {
			return err
		}
		found, err := d.migratedAmong(ctx, page.Tasks)
		if err != nil {
			return err
		}
		leftovers, query.Cursor = append(leftovers, found...), page.Next
		if page.Next == "" {
			break
		}
	}
	for ids := range slices.Chunk(leftovers, adapters.MaxPage) {
		for _, err := range d.broker.bare.Change(ctx, adapters.Change{Action: adapters.Delete, Status: adapters.Failed}, ids) {
			if err != nil && !errors.Is(err, adapters.ErrNotFound) && !errors.Is(err, adapters.ErrWrongStatus) {
				return err
			}
		}
	}
	return nil
}
