package graph

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// A picture has at most maxRows rows of MaxAcross boxes, so that any set of its boxes fits a boxSet.
const (
	maxRows   = 10
	MaxAcross = 6
)

// maxArrowsPerBox is the mean beyond which a picture is a tangle, and fewer boxes say more.
const maxArrowsPerBox = 2

// boxSet has a bit for each box.
type boxSet = uint64

// Picture is a graph in which boxes stand for the tasks. Each task is in one box.
type Picture struct {
	Boxes  []Box   // row by row
	Arrows []Arrow // each to a later row
}

// Box is one task, or a count of several.
type Box struct {
	Row    int
	Tasks  []int
	Counts adapters.Counts

	// Selection takes in its tasks, and perhaps others of its steps. It has a job if they all have that one.
	Selection
}

// Arrow means that a task of one box runs after a task of another.
type Arrow struct {
	From, To int
	Failed   bool // it is part of the path to a failed task
}

// Collapse returns a picture with 2 to [MaxAcross] boxes in a row at most. Failed tasks get boxes of their
// own, and a graph that fits has a box for each task.
func (g *Graph) Collapse(across int) Picture {
	p := g.collapse(across)
	for across > 2 && len(p.Boxes) < len(g.Tasks) && len(p.Arrows) > maxArrowsPerBox*len(p.Boxes) {
		across--
		p = g.collapse(across)
	}
	return p
}

func (g *Graph) collapse(across int) Picture {
	c := collapser{Graph: g, boxOf: make([]int, len(g.Tasks))}
	for row, steps := range g.rows() {
		tasks := slices.Concat(g.Steps[steps.FirstStep : steps.LastStep+1]...)
		groups := [][]int{tasks}
		if steps.FirstStep == steps.LastStep {
			groups = c.splitStep(tasks, across)
		}
		for _, group := range groups {
			c.addBox(row, steps, group)
		}
	}
	c.addArrows()
	c.markFailedPaths()
	return c.Picture
}

type collapser struct {
	*Graph
	Picture
	boxOf []int // by task
}

func (c *collapser) addBox(row int, steps Selection, tasks []int) {
	box := Box{Row: row, Tasks: tasks, Counts: adapters.Counts{}, Selection: steps}
	box.Job = c.Tasks[tasks[0]].Job
	for _, i := range tasks {
		c.boxOf[i] = len(c.Boxes)
		box.Counts[c.Tasks[i].Status]++
		if c.Tasks[i].Job != box.Job {
			box.Job = ""
		}
	}
	if box.Counts[adapters.Failed] == int64(len(tasks)) {
		box.Status = adapters.Failed
	}
	c.Boxes = append(c.Boxes, box)
}

// splitStep divides the tasks of a step among boxes, and keeps the failed ones apart from the others.
func (c *collapser) splitStep(tasks []int, across int) [][]int {
	if len(tasks) <= across {
		return c.split(tasks, across)
	}
	var failed, others []int
	for _, i := range tasks {
		if c.Tasks[i].Status == adapters.Failed {
			failed = append(failed, i)
		} else {
			others = append(others, i)
		}
	}
	room := across
	if len(others) > 0 {
		room = max(across/2, across-len(groupBy(others, c.job)))
	}
	groups := c.split(failed, room)
	return append(groups, c.split(others, across-len(groups))...)
}

func (c *collapser) job(task int) string { return c.Tasks[task].Job }

// split returns the finest grouping for which there is room: one by one, by job and parent, or by job.
// Failing those, the jobs with the fewest tasks share a group.
func (c *collapser) split(tasks []int, room int) [][]int {
	if len(tasks) <= room {
		return slices.Collect(slices.Chunk(tasks, 1))
	}
	byJob := groupBy(tasks, c.job)
	if len(byJob) > room {
		slices.SortStableFunc(byJob, func(a, b []int) int { return cmp.Compare(len(b), len(a)) })
		return append(byJob[:room-1], slices.Concat(byJob[room-1:]...))
	}
	var byParent [][]int
	for _, group := range byJob {
		byParent = append(byParent, groupBy(group, func(i int) int { return c.boxOf[c.Tasks[i].Parent] })...)
	}
	if len(byParent) > room {
		return byJob
	}
	return byParent
}

// groupBy keeps the groups, and the tasks in each, in the order in which they come.
func groupBy[K comparable](tasks []int, key func(task int) K) (groups [][]int) {
	positions := map[K]int{}
	for _, i := range tasks {
		k := key(i)
		position, known := positions[k]
		if !known {
			position = len(groups)
			positions[k], groups = position, append(groups, nil)
		}
		groups[position] = append(groups[position], i)
	}
	return groups
}

// addArrows leaves out an arrow that a longer path implies.
func (c *collapser) addArrows() {
	sources := c.sources()
	upstream := make([]boxSet, len(c.Boxes))
	for to := range c.Boxes {
		var implied boxSet
		for _, from := range members(sources[to]) {
			implied |= upstream[from]
		}
		upstream[to] = sources[to] | implied
		for _, from := range members(sources[to] &^ implied) {
			c.Arrows = append(c.Arrows, Arrow{From: from, To: to})
		}
	}
}

// markFailedPaths marks one path from the root to each box with a failed task, through other such boxes if it can.
func (c *collapser) markFailedPaths() {
	hasFailed := func(box int) bool { return c.Boxes[box].Counts[adapters.Failed] > 0 }
	best := make([]*Arrow, len(c.Boxes)) // by the box that it leads to
	for i, arrow := range c.Arrows {
		if best[arrow.To] == nil || hasFailed(arrow.From) || !hasFailed(best[arrow.To].From) {
			best[arrow.To] = &c.Arrows[i]
		}
	}
	for box := range c.Boxes {
		for arrow := best[box]; arrow != nil && hasFailed(box); arrow = best[arrow.From] {
			arrow.Failed = true
		}
	}
}

// sources returns, for each box, the earlier ones that its tasks run after.
func (c *collapser) sources() []boxSet {
	// What waits for a task runs after the last of its descendants: the leaves that no sibling waits for.
	awaited := make([]bool, len(c.Tasks))
	for i := range c.Tasks {
		for _, sibling := range c.Tasks[i].After {
			awaited[sibling] = true
		}
	}
	exits := memoize(len(c.Tasks), func(i int, exits func(int) boxSet) (set boxSet) {
		if len(c.children[i]) == 0 {
			return 1 << c.boxOf[i]
		}
		for _, child := range c.children[i] {
			if !awaited[child] {
				set |= exits(child)
			}
		}
		return set
	})

	sources := make([]boxSet, len(c.Boxes))
	for i := 1; i < len(c.Tasks); i++ {
		task, to := &c.Tasks[i], c.boxOf[i]
		if len(task.After) == 0 {
			sources[to] |= 1 << c.boxOf[task.Parent]
		}
		for _, sibling := range task.After {
			sources[to] |= exits(sibling)
		}
	}
	rowStart := 0
	for to, box := range c.Boxes {
		if box.Row != c.Boxes[rowStart].Row {
			rowStart = to
		}
		sources[to] &= 1<<rowStart - 1
	}
	return sources
}

func members(set boxSet) (boxes []int) {
	for ; set != 0; set &= set - 1 {
		boxes = append(boxes, bits.TrailingZeros64(set))
	}
	return boxes
}
