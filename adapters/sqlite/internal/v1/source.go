package v1

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/migrate"
)

// Source is the [migrate.Source] of a file whose tables are set aside.
type Source struct {
	DB  DB
	Now func() time.Time
}

// Queues returns every queue that had its tasks in the file.
func (s Source) Queues(ctx context.Context) (queues []migrate.Queue, err error) {
	err = s.DB.Read(ctx, func(tx Tx) {
		queues = nil
		for r := range tx.Query(`SELECT queue, queue IN v1_pauses FROM (SELECT queue FROM v1_counts UNION SELECT queue FROM v1_pauses) ORDER BY 1`) {
			queues = append(queues, migrate.Queue{Name: r.Text(), Paused: r.Int() == 1})
		}
	})
	return queues, err
}

const selectTasks = `SELECT seq, id, v1_tasks.queue, profile, priority, awaited, attempts, lost, unknown, error,
	pushed, due, result, state, at, lane, header, payload FROM v1_tasks JOIN v1_bodies USING (seq) WHERE `

// Tasks implements [migrate.Source].
func (s Source) Tasks(ctx context.Context, queue string, after int64) (rows []adapters.Row, last int64, err error) {
	err = s.DB.Read(ctx, func(tx Tx) {
		rows, last = readTasks(tx, `v1_tasks.seq > ? AND v1_tasks.queue = ? ORDER BY v1_tasks.seq`, after, queue)
	})
	return rows, last, err
}

// Task implements [migrate.Source].
func (s Source) Task(ctx context.Context, queue, id string) (row adapters.Row, err error) {
	err = s.DB.Read(ctx, func(tx Tx) {
		if rows, _ := readTasks(tx, `id = ? AND v1_bodies.queue = ?`, id, queue); len(rows) > 0 {
			row = rows[0]
		}
	})
	return row, err
}

func readTasks(tx Tx, condition string, args ...any) (rows []adapters.Row, last int64) {
	bytes := 0
	for r := range tx.Query(selectTasks+condition, args...) {
		last = r.Int()
		row := readTask(r)
		if row.Error != "" {
			for f := range tx.Query(`SELECT attempt, at, error FROM v1_failures WHERE seq = ? ORDER BY n`, last) {
				row.Failures = append(row.Failures, adapters.Failure{Attempt: int(f.Int()), At: time.UnixMicro(f.Int()), Error: f.Text()})
			}
		}
		rows, bytes = append(rows, row), bytes+len(row.Payload)+len(row.Result)
		if len(rows) == migrate.StepSize || bytes >= migrate.StepBytes {
			break
		}
	}
	return rows, last
}

func readTask(r Row) (row adapters.Row) {
	row.ID, row.Queue, row.Profile, row.Priority, row.Awaited = r.Text(), r.Text(), r.Text(), int32(r.Int()), r.Int() != 0
	row.Tally, row.Error = adapters.Tally{Attempts: int(r.Int()), Lost: int(r.Int()), Unknown: time.Duration(r.Int())}, r.Text()
	row.PushedAt, row.DueAt, row.Result = time.UnixMicro(r.Int()), time.UnixMicro(r.Int()), r.Bytes()
	state, at := r.Text(), time.UnixMicro(r.Int())
	switch state {
	case "finished", "kept":
		row.State, row.EndedAt = adapters.StateRan, at
	case "failed":
		row.State, row.EndedAt = adapters.StateBuried, at
	case "running":
		migrate.Recover(&row, at)
	default:
		row.State = adapters.StateReady
	}
	migrate.SetBody(&row, r.Text(), slices.Concat(r.Bytes(), r.Bytes()))
	return row
}

// Keys implements [migrate.Source].
func (s Source) Keys(ctx context.Context, prefix string, after adapters.Key) (keys []adapters.Key, err error) {
	if after.Part == "" {
		after.Part = prefix
	}
	err = s.DB.Read(ctx, func(tx Tx) {
		keys = nil
		for r := range tx.Query(`SELECT part, name FROM v1_records WHERE (part, name) > (?, ?) AND part < ? ORDER BY part, name LIMIT ?`,
			after.Part, after.Name, prefix+"\xff", migrate.StepSize) {
			keys = append(keys, adapters.Key{Part: r.Text(), Name: r.Text()})
		}
	})
	return keys, err
}

// Records implements [migrate.Source].
func (s Source) Records(ctx context.Context, keys []adapters.Key) ([]migrate.Record, error) {
	records, now := make([]migrate.Record, len(keys)), s.Now().UnixMicro()
	err := s.DB.Read(ctx, func(tx Tx) {
		for i, key := range keys {
			for r := range tx.Query(`SELECT value, expires FROM v1_records WHERE part = ? AND name = ? AND (expires IS NULL OR expires > ?)`,
				key.Part, key.Name, now) {
				records[i].Value = r.Bytes()
				if expires := r.Int(); expires != 0 {
					records[i].Expires = time.UnixMicro(expires)
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}
