package dashboard

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard/internal/graph"
)

// screen is a size for which a graph is drawn. The page has both drawings, and task.css shows one.
type screen struct {
	name             string
	across, boxWidth int
}

var (
	wideScreen   = screen{"wide", graph.MaxAcross, 176}
	narrowScreen = screen{"narrow", 3, 122}
)

// The heights in a box, in pixels, as task.css has them.
const (
	headingHeight = 36 // with the padding
	lineHeight    = 17
	buttonsHeight = 32
)

// drawing is a graph, ready for SVG.
type drawing struct {
	graph.Size
	Screen string
	Boxes  []drawnBox
	Arrows []drawnArrow
}

// drawnBox shows either a task or counts.
type drawnBox struct {
	graph.Rectangle
	ID   string
	Task *taskView

	Count     int64
	Steps     int
	Job, Link string
	Counts    []statusCount
}

var exitStatus = regexp.MustCompile(`^exit status \d+: `)

// ShortError leaves out a command's exit status, which would fill most of a box.
func (t taskView) ShortError() string { return exitStatus.ReplaceAllString(summary(t.Error), "") }

type drawnArrow struct {
	Path  string
	Class string
}

func (v *treeView) draw(picture graph.Picture, s screen) drawing {
	d := drawing{Screen: s.name}
	var sizes []graph.Size
	for i, box := range picture.Boxes {
		drawn := v.fillBox(box)
		drawn.ID = fmt.Sprint(s.name, "-", i)
		if drawn.Task != nil {
			drawn.ID = elementID(s.name, drawn.Task.ID)
		}
		d.Boxes, sizes = append(d.Boxes, drawn), append(sizes, graph.Size{Width: s.boxWidth, Height: drawn.height()})
	}
	layout := picture.Layout(sizes)
	d.Size = layout.Size
	for i := range d.Boxes {
		d.Boxes[i].Rectangle = layout.Boxes[i]
	}

	var failed []drawnArrow // they come last, to lie on top
	for i, arrow := range picture.Arrows {
		path, to := arrowPath(layout.Arrows[i]), picture.Boxes[arrow.To]
		switch {
		case arrow.Failed:
			failed = append(failed, drawnArrow{path, "failed"})
		case to.Counts[adapters.Pending] == int64(len(to.Tasks)):
			d.Arrows = append(d.Arrows, drawnArrow{path, "ahead"})
		default:
			d.Arrows = append(d.Arrows, drawnArrow{path, "passed"})
		}
	}
	d.Arrows = append(d.Arrows, failed...)
	return d
}

func (v *treeView) fillBox(box graph.Box) drawnBox {
	task, exists := v.current[v.Tasks[box.Tasks[0]].ID]
	if len(box.Tasks) > 1 || !exists {
		return drawnBox{
			Count: int64(len(box.Tasks)), Steps: box.LastStep - box.FirstStep + 1, Job: box.Job,
			Link: v.address(box.Selection, 0), Counts: v.byStatus(box.Counts, box.Selection),
		}
	}
	if task.ID == v.id {
		task.Mends = nil // the page's heading has them
	}
	return drawnBox{Task: &task}
}

func (b drawnBox) height() int {
	switch {
	case b.Task == nil && b.Steps > 1:
		return headingHeight + lineHeight*(len(b.Counts)+1)
	case b.Task == nil:
		return headingHeight + lineHeight*len(b.Counts)
	case len(b.Task.Mends) > 0:
		return headingHeight + 2*lineHeight + buttonsHeight
	}
	return headingHeight + lineHeight
}

// arrowPath joins the corners with curves that leave and arrive upright, and adds the head.
func arrowPath(corners []graph.Point) string {
	const straight = 8 // the last pixels, for the head
	corners[len(corners)-1].Y -= straight
	var path strings.Builder
	fmt.Fprintf(&path, "M%d %d", corners[0].X, corners[0].Y)
	for i, to := range corners[1:] {
		from := corners[i]
		middle := (from.Y + to.Y) / 2
		fmt.Fprintf(&path, "C%d %d %d %d %d %d", from.X, middle, to.X, middle, to.X, to.Y)
	}
	fmt.Fprintf(&path, "v%d m-3.5 -4 l3.5 4 m3.5 -4 l-3.5 4", straight-1)
	return path.String()
}
