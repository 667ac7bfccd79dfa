package tasks

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// almost is the most progress that a tree shows before it has finished.
const almost = 0.999999

// sum is a number of tasks and their progress.
type sum struct {
	tasks    int
	progress float64
}

// progressOf returns the mean progress over each row and its descendants. A top has
// counters for that. A task further down has none, since keeping them would make a deep
// tree cost the square of its depth, so its descendants are read.
func (d *Driver) progressOf(ctx context.Context, rows []adapters.Row) ([]float64, error) {
	progress := make([]float64, len(rows))
	var open []int
	for i := range rows {
		if progress[i] = ownProgress(&rows[i]); rows[i].Open > 0 {
			open = append(open, i)
		}
	}
	// With ancestors first, no subtree is read twice.
	slices.SortFunc(open, func(a, b int) int {
		return cmp.Compare(parsePosition(rows[a].Tree).depth, parsePosition(rows[b].Tree).depth)
	})

	s := summer{driver: d, subtrees: map[string]sum{}, running: map[span][]adapters.Row{}, many: len(open) > 1}
	for _, i := range open {
		total, err := s.sumOf(ctx, &rows[i])
		if err != nil {
			return nil, err
		}
		progress[i] = min(total.progress/float64(total.tasks), almost)
	}
	return progress, nil
}

func ownProgress(row *adapters.Row) float64 {
	switch row.State {
	case adapters.StateRan:
		return 1
	case adapters.StateLeased:
		return row.Progress
	}
	return 0
}

// summer remembers what it has read for one page.
type summer struct {
	driver   *Driver
	subtrees map[string]sum          // by id
	running  map[span][]adapters.Row // by table and the start of their ids
	many     bool                    // several trees may share a read
}

func (s *summer) sumOf(ctx context.Context, row *adapters.Row) (sum, error) {
	known, ok := s.subtrees[row.ID]
	switch {
	case ok:
		return known, nil
	case row.State != adapters.StateRan && ownProgress(row) == 0:
		return sum{tasks: 1}, nil // nothing below it has started either
	case row.Member:
		return s.readSubtree(ctx, row)
	}
	running, err := s.runningBelow(ctx, row)
	return sum{1 + row.Size, ownProgress(row) + float64(row.Runs) + running}, err
}

// runningBelow adds up the progress that the running descendants of a top have reported.
func (s *summer) runningBelow(ctx context.Context, top *adapters.Row) (progress float64, err error) {
	prefix, _, _ := strings.Cut(top.ID, ".")
	if s.many || prefix == "" {
		prefix = top.ID[:1]
	}
	var tables []string
	for _, link := range top.Links {
		if top.State == adapters.StateRan && !slices.Contains(tables, link.Queue) {
			tables = append(tables, link.Queue)
		}
	}
	for _, table := range tables {
		key := span{Table: table, Prefix: prefix}
		rows, ok := s.running[key]
		if !ok {
			if rows, _, err = s.driver.tableOf(table).List(ctx, adapters.Query{Tree: prefix}); err != nil {
				return 0, err
			}
			s.running[key] = rows
		}
		for i := range rows {
			if rows[i].Member && topOf(&rows[i]).id() == top.ID {
				progress += rows[i].Progress
			}
		}
	}
	return progress, nil
}

func (s *summer) readSubtree(ctx context.Context, root *adapters.Row) (sum, error) {
	type member struct{ id, parent string }
	var members []member
	s.subtrees[root.ID] = sum{1, ownProgress(root)}
	err := s.driver.Descendants(ctx, root, func(row *adapters.Row) bool {
		parent, _ := parentOf(row)
		members = append(members, member{row.ID, parent.id()})
		s.subtrees[row.ID] = sum{1, ownProgress(row)}
		return true
	})
	for _, m := range slices.Backward(members) {
		own, parent := s.subtrees[m.id], s.subtrees[m.parent]
		s.subtrees[m.parent] = sum{parent.tasks + own.tasks, parent.progress + own.progress}
	}
	return s.subtrees[root.ID], err
}
