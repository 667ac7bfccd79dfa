package graph_test

import (
	"flag"
	"fmt"
	"image"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard/internal/graph"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	m.Run()
}

type outline []inspect.OutlineTask

func (o *outline) add(job string, parent int, after ...int) int {
	*o = append(*o, inspect.OutlineTask{Job: job, Parent: parent, After: after, Status: adapters.Pending, OwnStatus: adapters.Pending})
	return len(*o) - 1
}

func (o outline) set(task int, status adapters.Status) {
	o[task].OwnStatus = status
	if o[task].Status != adapters.Failed {
		o[task].Status = status
	}
	for ; task >= 0 && status == adapters.Failed; task = o[task].Parent {
		o[task].Status = status
	}
}

// outlines draws fans, chains, deep trees and tangles. Siblings wait for each other in any order of their indexes.
func outlines(t *rapid.T) outline {
	var o outline
	o.add("root", -1)
	jobs, nesting := rapid.IntRange(1, 9).Draw(t, "jobs"), rapid.IntRange(0, 10).Draw(t, "nesting")
	families := map[int][]int{}
	for range rapid.SampledFrom([]int{0, 3, 8, 30, 120}).Draw(t, "size") {
		parent := 0
		if rapid.IntRange(1, 10).Draw(t, "nests") <= nesting {
			parent = len(o) - rapid.IntRange(1, len(o)).Draw(t, "parent")
		}
		families[parent] = append(families[parent], o.add(fmt.Sprint("job", rapid.IntRange(1, jobs).Draw(t, "job")), parent))
	}
	most := rapid.IntRange(0, 3).Draw(t, "dependencies")
	for parent := range o {
		siblings := rapid.Permutation(families[parent]).Draw(t, "order")
		for n := 1; n < len(siblings); n++ {
			for _, back := range rapid.SliceOfNDistinct(rapid.IntRange(1, n), 0, min(most, n), rapid.ID).Draw(t, "after") {
				o[siblings[n]].After = append(o[siblings[n]].After, siblings[n-back])
			}
		}
	}
	for range rapid.IntRange(0, 12).Draw(t, "changes") {
		o.set(rapid.IntRange(0, len(o)-1).Draw(t, "task"), rapid.SampledFrom(adapters.Statuses()).Draw(t, "status"))
	}
	return o
}

// runsBefore returns, for each task, all that must run before it, from the definition.
func (o outline) runsBefore() [][]bool {
	before := make([][]bool, len(o))
	for i := range o {
		before[i] = make([]bool, len(o))
	}
	for i := 1; i < len(o); i++ {
		before[i][o[i].Parent] = true
		for other := range o {
			for above := other; above >= 0; above = o[above].Parent {
				before[i][other] = before[i][other] || slices.Contains(o[i].After, above)
			}
		}
	}
	return closure(before)
}

func closure(before [][]bool) [][]bool {
	for via := range before {
		for to := range before {
			for from := 0; from < len(before) && before[to][via]; from++ {
				before[to][from] = before[to][from] || before[via][from]
			}
		}
	}
	return before
}

func eachPicture(t *testing.T, check func(t *rapid.T, o outline, across int, p graph.Picture)) {
	rapid.Check(t, func(t *rapid.T) {
		o, across := outlines(t), rapid.IntRange(2, graph.MaxAcross).Draw(t, "across")
		check(t, o, across, graph.New(o).Collapse(across))
	})
}

func TestEachTaskIsCountedInOneOfFewBoxes(t *testing.T) {
	eachPicture(t, func(t *rapid.T, o outline, across int, p graph.Picture) {
		g, boxes, inRow := graph.New(o), make([]int, len(o)), map[int]int{}
		for _, box := range p.Boxes {
			inRow[box.Row]++
			if inRow[box.Row] > across || box.Row >= 10 {
				t.Fatalf("row %d has %d boxes", box.Row, inRow[box.Row])
			}
			counts, selected := adapters.Counts{}, g.Select(box.Selection)
			for _, i := range box.Tasks {
				boxes[i]++
				counts[o[i].Status]++
				expect.Equal(t, "the box's list has its task", i == 0 || slices.Contains(selected, i), true)
			}
			expect.Equal(t, "counts", box.Counts, counts)
		}
		expect.Equal(t, "boxes of each task", boxes, slices.Repeat([]int{1}, len(o)))

		fits := len(g.Steps) <= 10 && !slices.ContainsFunc(g.Steps, func(tasks []int) bool { return len(tasks) > across })
		expect.Equal(t, "each task has a box of its own", len(p.Boxes) == len(o), fits)
	})
}

func TestArrowsTellWhatRunsAfterWhat(t *testing.T) {
	eachPicture(t, func(t *rapid.T, o outline, _ int, p graph.Picture) {
		before := o.runsBefore()
		related := func(from, to int) bool {
			return slices.ContainsFunc(p.Boxes[to].Tasks, func(later int) bool {
				return slices.ContainsFunc(p.Boxes[from].Tasks, func(earlier int) bool { return before[later][earlier] })
			})
		}
		paths := make([][]bool, len(p.Boxes))
		for i := range paths {
			paths[i] = make([]bool, len(p.Boxes))
		}
		for _, arrow := range p.Arrows {
			expect.Equal(t, "the arrow is true", related(arrow.From, arrow.To), true)
			expect.Equal(t, "the arrow leads down", p.Boxes[arrow.From].Row < p.Boxes[arrow.To].Row, true)
			paths[arrow.To][arrow.From] = true
		}
		closure(paths)
		for to := range p.Boxes {
			for from := range p.Boxes {
				if from != to && related(from, to) && !paths[to][from] {
					t.Fatalf("no path from box %d to box %d", from, to)
				}
			}
		}
	})
}

