// Package migrate copies what version 1 stored into the rows and records of version 2.
//
// In version 1 a task of a tree, a unique task or a task beside another broker had a
// record (records.go) as well as its message. This package makes one row of the two
// (tree.go), or a mirror record (plain.go). An adapter does the rest: it shuts old
// processes out before [Copy], and deletes the old data after it.
//
// The old data does not change meanwhile, and every write can be repeated. So a copy may
// be killed at any point, and any number of processes may make it at once.
package migrate

import (
	"context"
	"encoding/json"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// One step reads or writes so many tasks or records, and stops early at so many bytes.
const (
	StepSize  = 500
	StepBytes = 2 << 20
)

// Queue is a queue of version 1.
type Queue struct {
	Name   string
	Paused bool
}

// Record is a record of version 1. A missing one has no value.
type Record struct {
	Value   []byte
	Expires time.Time // zero for never
}

// Source is the data of version 1.
type Source interface {
	// Tasks returns a step's worth of a queue's tasks after a position, in the order of
	// their pushes, and the position of the last. At the end that is zero.
	Tasks(ctx context.Context, queue string, after int64) (rows []adapters.Row, last int64, err error)

	// Task returns one task, with no state if it is missing.
	Task(ctx context.Context, queue, id string) (adapters.Row, error)

	// Keys returns, in order, up to [StepSize] keys after one, whose partitions have a prefix.
	Keys(ctx context.Context, prefix string, after adapters.Key) ([]adapters.Key, error)

	// Records returns a record for each of up to [StepSize] keys.
	Records(ctx context.Context, keys []adapters.Key) ([]Record, error)
}

// HeldKey is a unique key that is held until a time.
type HeldKey struct {
	adapters.UniqueKey
	Until time.Time
}

// Target is the store of version 2. Its tables must refuse writes once some process has
// finished the copy, or one that had stalled could bring back a task that has run since.
// On Redis such a process may still write records, held keys and usage.
type Target interface {
	adapters.Store

	// Prepare comes before the first write to a table.
	Prepare(ctx context.Context, table string) error

	// These two leave alone what the store has already.
	HoldKeys(ctx context.Context, keys []HeldKey) error
	SetUsage(ctx context.Context, byScope map[string]limits.Usage) error
}

// Config describes a copy.
type Config struct {
	Source  Source
	Target  Target
	Queues  []Queue // the same, in the same order, for every process
	Options adapters.ConnectOptions
}

// The copy keeps notes in the target, which expire by themselves.
const (
	notesPart    = "migration"
	progressNote = "progress"
	notesTTL     = 30 * 24 * time.Hour
)

// progress is how far the copy has come, so that a short-lived process adds to it.
type progress struct {
	Stage int          `json:"stage"`
	Task  int64        `json:"task"`
	Key   adapters.Key `json:"key"`
}

// stage takes one step from a position, which it advances, and tells whether that was its last.
type stage func(ctx context.Context, at *progress) (done bool, err error)

type copier struct {
	Config
	writer
	now    time.Time         // on the store's clock, at the start of the step
	tables map[string]string // by the application's name for a queue
	local  map[string]bool   // the names of the Queues
	copied map[string]bool   // the roots of the trees that this process has dealt with
}

func newCopier(config Config) *copier {
	c := &copier{Config: config, writer: newWriter(config.Target), tables: map[string]string{}, local: map[string]bool{}, copied: map[string]bool{}}
	for _, queue := range config.Queues {
		c.local[queue.Name] = true
	}
	return c
}

// Copy goes on from where the last one stopped, to the end.
func Copy(ctx context.Context, config Config) error {
	c := newCopier(config)
	var stages []stage
	for _, queue := range c.Queues {
		stages = append(stages, c.noteTables(queue))
	}
	stages = append(stages, c.records(uniquePrefix, c.copyHeldKeys), c.records(limitsPart, c.copyUsage), c.records(pausePrefix, c.copyPauses))
	for _, queue := range c.Queues {
		stages = append(stages, c.tasks(queue))
	}
	stages = append(stages, c.records(treePrefix, c.copyTrees))

	for at := (progress{}); ; {
		notes, now, err := c.Target.Get(ctx, []adapters.Key{{Part: notesPart, Name: progressNote}})
		if err != nil {
			return err
		}
		c.now = now
		var noted progress
		if json.Unmarshal(notes[0].Value, &noted) == nil && at == (progress{}) {
			at = noted
		}
		if at.Stage >= len(stages) {
			return nil
		}
		if err := c.step(ctx, stages[at.Stage], &at); err != nil {
			return err
		}
	}
}

func (c *copier) step(ctx context.Context, do stage, at *progress) error {
	done, err := do(ctx, at)
	if err == nil {
		err = c.flush(ctx)
	}
	if err != nil {
		return err
	}
	if done {
		*at = progress{Stage: at.Stage + 1}
	}
	value, _ := json.Marshal(at) // numbers and strings always encode
	return c.writeNote(ctx, adapters.Write{Name: progressNote, Expect: adapters.AnyVersion, Value: value, TTL: notesTTL})
}

func (c *copier) writeNote(ctx context.Context, note adapters.Write) error {
	return batch.First(c.Target.Commit(ctx, []adapters.Txn{{Part: notesPart, Writes: []adapters.Write{note}}}))
}

// CopyQueue copies a queue that an old process has created since the copy. Such a process
// could write no record, so the queue's tasks are all that there is.
func CopyQueue(ctx context.Context, source Source, target Target, queue Queue) error {
	w := newWriter(target)
	if queue.Paused {
		if err := w.pause(ctx, queue.Name); err != nil {
			return err
		}
	}
	for after := int64(0); ; {
		rows, last, err := source.Tasks(ctx, queue.Name, after)
		for i := 0; i < len(rows) && err == nil; i++ {
			if !isFinishedCopy(&rows[i]) {
				err = w.addRow(ctx, rows[i])
			}
		}
		if err != nil {
			return err
		}
		if last == 0 {
			return w.flush(ctx)
		}
		after = last
	}
}

// tasks is the stage for a queue's own tasks. A tree takes the place of its first task
// there, which keeps the order of listings.
func (c *copier) tasks(queue Queue) stage {
	return func(ctx context.Context, at *progress) (bool, error) {
		rows, last, err := c.Source.Tasks(ctx, queue.Name, at.Task)
		if err != nil {
			return false, err
		}
		if last == 0 && queue.Paused {
			return true, c.pause(ctx, queue.Name)
		}
		keys := make([]adapters.Key, len(rows))
		for i := range rows {
			keys[i] = nodeKey(rootOf(&rows[i].Message), 0)
		}
		roots, err := c.Source.Records(ctx, keys)
		for i := 0; i < len(roots) && err == nil; i++ {
			err = c.copyTask(ctx, rows[i], keys[i], roots[i])
		}
		at.Task = last
		return last == 0, err
	}
}

func (c *copier) copyTask(ctx context.Context, row adapters.Row, key adapters.Key, record Record) error {
	if row.Tracked && c.copied[rootOf(&row.Message)] {
		return nil
	}
	if len(record.Value) == 0 && isFinishedCopy(&row) {
		return nil
	}
	root := c.decodeNode(key, record)
	if root == nil || root.Ledger.Expiring || root.message.Tracked != row.Tracked && row.ID == root.message.ID {
		return c.addRow(ctx, row) // it is plain, or the copy of a task whose store is elsewhere
	}
	if !row.Tracked { // its job has added children, unless another queue has used the same id
		table, err := c.tableOf(ctx, root.Queue, root)
		if err != nil {
			return err
		}
		if table != row.Queue || root.Ledger.Last == 0 {
			return c.addRow(ctx, row)
		}
	}
	return c.copyTree(ctx, root)
}

// isFinishedCopy tells whether a task has run and has its record in some store. If that is
// another, its migration makes a row for the task, which would then be counted twice.
func isFinishedCopy(row *adapters.Row) bool { return row.Tracked && row.State == adapters.StateRan }

// records is the stage for the records whose partitions have a prefix.
func (c *copier) records(prefix string, do func(context.Context, []adapters.Key) error) stage {
	return func(ctx context.Context, at *progress) (bool, error) {
		keys, err := c.Source.Keys(ctx, prefix, at.Key)
		if err != nil || len(keys) == 0 {
			return true, err
		}
		at.Key = keys[len(keys)-1]
		return false, do(ctx, keys)
	}
}

func (c *copier) warn(message string) {
	if c.Options.Warn != nil {
		c.Options.Warn(message)
	}
}
