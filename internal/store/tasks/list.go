package tasks

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Find implements [adapters.Inspector]. It finds a task of a tree from any queue of the store.
func (d *Driver) Find(ctx context.Context, id string) (adapters.Task, error) {
	rows, err := d.Lookup(ctx, []string{id}, true)
	if err != nil {
		return adapters.Task{}, err
	}
	if rows[0].State == 0 {
		return adapters.Task{}, adapters.ErrNotFound
	}
	tasks, err := d.Describe(ctx, rows)
	if err != nil {
		return adapters.Task{}, err
	}
	return tasks[0], nil
}

// List implements [adapters.Inspector].
func (d *Driver) List(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	var rows []adapters.Row
	switch {
	case query.Limit < 1 || query.Limit > adapters.MaxPage:
		err = fmt.Errorf("a page holds from 1 to %d tasks, not %d", adapters.MaxPage, query.Limit)
	case len(query.IDs) > 0:
		return d.listByID(ctx, query)
	case query.Of != "":
		return d.listRelated(ctx, query)
	case query.IsOfTree():
		rows, page.Next, err = d.listTree(ctx, query)
	case query.Order != adapters.Oldest && query.Order != adapters.Newest:
		err = adapters.Unsupported("tasks are listed oldest or newest first, not by %q", query.Order)
	case query.Status != "" && !slices.Contains(adapters.Statuses(), query.Status):
		err = adapters.Unsupported("there is no status %q", query.Status)
	default:
		rows, page.Next, err = d.table.List(ctx, query)
	}
	if err == nil {
		page.Tasks, err = d.Describe(ctx, rows)
	}
	if err != nil {
		return adapters.Page{}, err
	}
	return page, nil
}

// listTree lists a task's children, or the task and its descendants, parents first.
func (d *Driver) listTree(ctx context.Context, query adapters.Query) (rows []adapters.Row, next string, err error) {
	w, err := d.resume(ctx, query)
	if err != nil {
		return nil, "", err
	}
	for steps := 0; len(w.rest) > 0 && steps < query.Limit; steps++ {
		row, err := w.next(ctx)
		if err != nil {
			return nil, "", err
		}
		if row.State != 0 {
			rows = append(rows, row)
		}
		if query.Tree != "" && (row.Member || row.ID == query.Tree) {
			w.push(childrenOf(&row))
		}
		if query.Tree != "" && query.FollowUps {
			w.push(followUpsOf(&row))
		}
	}
	if len(w.rest) > 0 {
		cursor, _ := json.Marshal(w.rest) // numbers and strings always encode
		next = string(cursor)
	}
	return rows, next, nil
}

// resume returns the walk of a listing, as far as its cursor has got.
func (d *Driver) resume(ctx context.Context, query adapters.Query) (*walk, error) {
	w := d.newWalk(query.Limit)
	w.followUps = query.FollowUps
	if query.Cursor != "" {
		err := json.Unmarshal([]byte(query.Cursor), &w.rest)
		if err != nil || len(w.rest) == 0 || slices.ContainsFunc(w.rest, func(s span) bool { return s.Table == "" || s.First < 0 || s.Last < s.First }) {
			return nil, fmt.Errorf("%.40q is not the cursor of a page of a tree", query.Cursor)
		}
		return w, nil
	}
	id := query.Tree
	if id == "" {
		id = query.Parent
	}
	rows, err := d.Lookup(ctx, []string{id}, false)
	switch {
	case err != nil:
		return nil, err
	case rows[0].State == 0:
		return nil, adapters.ErrNotFound
	case query.Tree == "":
		w.push(childrenOf(&rows[0]))
	default:
		w.push([]span{{Table: rows[0].Queue, Prefix: id}})
		w.read[addressOf(&rows[0])] = rows[0]
	}
	return w, nil
}

// Describe returns rows as people see them.
func (d *Driver) Describe(ctx context.Context, rows []adapters.Row) ([]adapters.Task, error) {
	progress, err := d.progressOf(ctx, rows)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	tasks := make([]adapters.Task, len(rows))
	for i := range rows {
		tasks[i] = d.describe(&rows[i])
		tasks[i].Progress = progress[i]
	}
	return tasks, d.explainAncestors(ctx, rows, tasks)
}

func (d *Driver) describe(row *adapters.Row) adapters.Task {
	task := adapters.Task{
		Message: row.Message, Status: row.Status(), Result: row.Result, Failures: row.Failures,
		PushedAt: row.PushedAt, DueAt: row.DueAt, EndedAt: row.EndedAt,
		Waits: row.Waits, InGroup: row.State == adapters.StateInGroup, Dormant: row.State == adapters.StateDormant,
		Superseded: row.Superseded,
		Skipped:    wasSkipped(row), Unique: row.Unique, Held: row.Holds > 0,
	}
	task.Tree, task.Delay, task.Tracked = "", 0, row.State == adapters.StateForwarded
	if own := row.OwnStatus(); own != task.Status {
		task.OwnStatus = own
		explain(&task, row.Cause)
	}
	if task.Tracked && task.Status == adapters.Waiting && row.DueAt.After(time.Now()) {
		task.Status = adapters.Pending // the broker serves the delay
	}
	if len(row.Links) > 0 {
		task.Queue = d.queueOf(row)
	}
	if parent, ok := parentOf(row); ok {
		task.Parent = parent.id()
	}
	for _, dependencies := range dependenciesOf(row) {
		task.Dependencies += dependencies.Last - dependencies.First + 1
	}
	for _, link := range row.Links {
		if kind := followUpKind(&link); kind != "" {
			task.FollowUps = append(task.FollowUps, adapters.FollowUp{Kind: kind, ID: link.ID(link.First)})
		}
	}
	counted := map[string]int{} // by prefix, since the spans of a migrated tree may overlap
	for _, children := range slices.SortedFunc(slices.Values(childrenOf(row)), func(a, b span) int { return a.First - b.First }) {
		task.Children += max(children.Last-max(children.First-1, counted[children.Prefix]), 0)
		counted[children.Prefix] = max(counted[children.Prefix], children.Last)
	}
	return task
}

// queueOf returns the application's name for the queue of a row.
func (d *Driver) queueOf(row *adapters.Row) string {
	if queue := parsePosition(row.Tree).queue; queue != "" {
		return queue
	}
	if row.Queue == d.config.Table || row.Queue == d.config.OtherTable {
		return d.config.Queue
	}
	return row.Queue // a plain task that became a root knows no other
}
