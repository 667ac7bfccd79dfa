//go:build unix

package chaos

import (
	"cmp"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// uniqueKey is the pushes with one unique key.
type uniqueKey struct {
	takers  []string           // those that may have taken it
	refused []string           // as duplicates, at the push or by the outbox's forwarder
	freedBy map[string]instant // for the takers of which that is known
}

func (c *checker) keyOf(root *task) *uniqueKey {
	key := entryOf(c.shared.keys, root.queue+" "+root.unique)
	if key.freedBy == nil {
		key.freedBy = map[string]instant{}
	}
	return key
}

func (c *checker) noteUnique(root *task, vanished bool) {
	switch key, p := c.keyOf(root), c.pushes[root.name]; {
	case p.answer == duplicate || vanished:
		key.refused = append(key.refused, root.name)
	case p.answer != refused || p.inTx: // a transaction holds its keys until it fails
		key.takers = append(key.takers, root.name)
	}
}

// noteRoot keeps for how long a root that has arrived held its unique key, or kept its schedule from ticking.
func (c *checker) noteRoot(root *task, f fate) {
	p := c.pushes[root.name]
	arrivedBy := c.firstDelivery(root.name)
	if p.answer == accepted && !c.mayUseOutbox(root) {
		arrivedBy = min(arrivedBy, p.answered)
	}
	if schedule, _ := tickOf(root.name); schedule == slowSchedule {
		c.shared.occupy(scope{doubled, 1, "schedule", schedule}, span{arrivedBy, f.finished.or(f.stuck).from, root.name})
	}
	if root.unique == "" {
		return
	}
	in, freedBy := scope{keyShared, 1, root.queue, root.unique}, c.keyOf(root).freedBy
	if root.uniqueFor > 0 {
		c.shared.occupy(in, span{arrivedBy, p.began.add(root.uniqueFor - clockSlack), root.name})
		freedBy[root.name] = arrivedBy.add(root.uniqueFor + clockSlack)
		return
	}

	ended := f.finished.or(f.failed).from
	c.shared.occupy(in, span{arrivedBy, ended, root.name})
	l := life{task: root, runs: c.runs(root.name), actions: c.actions[c.ids[root.name]].effective()}
	for _, a := range l.actions {
		if a.isSure() && a.Action == adapters.Delete {
			freedBy[root.name] = a.ended
		}
	}
	if len(root.children) > 0 {
		return
	}
	for _, run := range l.runs {
		if run.start > ended { // a retry takes the key again
			c.shared.occupy(in, span{run.start, min(c.heldUntil(run, never), l.stopped(run)), root.name})
		}
		if run.confirmed && (run.ending == succeeded || run.ending == gaveUp && !l.actions.between(run.end, never, is(adapters.Retry))) {
			freedBy[root.name] = run.released
		}
	}
}

// checkRefusals sees that each duplicate was refused for a task that can have held the key.
func (c *checker) checkRefusals(name string, key *uniqueKey) {
	for _, root := range key.refused {
		named, hasAnswer := c.holders[root]
		canHold := func(taker string) bool {
			isNamed := !hasAnswer || named != "" && cmp.Or(c.ids[taker], named) == named
			return isNamed && cmp.Or(key.freedBy[taker], never) >= c.pushes[root].began
		}
		if !slices.ContainsFunc(key.takers, canHold) {
			c.report(keyShared, root, "it was refused %q for task %q, but the key was free; its holders %v had freed it by %v",
				name, named, key.takers, key.freedBy)
		}
	}
}
