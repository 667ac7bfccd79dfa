package mirror

import (
	"context"
	"errors"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// Format version 1 kept a failed task of a tree, or a unique one, as a buried message. After
// the migration its row stands for the task, and that message is a leftover.

// listBroker lists the broker's tasks without the leftovers, whose ids belong to their rows.
func (d *Driver) listBroker(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := d.broker.inspector.List(ctx, query)
	leftovers, failure := d.leftoversAmong(ctx, page.Tasks)
	if failure != nil {
		return adapters.Page{}, failure
	}
	page.Tasks = slices.DeleteFunc(page.Tasks, func(task adapters.Task) bool { return slices.Contains(leftovers, task.ID) })
	return page, err
}

func (d *Driver) leftoversAmong(ctx context.Context, tasks []adapters.Task) (leftovers []string, err error) {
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

// DeleteLeftovers deletes the leftovers that the broker can list, so that it no longer counts them.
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
		found, err := d.leftoversAmong(ctx, page.Tasks)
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
