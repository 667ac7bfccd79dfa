package tasks

import (
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// signals is what a link sends on each event. The functions below are all the rules of
// a tree. A top is a task without a parent: a root, or a follow-up.
type signals = [adapters.EventCount]adapters.Signal

// toChildren releases a task's children when it has run.
func toChildren() signals {
	return signals{adapters.OnRan: adapters.Unblock, adapters.OnDeleted: adapters.Remove}
}

// toWaitingChildren is for those that wait for siblings, which cannot finish before the task has run.
func toWaitingChildren() signals { return signals{adapters.OnDeleted: adapters.Remove} }

// toParent has a task finish after its children, and fail with any of them.
func toParent() signals {
	return signals{
		adapters.OnFinished:  adapters.SubtractOpen,
		adapters.OnFailed:    adapters.AddFailed,
		adapters.OnReopened:  adapters.SubtractFailed,
		adapters.OnAbandoned: adapters.AddFailed,
	}
}

// toWatchingParent also keeps count of the children that are stuck, for an OnEnded at or above the parent.
func toWatchingParent() signals {
	on := toParent()
	on[adapters.OnStuck], on[adapters.OnDropped] = adapters.AddStuckOpen, adapters.AddStuckOpen
	on[adapters.OnUnstuck] = adapters.SubtractStuckOpen
	return on
}

// toDependents releases the siblings that wait for a task when it has finished.
func toDependents() signals { return signals{adapters.OnFinished: adapters.Unblock} }

// toWatchingDependents also has them be stuck for as long as the task is.
func toWatchingDependents() signals {
	on := toDependents()
	on[adapters.OnStuck], on[adapters.OnDropped] = adapters.AddStuckWait, adapters.AddStuckWait
	on[adapters.OnUnstuck] = adapters.SubtractStuckWait
	return on
}

// toTop keeps the progress of a tree in one row.
func toTop() signals { return signals{adapters.OnRan: adapters.AddRun} }

func toOnFinished() signals {
	return signals{adapters.OnFinished: adapters.Unblock, adapters.OnDeleted: adapters.RemoveDormant}
}

func toOnFailed() signals {
	return signals{adapters.OnFailed: adapters.Unblock, adapters.OnFinished: adapters.RemoveDormant, adapters.OnDeleted: adapters.RemoveDormant}
}

func toOnEnded() signals {
	return signals{adapters.OnFinished: adapters.Unblock, adapters.OnStuck: adapters.Unblock, adapters.OnDeleted: adapters.RemoveDormant}
}

// toOnEndedOfDependents comes before a task's links to its children. Where a deletion goes in steps,
// that of one child could otherwise reach a sibling that waits for it, and call for that one's OnEnded.
func toOnEndedOfDependents() signals { return signals{adapters.OnDeleted: adapters.RemoveDormant} }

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
func upward(parent, top address, watching bool) []adapters.Link {
	on := toParent()
	if watching {
		on = toWatchingParent()
	}
	if parent.table == top.table && parent.id() == top.id() {
		on[adapters.OnRan] = toTop()[adapters.OnRan]
		return []adapters.Link{parent.link(on)}
	}
	return []adapters.Link{parent.link(on), top.link(toTop())}
}

// TickKey is the metadata that has a schedule's tick, in every task of the tree that it pushed.
const TickKey = "slmq.tick"

// isWatched tells whether another row is told when this one is stuck, or a schedule may ask that.
// Its children must then tell it in turn.
func isWatched(row *adapters.Row) bool {
	if row.Metadata[TickKey] != "" {
		return true
	}
	return slices.ContainsFunc(row.Links, func(l adapters.Link) bool { return l.On[adapters.OnStuck] != 0 })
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
		if link.On[adapters.OnDeleted] == adapters.Remove {
			children = append(children, span{link.Queue, link.Prefix, link.First, link.Last})
		}
	}
	return children
}

// followUpKind returns the name of the follow-up that a link calls for, or "" for any other link.
func followUpKind(link *adapters.Link) string {
	switch link.On {
	case toOnFinished():
		return "on-finished"
	case toOnFailed():
		return "on-failed"
	case toOnEnded():
		return "on-ended"
	}
	return ""
}

func followUpsOf(row *adapters.Row) (followUps []span) {
	for _, link := range row.Links {
		if followUpKind(&link) != "" {
			followUps = append(followUps, span{link.Queue, link.Prefix, link.First, link.Last})
		}
	}
	return followUps
}

// spansOf sorts addresses that have one prefix, and joins those with consecutive numbers.
func spansOf(addresses []address) (spans []span) {
	slices.SortFunc(addresses, func(a, b address) int { return a.number - b.number })
	for _, a := range addresses {
		if last := len(spans) - 1; last >= 0 && spans[last].Table == a.table && spans[last].Last == a.number-1 {
			spans[last].Last++
		} else {
			spans = append(spans, span{a.table, a.prefix, a.number, a.number})
		}
	}
	return spans
}

func appendLinks(links []adapters.Link, to []span, on signals) []adapters.Link {
	links = slices.Clip(links) // siblings share theirs
	for _, s := range to {
		links = append(links, adapters.Link{Queue: s.Table, Prefix: s.Prefix, First: s.First, Last: s.Last, On: on})
	}
	return links
}
