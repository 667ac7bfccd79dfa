package migrate

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// writer gathers rows and records, and writes them a step at a time. Each row is an
// insertion of its own, so that a repeat adds whatever is missing.
type writer struct {
	target   Target
	prepared map[string]adapters.Table

	insertions   map[string][]adapters.Insertion // by table
	txns         []adapters.Txn
	count, bytes int
}

func newWriter(target Target) writer {
	return writer{target: target, prepared: map[string]adapters.Table{}, insertions: map[string][]adapters.Insertion{}}
}

func (w *writer) table(ctx context.Context, name string) (adapters.Table, error) {
	if w.prepared[name] == nil {
		if err := w.target.Prepare(ctx, name); err != nil {
			return nil, err
		}
		w.prepared[name] = w.target.Table(name, adapters.History{}) // only claims and outcomes trim
	}
	return w.prepared[name], nil
}

func (w *writer) pause(ctx context.Context, name string) error {
	table, err := w.table(ctx, name)
	if err != nil {
		return err
	}
	return table.Pause(ctx, true)
}

func (w *writer) addRow(ctx context.Context, row adapters.Row) error {
	w.insertions[row.Queue] = append(w.insertions[row.Queue], adapters.Insertion{Rows: []adapters.Row{row}})
	return w.added(ctx, len(row.Payload)+len(row.Result))
}

// addRecord creates a record, unless it exists.
func (w *writer) addRecord(ctx context.Context, part string, write *adapters.Write) error {
	w.txns = append(w.txns, adapters.Txn{Part: part, Writes: []adapters.Write{*write}})
	return w.added(ctx, len(write.Value))
}

func (w *writer) added(ctx context.Context, bytes int) error {
	w.count, w.bytes = w.count+1, w.bytes+bytes
	if w.count < StepSize && w.bytes < StepBytes {
		return nil
	}
	return w.flush(ctx)
}

// insertNow tells how the insertion of one row went.
func (w *writer) insertNow(ctx context.Context, row adapters.Row) error {
	if err := w.flush(ctx); err != nil {
		return err
	}
	return batch.First(w.insert(ctx, row.Queue, []adapters.Insertion{{Rows: []adapters.Row{row}}}))
}

func (w *writer) insert(ctx context.Context, name string, insertions []adapters.Insertion) []error {
	table, err := w.table(ctx, name)
	if err != nil {
		return batch.Fail(len(insertions), err)
	}
	return table.Insert(ctx, insertions)
}

func (w *writer) flush(ctx context.Context) error {
	for name, insertions := range w.insertions {
		// Should two tasks have one key, both were accepted, and so both run.
		var keyless []adapters.Insertion
		for i, err := range w.insert(ctx, name, insertions) {
			if errors.Is(err, adapters.ErrDuplicate) {
				insertions[i].Rows[0].Unique = ""
				keyless = append(keyless, insertions[i])
			} else if err != nil {
				return err
			}
		}
		if len(keyless) > 0 {
			if err := batch.First(w.insert(ctx, name, keyless)); err != nil {
				return err
			}
		}
	}
	if len(w.txns) > 0 {
		for _, err := range w.target.Commit(ctx, w.txns) {
			if err != nil && !errors.Is(err, adapters.ErrConflict) {
				return err
			}
		}
	}
	clear(w.insertions)
	w.txns, w.count, w.bytes = nil, 0, 0
	return nil
}