func TestOneMarkedPathLeadsFromTheRootToEachFailure(t *testing.T) {
	eachPicture(t, func(t *rapid.T, _ outline, _ int, p graph.Picture) {
		marked := map[int]int{} // from which box, by the box that the arrow leads to
		for _, arrow := range p.Arrows {
			if arrow.Failed {
				_, twice := marked[arrow.To]
				expect.Equal(t, "a second marked arrow", twice, false)
				marked[arrow.To] = arrow.From
			}
		}
		needed := map[int]int{}
		for i, box := range p.Boxes {
			for at := i; at != 0 && box.Counts[adapters.Failed] > 0; at = marked[at] {
				needed[at] = marked[at]
			}
		}
		expect.Equal(t, "the marked arrows", marked, needed)
	})
}

func TestALoneFailureHasItsOwnBoxAndComesFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := outlines(t)
		for i := range o {
			if o[i].Status == adapters.Failed {
				o[i].Status, o[i].OwnStatus = adapters.Running, adapters.Running
			}
		}
		failed := rapid.IntRange(0, len(o)-1).Draw(t, "failed")
		o.set(failed, adapters.Failed)
		g := graph.New(o)
		boxes := g.Collapse(rapid.IntRange(2, graph.MaxAcross).Draw(t, "across")).Boxes
		alone := slices.ContainsFunc(boxes, func(box graph.Box) bool { return slices.Equal(box.Tasks, []int{failed}) })
		expect.Equal(t, "it is alone in a box", alone, true)

		all := g.Select(graph.Selection{})
		expect.Equal(t, "descendants", len(all), len(o)-1)
		expect.Equal(t, "it comes first", failed == 0 || all[0] == failed, true)
	})
}

func TestNothingInADrawingOverlaps(t *testing.T) {
	eachPicture(t, func(t *rapid.T, _ outline, _ int, p graph.Picture) {
		var sizes []graph.Size
		for range p.Boxes {
			sizes = append(sizes, graph.Size{Width: rapid.IntRange(90, 200).Draw(t, "width"), Height: rapid.IntRange(40, 140).Draw(t, "height")})
		}
		d := p.Layout(sizes)
		var boxes []image.Rectangle
		for i, r := range d.Boxes {
			box := image.Rect(r.X, r.Y, r.X+sizes[i].Width, r.Y+sizes[i].Height)
			if !box.In(image.Rect(0, 0, d.Width, d.Height)) || slices.ContainsFunc(boxes, box.Inset(-1).Overlaps) {
				t.Fatalf("box %v is outside %v, or touches one of %v", box, d.Size, boxes)
			}
			boxes = append(boxes, box)
		}
		for i, corners := range d.Arrows {
			from, to := boxes[p.Arrows[i].From], boxes[p.Arrows[i].To]
			expect.Equal(t, "the start", corners[0], graph.Point{X: from.Min.X + from.Dx()/2, Y: from.Max.Y})
			expect.Equal(t, "the end", corners[len(corners)-1], graph.Point{X: to.Min.X + to.Dx()/2, Y: to.Min.Y})
			for n := 1; n < len(corners); n++ {
				piece := image.Rect(corners[n-1].X, corners[n-1].Y, corners[n].X, corners[n].Y)
				piece.Max.X++
				if corners[n].Y < corners[n-1].Y || slices.ContainsFunc(boxes, piece.Overlaps) {
					t.Fatalf("the arrow %v goes up, or crosses one of %v", corners, boxes)
				}
			}
		}
	})
}

func TestHugeGraphs(t *testing.T) {
	const size = adapters.MaxTreeSize
	for name, c := range map[string]struct {
		build func(o *outline)
		want  []int // the tasks in each box
	}{
		"a fan with a join": {func(o *outline) {
			var fan []int
			for range size - 2 {
				fan = append(fan, o.add("map", 0))
			}
			o.add("reduce", 0, fan...)
			o.set(70_000, adapters.Failed)
		}, []int{1, 1, size - 3, 1}},
		"a chain": {func(o *outline) {
			for last := o.add("link", 0); len(*o) < size; {
				last = o.add("link", 0, last)
			}
			o.set(70_000, adapters.Failed)
		}, []int{1, 1, 69_997, 1, 1, 1, 29_997, 1}},
		"a deep tree": {func(o *outline) {
			for len(*o) < adapters.MaxTreeDepth {
				o.add("level", len(*o)-1)
			}
			o.set(500, adapters.Running)
		}, []int{1, 1, 497, 1, 1, 1, 497, 1}},
	} {
		var o outline
		o.add("root", -1)
		c.build(&o)
		var got []int
		for _, box := range graph.New(o).Collapse(graph.MaxAcross).Boxes {
			got = append(got, len(box.Tasks))
		}
		expect.Equal(t, name, got, c.want)
	}
}
