package tracking

import (
	"cmp"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
)

// reach is how many ancestors a node knows, and how far up its progress is
// carried at once. The top always has the exact sum. Carrying it to every level
// between would make a deep tree cost the square of its depth, so those that are
// farther above catch up as their descendants finish.
const reach = 4

// move puts a task in a state, and draws the consequences for its ancestors. It
// climbs only as long as outcomes change.
func (t *tree) move(n *node, to state) {
	before := n.outcome()
	n.State = to
	t.save(n)
	t.save(t.root)
	for n.outcome() != before {
		after := n.outcome()
		t.conclude(n, after)
		parent := t.parent(n)
		if parent == nil {
			return
		}
		parentBefore := parent.outcome()
		if after == finished {
			parent.Unfinished--
			t.carry(n, share{}, 1)
		}
		if after == broken {
			parent.Broken, parent.Cause = parent.Broken+1, n.cause()
		} else if before == broken {
			parent.Broken, parent.Cause = parent.Broken-1, ""
		}
		t.save(parent)
		n, before = parent, parentBefore
	}
}

// cause tells the ancestors of a broken node why they have failed.
func (n *node) cause() string {
	switch {
	case n.Deleted:
		return fmt.Sprintf("descendant %s was deleted", n.message.ID)
	case n.State == failed:
		return fmt.Sprintf("descendant %s failed: %.200s", n.message.ID, n.message.Error)
	}
	return cmp.Or(n.Cause, "a descendant failed")
}

// conclude acts on a node's new outcome.
func (t *tree) conclude(n *node, result outcome) {
	n.EndedAt = t.now
	switch result {
	case open:
		n.EndedAt = 0
	case broken:
		t.followUp(n, n.OnFailed)
	case finished:
		t.followUp(n, n.OnFinished)
		t.closeTop(n)
	}
}

// followUp calls for one of a node's follow-ups, unless that was done before.
func (t *tree) followUp(n *node, number int) {
	if number == 0 || n.Deleted {
		return
	}
	if f := t.node(number); f != nil && f.State == dormant {
		f.State = held
		t.save(f)
		t.root.Ledger.FollowUps++
		t.owe(sending, only(number))
	}
}

// closeTop notes that a follow-up no longer keeps the partition alive.
func (t *tree) closeTop(n *node) {
	if n.isTop() && n != t.root {
		t.root.Ledger.FollowUps--
	}
}

// fail ends a task for good.
func (t *tree) fail(n *node, reason string) {
	n.addFailure(t.now, reason)
	t.setProgress(n, 0)
	t.move(n, failed)
}

// remove deletes one task. Unless it had finished, that fails its ancestors.
func (t *tree) remove(n *node) {
	if n.Deleted {
		return
	}
	n.Deleted = true
	t.save(n)
	if n.outcome() != finished {
		t.closeTop(n)
		t.move(n, failed)
		for above := t.parent(n); above != nil && !above.Doomed; above = t.parent(above) {
			above.Doomed = true
			t.save(above)
		}
	}
}

// revive gives a task that failed by itself a fresh start.
func (t *tree) revive(n *node) {
	n.Cancelled, n.Unsent, n.Holder = false, false, 0
	n.message.Tally = adapters.Tally{}
	if parent := t.parent(n); parent != nil && parent.State != ran {
		t.move(n, held)
		return
	}
	t.move(n, queued)
	t.requeue(n, t.now)
}

// requeue makes a queued task fall due at another time.
func (t *tree) requeue(n *node, due instant) {
	n.DueAt = due
	t.save(n)
	if n.Kept {
		t.owe(replacing, only(n.number))
	}
}

func (t *tree) setProgress(n *node, progress int64) {
	if progress != n.Progress {
		t.credit(n, share{Progress: progress - n.Progress})
		n.Progress = progress
	}
}

// credit adds to the totals of a node and of those above it.
func (t *tree) credit(n *node, amount share) {
	if top := t.node(n.Top); top != nil {
		top.Total = top.Total.plus(amount)
		t.save(top)
	}
	t.save(t.root)
	t.carry(n, amount, reach)
}

// carry adds to the totals of a node and of so many ancestors below the top,
// taking along what was left on the way.
func (t *tree) carry(n *node, amount share, levels int) {
	for ; n != nil && !n.isTop(); n, levels = t.parent(n), levels-1 {
		t.save(n)
		n.Total = n.Total.plus(amount)
		amount, n.Untold = amount.plus(n.Untold), share{}
		if levels == 0 {
			n.Untold = amount
			return
		}
	}
}
