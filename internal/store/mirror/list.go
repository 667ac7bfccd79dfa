package mirror

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// tableCursor is the place of a listing that is past the broker's tasks.
type tableCursor struct {
	table  int
	cursor string // the table's own

	// incomplete is why the broker could not show all of its tasks, if so. That error ends the listing.
	incomplete string
}

const tableCursorForm = "table %d %q %q"

func (c tableCursor) String() string {
	return fmt.Sprintf(tableCursorForm, c.table, c.cursor, c.incomplete)
}

func parseTableCursor(text string) (c tableCursor, ok bool) {
	if _, err := fmt.Sscanf(text, tableCursorForm, &c.table, &c.cursor, &c.incomplete); err != nil || c.table < 0 {
		return tableCursor{}, false
	}
	return c, true
}

// List implements [adapters.Inspector]. In either order, the broker's tasks come first.
func (d *Driver) List(ctx context.Context, query adapters.Query) (page adapters.Page, err error) {
	if query.IsOfTree() {
		return d.listTree(ctx, query)
	}
	at, pastBroker := parseTableCursor(query.Cursor)
	if !pastBroker {
		page, err = d.listBroker(ctx, query)
		if errors.Is(err, adapters.ErrIncomplete) {
			at.incomplete = strings.TrimPrefix(err.Error(), adapters.ErrIncomplete.Error()+": ")
		} else if err != nil || page.Next != "" {
			return page, err
		}
	}

	for ; at.table < len(d.tables); at.table, at.cursor = at.table+1, "" {
		rest := query
		rest.Cursor, rest.Limit = at.cursor, max(query.Limit-len(page.Tasks), 1)
		part, err := d.tables[at.table].List(ctx, rest)
		if err != nil && !errors.Is(err, adapters.ErrNotFound) { // then nobody has used the store yet
			return adapters.Page{}, err
		}
		if len(page.Tasks) == query.Limit && (len(part.Tasks) > 0 || part.Next != "") {
			page.Next = at.String()
			return page, nil
		}
		page.Tasks, at.cursor = append(page.Tasks, part.Tasks...), part.Next
		if part.Next != "" {
			page.Next = at.String()
			return page, nil
		}
	}

	if at.incomplete == "" {
		return page, nil
	}
	if len(page.Tasks) == 0 {
		return page, fmt.Errorf("%w: %s", adapters.ErrIncomplete, at.incomplete)
	}
	page.Next = at.String()
	return page, nil
}

func (d *Driver) listTree(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	page, err := d.rows.List(ctx, query)
	if err == nil {
		return page, d.overlayCopies(ctx, page.Tasks)
	}
	if !errors.Is(err, adapters.ErrNotFound) || query.Of != "" || len(query.IDs) > 0 {
		return page, err
	}
	task, err := d.find(ctx, query.Tree+query.Parent, false) // a plain task is a tree of one
	if err == nil && query.Tree != "" {
		task.Payload = nil
		page.Tasks = append(page.Tasks, task)
	}
	return page, err
}
