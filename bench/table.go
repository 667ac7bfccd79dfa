package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

var titles = map[string]string{
	redis: "Redis", sqlite: "SQLite", postgres: "Postgres", "bullmq": "BullMQ", "river": "River", "go-beanstalk": "bare loop", plain: "plain slmq", "xargs": "xargs -P",
}

func title(name string) string { return cmp.Or(titles[name], name) }

func printTable(w io.Writer, contests []*contest) {
	fmt.Fprintln(w, "\n| Case | Broker | slmq | Others, the best first | Ratio |\n|---|---|---|---|--:|")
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
	var figure, ratio string
	if own.values != nil {
		figure = r.metric.showAll(own.values)
	}
	if own.values != nil && rivals != nil && rivals[0].median > 0 {
		ratio = number(own.median/rivals[0].median) + "x"
	}
	return []string{r.title, title(c.broker), figure, strings.Join(others, ", "), ratio}
}

// printCPU gives the processor time of each case that has a rate. It varies far less than the rate does.
func printCPU(w io.Writer, contests []*contest) {
	var lines strings.Builder
	for _, c := range contests {
		own, rivals := c.standings(totalCPU)
		if c.rows[0].metric != rate || own.values == nil {
			continue
		}
		var others []string
		for _, rival := range rivals {
			others = append(others, title(rival.system)+" "+c.showCPU(rival.system))
		}
		ratio := ""
		if rivals != nil {
			ratio = number(own.median/rivals[0].median) + "x"
		}
		cells := []string{c.rows[0].title, title(c.broker), c.showCPU(slmq), strings.Join(others, ", "), ratio}
		fmt.Fprintf(&lines, "| %s |\n", strings.Join(cells, " | "))
	}
	if lines.Len() > 0 {
		fmt.Fprint(w, "\n| CPU time a task, client + server | Broker | slmq | Others, the best first | Ratio |\n")
		fmt.Fprint(w, "|---|---|---|---|--:|\n", &lines)
	}
}

func (c *contest) showCPU(system string) string {
	return showCPU(median(c.values(system, clientCPU)), median(c.values(system, serverCPU)))
}

// showCPU leaves out the server's part on SQLite, which has none.
func showCPU(client, server float64) string {
	if server == 0 {
		return clientCPU.show(client)
	}
	return number(client) + " + " + serverCPU.show(server)
}
