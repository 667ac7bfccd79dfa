package tasks

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/slmq/go-slmq/adapters"
)

// listRelated lists the tasks that have a relation to one. Every task of a wide tree may ask, so it
// reads no row but those on the way, and leaves out the progress of trees.
func (d *Driver) listRelated(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	rows, err := d.Lookup(ctx, []string{query.Of}, false)
	if err != nil {
		return page, err
	}
	switch row := &rows[0]; {
	case row.State == 0:
		err = adapters.ErrNotFound
	case query.Relation == adapters.ParentOf:
		rows, err = d.readParent(ctx, row)
	case query.Relation == adapters.RootOf:
		rows[0], err = d.readRoot(ctx, row)
	case query.Relation == adapters.KeyHolderOf:
		return d.listKeyHolder(ctx, row)
	case query.Relation == adapters.DependenciesOf:
		rows, page.Next, err = d.readDependencies(ctx, row, query)
	default:
		err = adapters.Unsupported("there is no relation %q", query.Relation)
	}
	if err != nil {
		return adapters.Page{}, err
	}
	for i := range rows {
		if rows[i].State == 0 {
			continue
		}
		task := d.describe(&rows[i])
		if rows[i].Open == 0 {
			task.Progress = ownProgress(&rows[i])
		}
		page.Tasks = append(page.Tasks, task)
	}
	return page, nil
}

func (d *Driver) listKeyHolder(ctx context.Context, row *adapters.Row) (adapters.Page, error) {
	tops, err := d.readTops(ctx, []adapters.Row{*row})
	if err != nil || tops[0].Unique == "" {
		return adapters.Page{}, err
	}
	top := &tops[0]
	holder, err := d.tableOf(top.Queue).KeyHolder(ctx, top.Unique)
	if err != nil || holder == "" || holder == top.ID {
		return adapters.Page{}, err
	}
	return adapters.Page{Tasks: []adapters.Task{{Message: adapters.Message{ID: holder}}}}, nil
}

func (d *Driver) readParent(ctx context.Context, row *adapters.Row) ([]adapters.Row, error) {
	parent, ok := parentOf(row)
	if !ok {
		return nil, nil
	}
	return d.read(ctx, []address{parent})
}

// readRoot goes from a row to its top, and from a follow-up to the top that it holds, until there is none.
// The row that it returns has no state if one on the way is gone.
func (d *Driver) readRoot(ctx context.Context, row *adapters.Row) (adapters.Row, error) {
	for {
		above, ok := linked(row, adapters.OnRan, adapters.AddRun)
		if !ok {
			above, ok = linked(row, adapters.OnRetired, adapters.SubtractHold)
		}
		if !ok {
			return *row, nil
		}
		rows, err := d.read(ctx, []address{above})
		if err != nil {
			return adapters.Row{}, err
		}
		row = &rows[0]
	}
}

// readDependencies reads a page of them. The cursor is the number of the first.
func (d *Driver) readDependencies(ctx context.Context, row *adapters.Row, query adapters.Query) (rows []adapters.Row, next string, err error) {
	first, err := strconv.Atoi(cmp.Or(query.Cursor, "0"))
	if err != nil {
		return nil, "", fmt.Errorf("%.40q is not the cursor of a page of dependencies", query.Cursor)
	}
	var addresses []address
	for _, s := range dependenciesOf(row) {
		for number := max(s.First, first); number <= s.Last && next == ""; number++ {
			if len(addresses) == query.Limit {
				next = strconv.Itoa(number)
			} else {
				addresses = append(addresses, address{s.Table, s.Prefix, number})
			}
		}
	}
	rows, err = d.read(ctx, addresses)
	return rows, next, err
}
