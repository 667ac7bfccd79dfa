package tasks

import (
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// position is what a task of a tree knows of it besides its links. It is stored as [adapters.Message.Tree],
// in lines, which tabs and the task's dependencies may follow. Names hold no control characters.
type position struct {
	depth     int      // how many levels are above it
	queue     string   // as the application names it
	forwarded []string // the tree's queues that are [Sibling.Forwarded]
}

func (p position) String() string {
	text := strconv.Itoa(p.depth) + "\n" + p.queue
	for _, queue := range p.forwarded {
		text += "\n" + queue
	}
	return text
}

func parsePosition(text string) (p position) {
	text, _, _ = strings.Cut(text, "\t")
	depth, rest, _ := strings.Cut(text, "\n")
	queue, forwarded, more := strings.Cut(rest, "\n")
	if depth != "" {
		p.depth, _ = strconv.Atoi(depth) // it only bounds growth
	}
	if p.queue = queue; more {
		p.forwarded = strings.Split(forwarded, "\n")
	}
	return p
}

// withDependencies adds to a position the siblings that the task waits for, each span as "FIRST LAST", with
// " TABLE" unless that is the same as before. They are no links, since a table writes a row's links again for
// each signal that it gets, and a task that waits for many would cost the square of their number.
func withDependencies(place string, spans []span) string {
	if len(spans) == 0 {
		return place
	}
	text, table := []byte(place), ""
	for _, s := range spans {
		text = strconv.AppendInt(append(text, '\t'), int64(s.First), 10)
		text = strconv.AppendInt(append(text, ' '), int64(s.Last), 10)
		if s.Table != table {
			text, table = append(append(text, ' '), s.Table...), s.Table
		}
	}
	return string(text)
}

// dependenciesOf returns the siblings that a task waits for, or has waited for.
func dependenciesOf(row *adapters.Row) (spans []span) {
	_, text, found := strings.Cut(row.Tree, "\t")
	if !found {
		return nil
	}
	s := span{Prefix: row.ID[:max(strings.LastIndexByte(row.ID, '.'), 0)]}
	for field := range strings.SplitSeq(text, "\t") {
		first, rest, _ := strings.Cut(field, " ")
		last, table, changes := strings.Cut(rest, " ")
		if changes {
			s.Table = table
		}
		s.First, _ = strconv.Atoi(first) // a damaged number names a row that is missing
		s.Last, _ = strconv.Atoi(last)
		if s.Table != "" && s.First <= s.Last && s.Last-s.First < adapters.MaxTreeSize {
			spans = append(spans, s)
		}
	}
	return spans
}
