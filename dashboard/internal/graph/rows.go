package graph

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// rows returns the steps of each row. If there are too many steps, those that matter most keep their rows,
// and the steps between two of those share one.
func (g *Graph) rows() []Selection {
	last := len(g.Steps) - 1
	var kept []int
	if last < maxRows {
		for step := range g.Steps {
			kept = append(kept, step)
		}
		return rowsAround(kept)
	}

	kept = []int{0, last}
	for _, step := range g.notableSteps() {
		position, found := slices.BinarySearch(kept, step)
		if found || step < 0 || step > last {
			continue
		}
		more := slices.Insert(slices.Clone(kept), position, step)
		if len(rowsAround(more)) <= maxRows {
			kept = more
		}
	}
	return rowsAround(kept)
}

// rowsAround returns a row for each of some sorted steps, and one for each gap between them.
func rowsAround(kept []int) (rows []Selection) {
	next := 0
	for _, step := range kept {
		if next < step {
			rows = append(rows, Selection{FirstStep: next, LastStep: step - 1})
		}
		rows = append(rows, Selection{FirstStep: step, LastStep: step})
		next = step + 1
	}
	return rows
}

// notableSteps returns steps in the order of their interest: the first failure, where the work has got to, the
// widest fan, further failures, and what lies next to the first two. Some may be out of range.
func (g *Graph) notableSteps() []int {
	var failed, active []int
	widest := 0
	for step, tasks := range g.Steps {
		if len(failed) < maxRows && g.anyIs(tasks, adapters.Failed) {
			failed = append(failed, step)
		}
		if len(active) == 0 && g.anyIs(tasks, adapters.Running, adapters.Waiting) {
			active = append(active, step)
		}
		if len(tasks) > len(g.Steps[widest]) {
			widest = step
		}
	}
	first := slices.Concat(failed[:min(len(failed), 1)], active)
	notable := slices.Concat(first, []int{widest}, failed)
	for _, step := range first {
		notable = append(notable, step-1, step+1)
	}
	return append(notable, 1)
}

func (g *Graph) anyIs(tasks []int, statuses ...adapters.Status) bool {
	return slices.ContainsFunc(tasks, func(i int) bool { return slices.Contains(statuses, g.Tasks[i].OwnStatus) })
}
