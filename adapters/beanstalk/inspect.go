package beanstalk

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

var errNotBuried = fmt.Errorf("%w among the buried tasks, the only ones that beanstalkd can look up", adapters.ErrNotFound)

func (d *driver) Find(ctx context.Context, id string) (task adapters.Task, err error) {
	err = d.withIndex(ctx, func(c *conn) error {
		buriedJobs, err := d.find(ctx, c, []string{id})
		if err != nil {
			return err
		}
		if len(buriedJobs[id]) == 0 {
			return errNotBuried
		}
		task = buriedJobs[id][0].task
		return nil
	})
	return task, err
}

// find returns the buried jobs of some tasks. A task has several if a push or a
// retry was repeated.
func (d *driver) find(ctx context.Context, c *conn, ids []string) (map[string][]*buriedJob, error) {
	wanted, buriedJobs := map[string]bool{}, map[string][]*buriedJob{}
	for _, id := range ids {
		wanted[id] = true
	}
	search := func(entries []indexEntry) error {
		clear(buriedJobs)
		for _, n := range entries {
			if wanted[n.task] {
				d.visit(c, n, func(g *buriedJob) {
					if g != nil {
						buriedJobs[n.task] = append(buriedJobs[n.task], g)
					}
				})
			}
		}
		return c.flush(ctx)
	}
	if last := d.buried.last.Load(); last != nil {
		if err := search(*last); err != nil || len(buriedJobs) == len(wanted) {
			return buriedJobs, err
		}
	}
	entries, err := d.survey(ctx, c)
	if err != nil {
		return nil, err
	}
	return buriedJobs, search(entries)
}

func (d *driver) List(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	if query.Status != adapters.Failed || query.IsOfTree() {
		return page, adapters.Unsupported(`beanstalkd can list only the tasks whose status is "failed"; SQLite, Postgres and Redis can list all`)
	}
	err = d.withIndex(ctx, func(c *conn) error {
		entries, err := d.entriesFrom(ctx, c, query)
		if err != nil {
			return err
		}
		if limit := min(max(query.Limit, 1), adapters.MaxPage); len(entries) > limit {
			entries, page.Next = entries[:limit], strconv.FormatUint(entries[limit].job, 10)
		}
		for _, n := range entries {
			d.visit(c, n, func(g *buriedJob) {
				if g == nil || query.Job != "" && query.Job != g.task.Job || query.Profile != "" && query.Profile != g.task.Profile {
					return
				}
				if g.err == nil {
					g.task.Payload = nil
				}
				page.Tasks = append(page.Tasks, g.task)
			})
		}
		return c.flush(ctx)
	})
	return page, err
}

// entriesFrom returns the entries from a query's cursor on, in its order.
func (d *driver) entriesFrom(ctx context.Context, c *conn, query adapters.Query) (entries []indexEntry, err error) {
	if last := d.buried.last.Load(); last != nil && query.Cursor != "" {
		entries = *last
	} else if entries, err = d.survey(ctx, c); err != nil {
		return nil, err
	}
	entries = slices.Clone(entries)
	newest := query.Order == adapters.Newest
	if newest {
		slices.Reverse(entries)
	}
	if query.Cursor == "" {
		return entries, nil
	}
	from, err := strconv.ParseUint(query.Cursor, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%q is not the cursor of a page", query.Cursor)
	}
	return slices.DeleteFunc(entries, func(n indexEntry) bool { return n.job != from && (n.job > from) == newest }), nil
}

func (d *driver) Change(ctx context.Context, change adapters.Change, ids []string) []error {
	if change.Action != adapters.Retry && change.Action != adapters.Delete {
		return d.Uninspectable.Change(ctx, change, ids)
	}
	return d.change(ctx, change.Action, ids, func(adapters.Message) {})
}

// DeleteAndReport implements [adapters.DeletionReporter].
func (d *driver) DeleteAndReport(ctx context.Context, ids []string, deleted func(adapters.Message)) []error {
	return d.change(ctx, adapters.Delete, ids, deleted)
}

func (d *driver) change(ctx context.Context, action adapters.Action, ids []string, deleted func(adapters.Message)) (errs []error) {
	err := d.withIndex(ctx, func(c *conn) error {
		buriedJobs, err := d.find(ctx, c, ids)
		if err != nil {
			return err
		}
		for i, id := range ids {
			report := func(err error) { errs = batch.Set(errs, len(ids), i, c.explain(err)) }
			switch {
			case len(buriedJobs[id]) == 0:
				errs = batch.Set(errs, len(ids), i, errNotBuried)
			case action == adapters.Retry:
				d.retry(c, buriedJobs[id], report)
			default:
				c.removeGraves(buriedJobs[id], report, deleted)
			}
			delete(buriedJobs, id)
		}
		_ = c.flush(ctx) // each task gets the failure
		return nil
	})
	if err != nil {
		return batch.Fail(len(ids), err)
	}
	return errs
}

// retry puts a copy, since a kick would keep the tally and the server's counts.
func (d *driver) retry(c *conn, buriedJobs []*buriedJob, report func(error)) {
	g := buriedJobs[0]
	body, err := d.writer(c, g.ttr).Settle(g.body, adapters.Settle{Delivery: &adapters.Delivery{Message: g.task.Message}, Error: g.task.Error})
	if err != nil {
		body = g.body // too large to have been copied before, so it has no tally
	}
	c.ask(put(g.place, body, 0), func(a answer) {
		if report(a.err); a.err == nil {
			c.removeGraves(buriedJobs, report, func(adapters.Message) {})
		}
	})
}

func (c *conn) removeGraves(buriedJobs []*buriedJob, report func(error), deleted func(adapters.Message)) {
	for _, g := range buriedJobs {
		c.ask(remove(g.id), func(a answer) {
			report(a.err)
			if a.err == nil {
				deleted(g.task.Message)
			}
		})
		if g.entry != 0 {
			c.ask(remove(g.entry), nil)
		}
	}
}
