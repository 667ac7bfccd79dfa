package tasks

import (
	"context"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// inChunks groups positions by table name, and calls do with at most a page of each.
func (d *Driver) inChunks(tables []string, do func(table adapters.Table, positions []int) error) error {
	byTable := map[string][]int{}
	for i, table := range tables {
		byTable[table] = append(byTable[table], i)
	}
	for table, positions := range byTable {
		for chunk := range slices.Chunk(positions, adapters.MaxPage) {
			if err := do(d.tableOf(table), chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// read returns a row for each address, without its payload.
func (d *Driver) read(ctx context.Context, addresses []address) ([]adapters.Row, error) {
	return d.readRows(ctx, addresses, false)
}

func (d *Driver) readRows(ctx context.Context, addresses []address, whole bool) ([]adapters.Row, error) {
	rows, tables := make([]adapters.Row, len(addresses)), make([]string, len(addresses))
	for i, a := range addresses {
		tables[i] = a.table
	}
	return rows, d.inChunks(tables, func(table adapters.Table, positions []int) error {
		ids := make([]string, len(positions))
		for n, i := range positions {
			ids[n] = addresses[i].id()
		}
		found, err := table.Read(ctx, ids, whole)
		for n := 0; n < len(found) && err == nil; n++ {
			rows[positions[n]] = found[n]
		}
		return err
	})
}

// readTops returns the top of each row's tree, which may be the row itself.
func (d *Driver) readTops(ctx context.Context, rows []adapters.Row) ([]adapters.Row, error) {
	var addresses []address
	positions := map[address]int{}
	for i := range rows {
		top := topOf(&rows[i])
		if _, known := positions[top]; rows[i].Member && !known {
			positions[top], addresses = len(addresses), append(addresses, top)
		}
	}
	found, err := d.read(ctx, addresses)
	if err != nil {
		return nil, err
	}
	tops := slices.Clone(rows)
	for i := range rows {
		if rows[i].Member {
			tops[i] = found[positions[topOf(&rows[i])]]
		}
	}
	return tops, nil
}

// Lookup returns a row for each id that a person gives: one of the queue's own, or one of
// a tree in any queue. A missing row has no state, and so has a follow-up that is not called for.
func (d *Driver) Lookup(ctx context.Context, ids []string, whole bool) ([]adapters.Row, error) {
	addresses := make([]address, len(ids))
	for i, id := range ids {
		addresses[i] = address{table: d.config.Table, prefix: id}
	}
	rows, err := d.readRows(ctx, addresses, whole)
	if err == nil {
		err = d.lookElsewhere(ctx, ids, whole, rows)
	}
	for i := range rows {
		if rows[i].State == adapters.StateDormant && !rows[i].Member {
			rows[i] = adapters.Row{}
		}
	}
	return rows, err
}

func (d *Driver) lookElsewhere(ctx context.Context, ids []string, whole bool, rows []adapters.Row) error {
	var missing []string
	var positions []int
	for i := range rows {
		if rows[i].State == 0 {
			missing, positions = append(missing, ids[i]), append(positions, i)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	tables, err := d.config.Store.Locate(ctx, missing)
	if err != nil {
		return err
	}
	var addresses []address
	var located []int
	for n, table := range tables {
		if table != "" {
			addresses, located = append(addresses, address{table: table, prefix: missing[n]}), append(located, positions[n])
		}
	}
	found, err := d.readRows(ctx, addresses, whole)
	for n, row := range found {
		if len(row.Links) > 0 || row.Queue == d.config.OtherTable {
			rows[located[n]] = row
		}
	}
	return err
}
