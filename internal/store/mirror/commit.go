package mirror

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
)

// step is what the store is told of one task: a record's write, a row, or both.
type step struct {
	record *adapters.Write

	// insertion goes into the local table, in one transaction with the record.
	insertion *adapters.Insertion

	// update is for a row of this table. The record is written after it, if it succeeds.
	update *adapters.Update
	table  string

	ends bool // once it is committed, the store has the task's end
}

// commit takes each kind of step in one call, and returns an entry for each step.
func (d *Driver) commit(ctx context.Context, steps []step) []error {
	errs := make([]error, len(steps))
	note := func(positions []int, answers []error) {
		for n, err := range answers {
			errs[positions[n]] = err
		}
	}

	for _, table := range d.tables {
		var updates []adapters.Update
		var positions []int
		for i, s := range steps {
			if s.update != nil && s.table == table.TableName() {
				updates, positions = append(updates, *s.update), append(positions, i)
			}
		}
		if len(updates) > 0 {
			note(positions, table.Table().Update(ctx, updates))
		}
	}

	var txns []adapters.Txn
	var insertions []adapters.Insertion
	var writing, inserting []int
	for i, s := range steps {
		switch {
		case s.insertion != nil:
			s.insertion.Record = s.record
			insertions, inserting = append(insertions, *s.insertion), append(inserting, i)
		case s.record != nil && errs[i] == nil:
			txns, writing = append(txns, adapters.Txn{Part: d.part(), Writes: []adapters.Write{*s.record}}), append(writing, i)
		}
	}
	if len(txns) > 0 {
		note(writing, d.config.Store.Commit(ctx, txns))
	}
	if len(insertions) > 0 {
		note(inserting, d.tables[0].Table().Insert(ctx, insertions))
	}
	return errs
}

// snapshot is what the store has of a delivered task.
type snapshot struct {
	record Record
	row    adapters.Row // read only if the task may have one
	now    int64
}

// readSnapshots reads the records and rows of deliveries.
func (d *Driver) readSnapshots(ctx context.Context, deliveries []*adapters.Delivery, mayHaveRow func(*adapters.Delivery) bool) ([]snapshot, error) {
	ids := make([]string, len(deliveries))
	var withRows []string
	for i, delivery := range deliveries {
		ids[i] = delivery.ID
		if mayHaveRow(delivery) {
			withRows = append(withRows, delivery.ID)
		}
	}
	records, now, err := d.readRecords(ctx, ids)
	if err != nil {
		return nil, err
	}
	rows, err := d.rows.Lookup(ctx, withRows, false)
	if err != nil {
		return nil, err
	}
	snapshots := make([]snapshot, len(deliveries))
	for i, delivery := range deliveries {
		snapshots[i] = snapshot{record: records[i], now: now}
		if !mayHaveRow(delivery) {
			continue
		}
		// A row that is itself a copy, or of another queue's tree, is not this task's.
		if row := rows[0]; !row.Tracked && (row.Queue == d.config.Queue || row.Queue == d.outbox) {
			snapshots[i].row = row
		}
		rows = rows[1:]
	}
	return snapshots, nil
}
