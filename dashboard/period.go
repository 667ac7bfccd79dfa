package dashboard

import (
	"net/http"
	"time"
)

// period is a length of time that a page can cover.
type period struct {
	Name   string
	Length time.Duration
	Bar    time.Duration // of a chart
	Per    string        // the length of a bar, in words
}

func periods() []period {
	return []period{
		{"15m", 15 * time.Minute, time.Minute, "a minute"},
		{"1h", time.Hour, time.Minute, "a minute"},
		{"6h", 6 * time.Hour, 5 * time.Minute, "in 5 minutes"},
		{"24h", 24 * time.Hour, 20 * time.Minute, "in 20 minutes"},
	}
}

// choosePeriod returns the period that a request names, or else an hour.
func choosePeriod(r *http.Request) (chosen period) {
	for _, p := range periods() {
		if p.Name == r.FormValue("period") {
			return p
		}
		if p.Length == time.Hour {
			chosen = p
		}
	}
	return chosen
}
