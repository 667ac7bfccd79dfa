// Package graph turns a tree of any size into a picture of a few boxes. Its functions are pure.
//
// An arrow means "runs after". A task's step is the length of the longest path of arrows to it, so all
// arrows lead to later steps, and any grouping by steps is free of cycles. [Graph.Collapse] does that
// grouping, and [Picture.Layout] places the boxes in layers, in the manner of Sugiyama.
package graph

import (
	"cmp"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// Graph is the tasks of an outline, in steps. It knows them by their indexes there.
type Graph struct {
	Tasks []inspect.OutlineTask
	Steps [][]int // the first has only the root

	children [][]int
}

// New takes the tasks of an outline.
func New(tasks []inspect.OutlineTask) *Graph {
	g := &Graph{Tasks: tasks, children: make([][]int, len(tasks))}
	for i := 1; i < len(tasks); i++ {
		g.children[tasks[i].Parent] = append(g.children[tasks[i].Parent], i)
	}

	// A task starts after its parent, and after the last descendant of each sibling that it waits for.
	var starts func(int) int
	ends := memoize(len(tasks), func(i int, ends func(int) int) int {
		end := starts(i)
		for _, child := range g.children[i] {
			end = max(end, ends(child))
		}
		return end
	})
	starts = memoize(len(tasks), func(i int, starts func(int) int) int {
		if i == 0 {
			return 0
		}
		before := starts(tasks[i].Parent)
		for _, sibling := range tasks[i].After {
			before = max(before, ends(sibling))
		}
		return before + 1
	})

	for i := range tasks {
		step := starts(i)
		for len(g.Steps) <= step {
			g.Steps = append(g.Steps, nil)
		}
		g.Steps[step] = append(g.Steps[step], i)
	}
	return g
}

// memoize computes a recursive function of 0 to n-1 at most once for each. A cycle, which only damaged
// rows can make, meets the zero value and so ends.
func memoize[T any](n int, compute func(i int, self func(int) T) T) func(int) T {
	values, known := make([]T, n), make([]bool, n)
	var self func(int) T
	self = func(i int) T {
		if !known[i] {
			known[i] = true
			values[i] = compute(i, self)
		}
		return values[i]
	}
	return self
}

// Progress returns the mean over all the tasks.
func (g *Graph) Progress() float64 {
	sum := 0.0
	for i := range g.Tasks {
		sum += g.Tasks[i].Progress
	}
	return sum / float64(len(g.Tasks))
}

// Selection is some tasks of a graph. A field that is zero selects all.
type Selection struct {
	FirstStep, LastStep int
	Job                 string
	Status              adapters.Status
}

// Select returns the selected descendants of the root: first those that have failed themselves, then those
// that have failed through a descendant, and then the others. Each part is in the order of the steps.
func (g *Graph) Select(s Selection) []int {
	var failed, above, others []int
	lastStep := min(cmp.Or(s.LastStep, len(g.Steps)), len(g.Steps)-1)
	for step := max(s.FirstStep, 1); step <= lastStep; step++ {
		for _, i := range g.Steps[step] {
			switch task := &g.Tasks[i]; {
			case s.Job != "" && task.Job != s.Job, s.Status != "" && task.Status != s.Status:
			case task.OwnStatus == adapters.Failed:
				failed = append(failed, i)
			case task.Status == adapters.Failed:
				above = append(above, i)
			default:
				others = append(others, i)
			}
		}
	}
	return append(append(failed, above...), others...)
}
