package migrate

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/mirror"
)

// tableOf returns the table for the rows of a queue that the application names. The first
// process to decide that notes it, since another may have another configuration.
// A sample, which may be nil, is a task that was sent to that queue.
func (c *copier) tableOf(ctx context.Context, queue string, sample *node) (string, error) {
	if table, known := c.tables[queue]; known {
		return table, nil
	}
	table, err := c.chooseTable(ctx, queue, sample)
	if err != nil {
		return "", err
	}
	note := adapters.Write{Name: "table/" + queue, Value: []byte(table), TTL: notesTTL}
	err = batch.First(c.Target.Commit(ctx, []adapters.Txn{{Part: notesPart, Writes: []adapters.Write{note}}}))
	if errors.Is(err, adapters.ErrConflict) {
		var notes []adapters.Record
		notes, _, err = c.Target.Get(ctx, []adapters.Key{{Part: notesPart, Name: note.Name}})
		if err == nil {
			table = string(notes[0].Value)
		}
	}
	if err != nil {
		return "", err
	}
	c.tables[queue] = table
	return table, nil
}

// chooseTable trusts the place of the sample's message over the configuration.
func (c *copier) chooseTable(ctx context.Context, queue string, sample *node) (string, error) {
	for i := 0; i < len(c.Queues) && sample != nil && sample.message.Tracked; i++ {
		row, err := c.Source.Task(ctx, c.Queues[i].Name, sample.message.ID)
		if err != nil || row.Tracked {
			return row.Queue, err
		}
	}
	if c.Options.StoreQueue == nil {
		return queue, nil
	}
	return c.Options.StoreQueue(queue), nil
}

// isLocal tells whether a table's queue had its messages in this store, and not at another broker.
func (c *copier) isLocal(table string) bool { return c.local[table] }

// isOutbox tells whether the rows of a queue's table are forwarded to its broker.
func isOutbox(queue, table string) bool {
	outbox, _ := mirror.TableOf(queue, adapters.Capabilities{Ordered: true}, nil)
	return table == outbox
}
