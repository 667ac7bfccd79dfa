package main

import (
	"bytes"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"slices"
)

// The chart has a row for each main case and a column for each broker. It has no
// background, and its colours are mid-tones that read on white and on black.
const (
	margin, headHeight   = 12, 58
	cellWidth, rowHeight = 292, 92
	nameWidth, barWidth  = 66, 150
	barPitch             = 18

	chartHead = `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>slmq beside its peers</title>
<style>
text { font: 12px system-ui, sans-serif; fill: #768089 }
rect { fill: #8c959f; opacity: .6 }
line { stroke: #8c959f; opacity: .35 }
.broker { font-size: 16px; font-weight: 700 }
.case { font-size: 13px; font-weight: 600 }
.slmq { fill: #2b7de9; font-weight: 600; opacity: 1 }
</style>
`
)

type chart struct{ bytes.Buffer }

// writeChart writes nothing if no main case was measured.
func writeChart(path string, contests []*contest) error {
	var body chart
	y := headHeight
	for _, b := range mainSet {
		drawn := false
		for _, c := range contests {
			if c.name == b.name {
				body.bars(margin+cellWidth*slices.Index(brokers, c.broker), y+30, c)
				drawn = true
			}
		}
		if drawn {
			body.heading(y, b.rows[0])
			y += rowHeight
		}
	}
	if y == headHeight {
		return nil
	}
	var svg chart
	fmt.Fprintf(&svg, chartHead, 2*margin+cellWidth*len(brokers), y)
	svg.text(margin, 18, "", "Tasks a second, unless marked. Each group of bars has its own scale, from zero.")
	for i, broker := range brokers {
		svg.text(margin+cellWidth*i, headHeight-10, "broker", title(broker))
	}
	fmt.Fprintf(&svg, "%s</svg>\n", &body)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}

func (s *chart) heading(y int, r row) {
	fmt.Fprintf(s, `<line x1="%d" x2="%d" y1="%d" y2="%[3]d"/>`+"\n", margin, margin+cellWidth*len(brokers), y)
	if r.metric.better(0, 1) {
		r.title += " (shorter is better)"
	}
	s.text(margin, y+20, "case", r.title)
}

func (s *chart) bars(x, y int, c *contest) {
	m := c.rows[0].metric
	own, all := c.standings(m)
	if own.values != nil {
		all = slices.Insert(all, 0, own)
	}
	longest := 0.0
	for _, bar := range all {
		longest = max(longest, bar.median)
	}
	for _, bar := range all {
		width := max(int(barWidth*bar.median/longest), 1)
		s.text(x, y+11, bar.system, title(bar.system))
		fmt.Fprintf(s, `<rect x="%d" y="%d" width="%d" height="13" rx="2" class=%q/>`+"\n", x+nameWidth, y, width, bar.system)
		s.text(x+nameWidth+width+6, y+11, bar.system, m.show(bar.median))
		y += barPitch
	}
}

func (s *chart) text(x, y int, class, text string) {
	fmt.Fprintf(s, `<text x="%d" y="%d" class=%q>%s</text>`+"\n", x, y, class, html.EscapeString(text))
}
