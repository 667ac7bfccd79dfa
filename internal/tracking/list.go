package tracking

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// rollCursor is the form of a cursor beyond the broker's list: a roll, and the
// last task that was read of it.
const rollCursor = "roll %d %d %q"

// List implements [adapters.Inspector]. In either order, the broker's tasks come
// first, and then those of the rolls.
func (d *Driver) List(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	if query.Parent != "" || query.Tree != "" {
		return d.listTree(ctx, query)
	}
	var first int
	var after ref
	_, err = fmt.Sscanf(query.Cursor, rollCursor, &first, &after.number, &after.root)
	if err != nil && (query.Status != adapters.Success || !d.broker.Records || query.Cursor != "") {
		first, after = 0, ref{}
		if page, err = d.listBroker(ctx, query); err != nil || page.Next != "" {
			return page, err
		}
	}
	for i, r := range rolls {
		// Without a status, a task that has run keeps its place in the broker's list.
		if i < first || query.Status != r.status && (query.Status != "" || r.ran) {
			continue
		}
		room := max(query.Limit-len(page.Tasks), 0)
		refs, err := d.readRoll(ctx, r, after, query.Order, room+1)
		if err == nil {
			err = d.addToPage(ctx, &page, refs[:min(room, len(refs))], r, query)
		}
		if err != nil && !errors.Is(err, adapters.ErrNotFound) { // nobody has used the store yet
			return adapters.Page{}, err
		}
		if len(refs) > room {
			if room > 0 {
				after = refs[room-1]
			}
			page.Next = fmt.Sprintf(rollCursor, i, after.number, after.root)
			break
		}
		after = ref{}
	}
	return page, nil
}

// addToPage adds those of a roll's tasks that the query selects.
func (d *Driver) addToPage(ctx context.Context, page *adapters.Page, refs []ref, r roll, query adapters.Query) error {
	tasks := make([]adapters.Task, len(refs))
	errs := d.visitRefs(ctx, refs, func(t *tree, n *node, i int) error {
		tasks[i] = t.describe(n)
		return nil
	})
	for i, task := range tasks {
		if err := batch.At(errs, i); err != nil && !errors.Is(err, adapters.ErrNotFound) {
			return err
		}
		if task.Status == r.status && task.Job == cmp.Or(query.Job, task.Job) && task.Profile == cmp.Or(query.Profile, task.Profile) {
			page.Tasks = append(page.Tasks, task)
		}
	}
	return nil
}

// listBroker corrects a page of the broker's list by the records of its tasks.
func (d *Driver) listBroker(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := d.inspector.List(ctx, query)
	if err != nil {
		return page, err
	}
	var ids []string
	var positions []int
	for i, task := range page.Tasks {
		if mayHaveRecord(task) {
			ids, positions = append(ids, task.ID), append(positions, i)
		}
	}
	errs := d.visit(ctx, ids, func(t *tree, n *node, i int) error {
		known, task := t.describe(n), &page.Tasks[positions[i]]
		task.Queue, task.Parent, task.Children, task.Progress = known.Queue, known.Parent, known.Children, known.Progress
		if task.Status == adapters.Finished {
			task.Status, task.Error, task.EndedAt = known.Status, known.Error, known.EndedAt
		}
		return nil
	})
	for i, err := range errs {
		if task := &page.Tasks[positions[i]]; errors.Is(err, errGone) && task.Status == adapters.Finished {
			task.Status = "" // a copy that was turned away
		} else if err != nil && !errors.Is(err, adapters.ErrNotFound) {
			return adapters.Page{}, err
		}
	}
	page.Tasks = slices.DeleteFunc(page.Tasks, func(task adapters.Task) bool {
		return task.Status == "" || query.Status != "" && task.Status != query.Status
	})
	return page, nil
}

// mayHaveRecord tells whether the store may know better than the broker's list.
func mayHaveRecord(task adapters.Task) bool {
	return task.Tracked || task.Status == adapters.Finished
}

// listTree lists a task's children, or the task and its descendants, parents first.
func (d *Driver) listTree(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	id, descend := query.Parent, query.Tree != ""
	if descend {
		id = query.Tree
	}
	resumed, err := parseCursor(query.Cursor)
	if err != nil {
		return page, err
	}
	err = batch.First(d.visit(ctx, []string{id}, func(t *tree, n *node, _ int) error {
		rest := slices.Clone(resumed)
		if rest == nil && descend {
			rest.push(only(n.number))
		} else if rest == nil {
			rest.push(n.Children...)
		}
		page = t.page(rest, descend, query.Limit)
		return nil
	}))
	if errors.Is(err, errNoRecord) { // a plain task is a tree of one
		task, err := d.Find(ctx, id)
		if task.Payload = nil; err == nil && descend {
			page.Tasks = append(page.Tasks, task)
		}
		return page, err
	}
	return page, err
}

func (t *tree) page(rest walk, descend bool, limit int) (page adapters.Page) {
	for ; len(rest) > 0 && limit > 0; limit-- {
		if n := t.next(&rest, descend); n != nil && !n.Deleted {
			page.Tasks = append(page.Tasks, t.describe(n))
		}
	}
	if len(rest) > 0 {
		cursor, _ := json.Marshal(rest) // integers always encode
		page.Next = string(cursor)
	}
	return page
}

func parseCursor(cursor string) (rest walk, err error) {
	if cursor == "" {
		return nil, nil
	}
	err = json.Unmarshal([]byte(cursor), &rest)
	if err != nil || len(rest) == 0 || slices.ContainsFunc(rest, func(s span) bool { return s.From < 0 || s.To <= s.From }) {
		return nil, fmt.Errorf("%.40q is not the cursor of a page of a tree", cursor)
	}
	return rest, nil
}
