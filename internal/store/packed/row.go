package packed

import "github.com/slmq/go-slmq/adapters"

// Links appends links, with nothing between them or after the last.
func (w Writer) Links(links []adapters.Link) Writer {
	for i := range links {
		link := &links[i]
		w = w.Text(link.Queue).Text(link.Prefix).Count(link.First).Count(link.Last)
		for _, signal := range link.On {
			w = append(w, byte(signal))
		}
	}
	return w
}

// ReadLinks undoes [Writer.Links].
func ReadLinks(data string) (links []adapters.Link) {
	for r := (Reader{Rest: data}); r.Rest != ""; {
		link := adapters.Link{Queue: r.Text(), Prefix: r.Text(), First: r.Count(), Last: r.Count()}
		for event := range link.On {
			link.On[event] = adapters.Signal(r.Byte())
		}
		if !r.Short {
			links = append(links, link)
		}
	}
	return links
}

// Counters appends a row's counters with its cause, or nothing if all are zero.
func (w Writer) Counters(c adapters.Counters, cause adapters.Cause) Writer {
	if c == (adapters.Counters{}) {
		return w
	}
	w = w.Count(c.Open).Count(c.Failed).Count(c.Holds).Count(c.Size).Count(c.Runs).Count(c.LastNumber)
	w = w.Count(c.StuckOpen).Count(c.StuckWaits)
	return w.Float(float64(c.Bytes)).Text(cause.ID).Text(cause.Error)
}

// ReadCounters undoes [Writer.Counters].
func ReadCounters(data string) (adapters.Counters, adapters.Cause) {
	r := Reader{Rest: data}
	counters := adapters.Counters{
		Open: r.Count(), Failed: r.Count(), Holds: r.Count(), Size: r.Count(), Runs: r.Count(), LastNumber: r.Count(),
		StuckOpen: r.Count(), StuckWaits: r.Count(), Bytes: int64(r.Float()),
	}
	return counters, adapters.Cause{ID: r.Text(), Error: r.Text()}
}
