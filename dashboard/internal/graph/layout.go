package graph

import (
	"cmp"
	"slices"
)

// The spaces in a drawing, in pixels.
const (
	margin = 4  // around it, for outlines
	rowGap = 48 // between two rows, for the arrows
	boxGap = 12 // between two boxes of a row
	lane   = 4  // the width of a place where arrows pass through a row
)

// Drawing is where the parts of a picture go.
type Drawing struct {
	Size
	Boxes  []Rectangle // one for each of the picture's
	Arrows [][]Point   // likewise; each slants only between two rows
}

// Size is in pixels.
type Size struct{ Width, Height int }

// Point counts from the top left.
type Point struct{ X, Y int }

// Rectangle has its top left at the point.
type Rectangle struct {
	Point
	Size
}

// slot is a place in a row: a box, or a lane for the arrows from one box that pass through the row.
type slot struct {
	Rectangle
	above []*slot // those that it is joined to in the row before
}

func (s *slot) middle() int { return s.X + s.Width/2 }

// wanted returns the middle of the slots above it, which is where its arrows are shortest.
func (s *slot) wanted() int {
	sum := 0
	for _, above := range s.above {
		sum += above.middle()
	}
	return sum / max(len(s.above), 1)
}

// Layout places boxes of the given sizes, so that none touches another and no arrow crosses one. The drawing
// is as wide as its fullest row.
func (p Picture) Layout(sizes []Size) Drawing {
	rows := make([][]*slot, p.Boxes[len(p.Boxes)-1].Row+1)
	boxes := make([]*slot, len(p.Boxes))
	for i, box := range p.Boxes {
		boxes[i] = &slot{Rectangle: Rectangle{Size: sizes[i]}}
		rows[box.Row] = append(rows[box.Row], boxes[i])
	}
	routes := p.route(rows, boxes)

	var d Drawing
	for _, row := range rows {
		d.Width = max(d.Width, widthOf(row)+2*margin)
	}
	top := margin
	for _, row := range rows {
		place(row, d.Width)
		d.Height = stack(row, top) + margin
		top = d.Height - margin + rowGap
	}

	for _, box := range boxes {
		d.Boxes = append(d.Boxes, box.Rectangle)
	}
	for i, route := range routes {
		d.Arrows = append(d.Arrows, points(route, bottomOf(rows[p.Boxes[p.Arrows[i].From].Row])))
	}
	return d
}

// route adds the lanes to the rows, and returns the slots that each arrow goes through.
func (p Picture) route(rows [][]*slot, boxes []*slot) (routes [][]*slot) {
	lanes := make([][]*slot, len(boxes)) // by the box that they come from, and then row by row
	for _, arrow := range p.Arrows {
		route := []*slot{boxes[arrow.From]}
		for row := p.Boxes[arrow.From].Row + 1; row < p.Boxes[arrow.To].Row; row++ {
			passed := len(route) - 1
			if passed == len(lanes[arrow.From]) {
				added := &slot{Rectangle: Rectangle{Size: Size{Width: lane}}, above: []*slot{route[passed]}}
				lanes[arrow.From], rows[row] = append(lanes[arrow.From], added), append(rows[row], added)
			}
			route = append(route, lanes[arrow.From][passed])
		}
		to := boxes[arrow.To]
		to.above = append(to.above, route[len(route)-1])
		routes = append(routes, append(route, to))
	}
	return routes
}

func widthOf(row []*slot) int {
	width := -boxGap
	for _, s := range row {
		width += s.Width + boxGap
	}
	return width
}

// place puts the slots of a row in the order of what is above them, and as near to that as they can all be.
func place(row []*slot, width int) {
	slices.SortStableFunc(row, func(a, b *slot) int { return cmp.Compare(a.wanted(), b.wanted()) })

	// Slots that would overlap join into a run, which sits at the mean of their wishes (pool adjacent violators).
	// Without the room that the slots before it need, the positions of a row only have to rise.
	type run struct{ slots, sum int }
	var runs []run
	before := 0
	for _, s := range row {
		middle := width / 2
		if len(s.above) > 0 {
			middle = s.wanted()
		}
		r := run{1, middle - s.Width/2 - before}
		for len(runs) > 0 && runs[len(runs)-1].sum/runs[len(runs)-1].slots > r.sum/r.slots {
			last := runs[len(runs)-1]
			r, runs = run{last.slots + r.slots, last.sum + r.sum}, runs[:len(runs)-1]
		}
		runs = append(runs, r)
		before += s.Width + boxGap
	}

	rightmost := width - margin - widthOf(row)
	before = 0
	for _, r := range runs {
		for _, s := range row[:r.slots] {
			s.X = min(max(r.sum/r.slots, margin), rightmost) + before
			before += s.Width + boxGap
		}
		row = row[r.slots:]
	}
}

// stack gives a row its top, makes its lanes as high as its highest box, and returns its bottom.
func stack(row []*slot, top int) int {
	for _, s := range row {
		s.Y = top
	}
	bottom := bottomOf(row)
	for _, s := range row {
		s.Height = cmp.Or(s.Height, bottom-top)
	}
	return bottom
}

func bottomOf(row []*slot) (bottom int) {
	for _, s := range row {
		bottom = max(bottom, s.Y+s.Height)
	}
	return bottom
}

// points returns the corners of an arrow, which goes straight down to the bottom of its first row.
func points(route []*slot, rowBottom int) []Point {
	from, to := route[0], route[len(route)-1]
	corners := []Point{{from.middle(), from.Y + from.Height}, {from.middle(), rowBottom}}
	for _, s := range route[1 : len(route)-1] {
		corners = append(corners, Point{s.middle(), s.Y}, Point{s.middle(), s.Y + s.Height})
	}
	return append(corners, Point{to.middle(), to.Y})
}
