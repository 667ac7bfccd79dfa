package dashboard

import (
	"slices"
	"time"

	"github.com/slmq/go-slmq/inspect"
)

// chart is a bar chart in a box that is one unit wide for each bar, and 100 high.
type chart struct {
	Period period
	Bars   []bar
	Top    int64 // the value at the upper edge
	Total  int64
}

type bar struct {
	Start  time.Time
	Value  int64
	Height int64
}

func newChart(minutes []inspect.Minute, p period, value func(inspect.Runs) int64) chart {
	c, highest := chart{Period: p}, int64(0)
	for group := range slices.Chunk(minutes, int(p.Bar/time.Minute)) {
		b := bar{Start: group[0].Start}
		for _, minute := range group {
			b.Value += value(minute.Runs)
		}
		c.Bars, c.Total, highest = append(c.Bars, b), c.Total+b.Value, max(highest, b.Value)
	}
	c.Top = roundUp(highest)
	for i, b := range c.Bars {
		if b.Value > 0 {
			c.Bars[i].Height = max(b.Value*100/c.Top, 2) // a single failure stays visible
		}
	}
	return c
}

// roundUp returns a round number whose half is whole too.
func roundUp(n int64) int64 {
	for scale := int64(1); ; scale *= 10 {
		for _, step := range []int64{2, 4, 6, 8, 10} {
			if step*scale >= n {
				return step * scale
			}
		}
	}
}

// Middle returns the value halfway up.
func (c chart) Middle() int64 { return c.Top / 2 }

// Halfway returns how long ago the middle of the chart was.
func (c chart) Halfway() time.Duration { return c.Period.Length / 2 }
