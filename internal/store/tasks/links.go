package tasks

import (
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// signals is what a link sends on each event. The functions below are all the rules of
// a tree. A top is a task without a parent: a root, or a follow-up.
type signals = [adapters.EventCount]adapters.Signal

// toChildren releases a task's children when it has run.
func toChildren() signals {
	return signals{adapters.OnRan: adapters.Unblock, adapters.OnDeleted: adapters.Remove}
}

// toParent has a task finish after its children, and fail with any of them.
func toParent() signals {
	return signals{
		adapters.OnFinished:  adapters.SubtractOpen,
		adapters.OnFailed:    adapters.AddFailed,
		adapters.OnReopened:  adapters.SubtractFailed,
		adapters.OnAbandoned: adapters.AddFailed,
	}
}

// toTop keeps the progress of a tree in one row.
func toTop() signals { return signals{adapters.OnRan: adapters.AddRun} }

func toOnFinished() signals {
	return signals{adapters.OnFinished: adapters.Unblock, adapters.OnDeleted: adapters.RemoveDormant}
}

func toOnFailed() signals {
	return signals{adapters.OnFailed: adapters.Unblock, adapters.OnFinished: adapters.RemoveDormant, adapters.OnDeleted: adapters.RemoveDormant}
}

// toFollowedTop keeps a tree out of the history for as long as a follow-up may read it.
func toFollowedTop() signals { return signals{adapters.OnRetired: adapters.SubtractHold} }

// address is where a row is. Its id is the prefix, and then a dot and the number unless that is zero.
type address struct {
	table, prefix string
	number        int
}

func (a address) link(on signals) adapters.Link {
	return adapters.Link{Queue: a.table, Prefix: a.prefix, First: a.number, Last: a.number, On: on}
}

func (a address) id() string { return (&adapters.Link{Prefix: a.prefix}).ID(a.number) }

func addressOf(row *adapters.Row) address { return address{table: row.Queue, prefix: row.ID} }

// upward returns the links of a parent's children.
func upward(parent, top address) []adapters.Link {
	if parent.table == top.table && parent.id() == top.id() {
		both := toParent()
		both[adapters.OnRan] = toTop()[adapters.OnRan]
		return []adapters.Link{parent.link(both)}
	}
	return []adapters.Link{parent.link(toParent()), top.link(toTop())}
}

// linked returns the first row to which a row sends a signal on an event.
func linked(row *adapters.Row, event adapters.Event, signal adapters.Signal) (address, bool) {
	for _, link := range row.Links {
		if link.On[event] == signal {
			return address{link.Queue, link.Prefix, link.First}, true
		}
	}
	return address{}, false
}

func parentOf(row *adapters.Row) (address, bool) {
	return linked(row, adapters.OnFinished, adapters.SubtractOpen)
}

func topOf(row *adapters.Row) address {
	if top, ok := linked(row, adapters.OnRan, adapters.AddRun); ok {
		return top
	}
	return addressOf(row)
}

// span is rows with consecutive numbers.
type span struct {
	Table  string `json:"table"`
	Prefix string `json:"prefix"`
	First  int    `json:"first"`
	Last   int    `json:"last"`
}

func childrenOf(row *adapters.Row) (children []span) {
	for _, link := range row.Links {
		if link.On == toChildren() {
			children = append(children, span{link.Queue, link.Prefix, link.First, link.Last})
		}
	}
	return children
}

// position is what a task of a tree knows of it besides its links. It is stored as
// [adapters.Message.Tree].
type position struct {
	depth     int      // how many levels are above it
	queue     string   // as the application names it
	forwarded []string // the tree's queues that are [Sibling.Forwarded]
}

func (p position) String() string {
	text := strconv.Itoa(p.depth) + "\n" + p.queue // names hold no control characters
	for _, queue := range p.forwarded {
		text += "\n" + queue
	}
	return text
}

func parsePosition(text string) (p position) {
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
