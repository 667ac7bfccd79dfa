package tasks

import "github.com/slmq/go-slmq/adapters"

// Place is where a task of a tree has its row. It lets a migration link the rows of a
// tree that exists already by the rules of links.go.
type Place struct{ address }

// NewPlace returns the place of the task with a number in a root's tree. The root has zero.
func NewPlace(table, root string, number int) Place { return Place{address{table, root, number}} }

// FromParent returns the link of a parent to its child here.
func (p Place) FromParent() adapters.Link { return p.link(toChildren()) }

// FromChild returns the links of a child of the task here.
func (p Place) FromChild(top Place) []adapters.Link { return upward(p.address, top.address, false) }

// FromFollowed returns the link of a task to its follow-up here.
func (p Place) FromFollowed(onFailed bool) adapters.Link {
	if onFailed {
		return p.link(toOnFailed())
	}
	return p.link(toOnFinished())
}

// FromFollowUp returns the link of a follow-up to the top here.
func (p Place) FromFollowUp() adapters.Link { return p.link(toFollowedTop()) }

// CloseTop gives a top the sums over its descendants, and the tables that these are in.
func CloseTop(top *adapters.Row, sums adapters.Counters, tables []string) {
	(&subtree{Counters: sums, tables: tables}).close(top)
}

// Position returns [adapters.Message.Tree] for a task with so many levels above it.
func Position(depth int, queue string, forwarded []string) string {
	return position{depth: depth, queue: queue, forwarded: forwarded}.String()
}
