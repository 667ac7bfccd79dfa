package migrate

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/mirror"
)

// noteTables is the stage that learns, from a queue's unfinished tasks, which of the application's
// queues it serves. It comes before all writes, since a key or a child may have no message that
// tells its table, and a wrong guess at that would part a queue's tasks from their workers.
func (c *copier) noteTables(queue Queue) stage {
	return func(ctx context.Context, at *progress) (bool, error) {
		rows, last, err := c.Source.Tasks(ctx, queue.Name, at.Task)
		if err != nil {
			return false, err
		}
		var keys []adapters.Key
		for i := range rows {
			if rows[i].Tracked && rows[i].State != adapters.StateRan {
				keys = append(keys, nodeKey(splitID(&rows[i].Message)))
			}
		}
		records, err := c.Source.Records(ctx, keys)
		for i := 0; i < len(records) && err == nil; i++ {
			if n := c.decodeNode(keys[i], records[i]); n != nil {
				err = c.noteTable(ctx, n, queue.Name)
			}
		}
		at.Task = last
		return last == 0, err
	}
}

// noteTable notes that a task's message is in a table. If its queue has messages in another
// too, as after a change of its "name", the configuration decides where they all go.
func (c *copier) noteTable(ctx context.Context, n *node, table string) error {
	noted, err := c.tableOf(ctx, n.Queue, n)
	if err != nil || noted == table {
		return err
	}
	configured, err := c.configuredTable(n.Queue)
	if err != nil {
		return err
	}
	if !c.isLocal(configured) {
		return fmt.Errorf(`queue %q has unfinished tasks under the names %q and %q: set its "name" to the one that its workers use, `+
			`and run "slmq migrate" again`, n.Queue, noted, table)
	}
	if configured == noted {
		return nil
	}
	c.tables[n.Queue] = configured
	note := tableNote(n.Queue, configured)
	note.Expect = adapters.AnyVersion
	return c.writeNote(ctx, note)
}

func tableNote(queue, table string) adapters.Write {
	return adapters.Write{Name: "table/" + queue, Value: []byte(table), TTL: notesTTL}
}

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
	note := tableNote(queue, table)
	err = c.writeNote(ctx, note)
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
	return c.configuredTable(queue)
}

func (c *copier) configuredTable(queue string) (string, error) {
	if c.Options.StoreQueue == nil {
		return queue, nil
	}
	return c.Options.StoreQueue(queue)
}

// isLocal tells whether a table's queue had its messages in this store, and not at another broker.
func (c *copier) isLocal(table string) bool { return c.local[table] }

// isOutbox tells whether the rows of a queue's table are forwarded to its broker.
func isOutbox(queue, table string) bool { return table == mirror.OutboxPrefix+queue }
