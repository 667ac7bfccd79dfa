package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

// target is a ratio to the best rival that slmq must reach, or else a figure
// that it must stay under.
type target struct{ times, under float64 }

var titles = map[string]string{
	redis: "Redis", sqlite: "SQLite", postgres: "Postgres", "bullmq": "BullMQ", "river": "River", "go-beanstalk": "bare loop", plain: "plain slmq", "xargs": "xargs -P",
}

func title(name string) string { return cmp.Or(titles[name], name) }

func printTable(w io.Writer, contests []*contest) {
	fmt.Fprintln(w, "\n| Case | Broker | slmq | Others, the best first | Ratio | Target | Met |\n|---|---|---|---|--:|---|---|")
	for _, c := range contests {
		for _, r := range c.rows {
			fmt.Fprintf(w, "| %s |\n", strings.Join(c.cells(r), " | "))
		}
	}
}

func (c *contest) cells(r row) []string {
	own, rivals := c.standings(r.metric)
	var others []string
	for _, rival := range rivals {
		others = append(others, title(rival.system)+" "+r.metric.showAll(rival.values))
	}
	var figure, ratio, goal string
	if own.values != nil {
		figure = r.metric.showAll(own.values)
	}
	compared := own.values != nil && rivals != nil && rivals[0].median > 0
	if compared {
		ratio = number(own.median/rivals[0].median) + "x"
	}

	verdict := map[bool]string{true: "yes", false: "**no**"}
	met := ""
	switch target := cmp.Or(r.targets[c.broker], r.targets[""]); {
	case target.under > 0:
		goal = fmt.Sprintf("under %g%s", target.under, units[r.metric])
		if own.values != nil {
			met = verdict[own.median < target.under]
		}
	case target.times > 0:
		goal = fmt.Sprintf("%s %.2gx", map[bool]string{true: "≥", false: "≤"}[r.metric.better(1, 0)], target.times)
		// A verdict needs every rival, or the best may be the one that is missing.
		if compared && len(rivals) == len(c.rivals[c.broker]) {
			met = verdict[!r.metric.better(target.times, own.median/rivals[0].median)]
		}
	}
	return []string{r.title, title(c.broker), figure, strings.Join(others, ", "), ratio, goal, met}
}
