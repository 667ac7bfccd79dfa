package tasks

import (
	"context"
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/dag"
)

func addsChildren(s adapters.Settle) bool { return s.Verb == adapters.Done && len(s.Children) > 0 }

// growth is the children of one settle on their way to being rows.
type growth struct {
	settle   *adapters.Settle
	row, top adapters.Row
	*builder
}

// WithGrowth returns the settles with their children turned into rows. A success whose
// children cannot join its tree becomes a burial that says why.
func (d *Driver) WithGrowth(ctx context.Context, settles []adapters.Settle) ([]adapters.Settle, error) {
	if !slices.ContainsFunc(settles, addsChildren) {
		return settles, nil
	}
	settles = slices.Clone(settles)
	growths, err := d.readGrowths(ctx, settles)
	if err != nil {
		return nil, err
	}

	sizes := map[address]int{} // what earlier settles of this batch add to each top
	growths = slices.DeleteFunc(growths, func(g *growth) bool {
		top := addressOf(&g.top)
		err := g.prepare(d, sizes[top])
		if err != nil {
			refuse(g.settle, err)
		} else {
			sizes[top] += g.size
		}
		return err != nil
	})
	if err := d.reserveNumbers(ctx, growths); err != nil {
		return nil, err
	}
	for _, g := range growths {
		g.settle.Growth = g.build()
	}
	return settles, nil
}

func refuse(s *adapters.Settle, reason error) {
	s.Verb, s.Error, s.Result, s.Children = adapters.Bury, reason.Error(), nil, nil
}

// readGrowths reads the rows of the settles that add children, and their tops.
func (d *Driver) readGrowths(ctx context.Context, settles []adapters.Settle) (growths []*growth, err error) {
	var addresses []address
	for i := range settles {
		if addsChildren(settles[i]) {
			growths = append(growths, &growth{settle: &settles[i]})
			addresses = append(addresses, address{table: d.config.Table, prefix: settles[i].Delivery.ID})
		}
	}
	rows, err := d.read(ctx, addresses)
	if err != nil {
		return nil, err
	}
	tops, err := d.readTops(ctx, rows)
	if err != nil {
		return nil, err
	}
	for i, g := range growths {
		g.row, g.top = rows[i], tops[i]
	}
	// The table takes the settle of a row that has run for a repeat, and refuses that of a missing one.
	return slices.DeleteFunc(growths, func(g *growth) bool { return g.row.State == 0 || g.row.State == adapters.StateRan }), nil
}

// prepare checks the children against the limits of a tree that has grown by so many tasks since it was read.
func (g *growth) prepare(d *Driver, grown int) (err error) {
	place := parsePosition(g.row.Tree)
	place.queue = d.config.Queue
	plan := &adapters.Plan{Children: g.settle.Children}
	g.builder, err = d.newBuilder(plan, place)
	if err == nil && g.size > adapters.MaxChain {
		err = dag.CheckChains(plan, isWatched(&g.row))
	}
	switch {
	case err != nil:
		return err
	case 1+g.top.Size+g.top.Holds+grown+g.size > adapters.MaxTreeSize:
		return fmt.Errorf("the children that the job added take its tree past the limit of %d tasks: push further work as trees of its own",
			adapters.MaxTreeSize)
	case place.depth+1+g.depth > adapters.MaxTreeDepth:
		return fmt.Errorf("the children that the job added take its tree past the limit of %d levels: push further work as a tree of its own",
			adapters.MaxTreeDepth)
	}
	g.prefix, g.last = topOf(&g.row).id(), g.top.LastNumber
	return nil
}

// reserveNumbers gets numbers from their tops for the children of tasks that may be running
// beside others of their trees. While a top itself runs, nothing else in its tree does.
func (d *Driver) reserveNumbers(ctx context.Context, growths []*growth) error {
	byTable := map[string][]*growth{}
	for _, g := range growths {
		if g.row.Member {
			table := topOf(&g.row).table
			byTable[table] = append(byTable[table], g)
		}
	}
	for table, growths := range byTable {
		ids, counts := make([]string, len(growths)), make([]int, len(growths))
		for i, g := range growths {
			ids[i], counts[i] = g.prefix, g.size
		}
		lasts, err := d.tableOf(table).Reserve(ctx, ids, counts)
		if err != nil {
			return err
		}
		for i, g := range growths {
			if g.last = lasts[i] - g.size; lasts[i] == 0 {
				g.prefix, g.last = g.row.ID, 0 // the tree is being deleted, and these will go with their parent
			}
		}
	}
	return nil
}

func (g *growth) build() *adapters.Growth {
	top := &subtree{address: topOf(&g.row)}
	g.rows = make([]adapters.Row, 0, g.size)
	links := g.addChildren(g.settle.Children, addressOf(&g.row), isWatched(&g.row), top, g.root.depth+1)
	result := &adapters.Growth{Rows: g.rows, Own: adapters.Addition{Counters: adapters.Counters{Open: len(g.settle.Children)}, Links: links}}
	if g.row.Member {
		result.Top = adapters.Addition{Queue: top.table, ID: top.id(), Counters: top.Counters, Links: top.newTables(&g.top)}
		return result
	}
	result.Own.Add(top.Counters)
	result.Own.LastNumber = g.last - g.row.LastNumber
	g.row.Links = append(slices.Clip(g.row.Links), links...)
	result.Own.Links = append(links, top.newTables(&g.row)...)
	return result
}

// OutcomeRows returns the rows for a task that has succeeded without having a row: its own,
// and those of any children that its job added, which are released. If they cannot form a
// tree, it turns the settle into a burial and returns none.
func (d *Driver) OutcomeRows(row adapters.Row, s *adapters.Settle) []adapters.Row {
	row.Queue, row.State, row.Result, row.Tally = d.config.Table, adapters.StateRan, s.Result, s.Tally
	if len(s.Children) == 0 {
		return []adapters.Row{row}
	}
	g := &growth{settle: s, row: row, top: row}
	if err := g.prepare(d, 0); err != nil {
		refuse(s, err)
		return nil
	}
	added := g.build()
	row.Counters, row.Links = added.Own.Counters, added.Own.Links
	return withRootRun(append([]adapters.Row{row}, added.Rows...))
}
