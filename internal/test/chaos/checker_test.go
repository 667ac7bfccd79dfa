//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// rule names a way to break a promise.
type rule string

const (
	lost        rule = "lost"        // it was due, and neither succeeded nor is buried
	stuck       rule = "stuck"       // it is not over, though the faults are
	early       rule = "early"       // it ran before its delay, its backoff or what it waits for
	altered     rule = "altered"     // it ran with another payload
	unasked     rule = "unasked"     // it ran, though nothing called for it
	repeated    rule = "repeated"    // it ran again after its outcome was confirmed
	unexplained rule = "unexplained" // it lost a lease or was buried, with no fault to blame
	misbooked   rule = "misbooked"   // its transfer was not applied once if it succeeded, and never if not
	disobeyed   rule = "disobeyed"   // an action of the operator was confirmed, and did not hold
	disordered  rule = "disordered"  // it ran beside another of its group, or after a later one
	overLimit   rule = "over limit"  // it ran, though its limit had no room
	keyShared   rule = "key shared"  // it held a unique key together with another, or was refused one that was free
	stale       rule = "stale"       // it was debounced, and neither it nor a later push ran
	doubled     rule = "doubled"     // its tick or its push made two tasks, or a tick did not skip an overlap
	missed      rule = "missed"      // a schedule has left out many ticks that no fault explains
	miscounted  rule = "miscounted"  // at rest, the counts and the statuses do not agree with the tasks
	leftBehind  rule = "left behind" // a blob, a key or a record has no task
)

const (
	// clockSlack allows for a server that keeps time in milliseconds.
	clockSlack = 2 * time.Millisecond

	// lostToBury is how many lost leases bury a task.
	lostToBury = 5
)

type violation struct {
	rule   rule
	task   string
	detail string
}

// checker holds a history to the promises. It goes through one tree at a time, which it derives from the seed
// again. Of a task that it has passed it keeps only what it shares with others.
type checker struct {
	*history
	timeline     timeline
	shared       shared
	violations   []violation
	figures      figures
	wantBalances [accounts]int64 // the balances that the tasks which succeeded call for

	isReinserted bool // see [checker.mayBeReinserted]; for the tree at hand
}

func newChecker(h *history) *checker {
	return &checker{history: h, timeline: newTimeline(h.faults), shared: newShared(h), figures: newFigures(h)}
}

func check(h *history) ([]violation, figures) {
	c := newChecker(h)
	for name, p := range h.pushes {
		c.checkPush(h.workload.tree(name), p)
	}
	for name := range h.holds {
		if h.pushes[rootName(name)] == nil {
			c.report(unasked, name, "nobody pushed it")
		}
	}
	c.checkShared()
	c.checkTicks()
	c.checkRest()
	if c.wantBalances != h.balances {
		c.report(misbooked, "", "the accounts do not hold what the transfers add up to")
	}
	slices.SortStableFunc(c.violations, func(a, b violation) int { return rootOf(a.task) - rootOf(b.task) })
	return c.violations, c.figures
}

// report leaves out a tree that the store may have inserted twice.
func (c *checker) report(r rule, task, format string, args ...any) {
	if !c.isReinserted {
		c.reportAlways(r, task, format, args...)
	}
}

func (c *checker) reportAlways(r rule, task, format string, args ...any) {
	c.violations = append(c.violations, violation{r, task, fmt.Sprintf(format, args...)})
}

// moment is what the history tells of something that may have happened. If it cannot have, a run that
// depends on it is wrong. If it surely has, so is the lack of one.
type moment struct {
	from instant // the earliest that it can have happened, or zero if it cannot have
	sure bool
}

// and is the moment by which both have happened.
func (m moment) and(other moment) moment {
	if m.from == 0 || other.from == 0 {
		return moment{}
	}
	return moment{max(m.from, other.from), m.sure && other.sure}
}

// or is the moment at which the first of them happened.
func (m moment) or(other moment) moment {
	return moment{min(cmp.Or(m.from, other.from), cmp.Or(other.from, m.from)), m.sure || other.sure}
}

func (m moment) sureIf(condition bool) moment { return moment{m.from, m.sure && condition} }

// fate is when a task with its descendants first did each of these. The operator may have undone the last two.
type fate struct {
	finished moment
	failed   moment
	stuck    moment // nothing more of it could run; this is never sure
}

// situation is what a task gets from the tree around it.
type situation struct {
	parentRan moment  // for a task without a parent, when it was called for
	due       moment  // its siblings had finished too
	stuck     moment  // a sibling that it waits for was
	actions   actions // on its ancestors
}

func calledFor(m moment) situation { return situation{parentRan: m, due: m} }

// checkPush lets a push with no clear answer go either way, but not half-way.
func (c *checker) checkPush(root *task, p *push) {
	seen := slices.ContainsFunc(root.family(), func(t *task) bool {
		return c.holds[t.name] != nil || c.records[t.name] != nil || c.actions[c.ids[t.name]].first(is(adapters.Delete)).sure
	})
	arrived := p.arrived(seen)
	if root.debounce != "" && c.noteDebounced(root, arrived) {
		return // a later push has replaced it, or should have
	}
	vanished := arrived && !seen && root.unique != "" && c.mayUseOutbox(root)
	if root.unique != "" {
		c.noteUnique(root, vanished)
	}
	var due moment
	switch {
	case vanished: // the forwarder drops a duplicate, and tells only the log
	case arrived:
		due = moment{p.began, true}
	case p.answer != refused && p.answer != duplicate && !p.inTx:
		due = moment{p.began, false}
	}
	if due.from == 0 && c.records[root.name] != nil {
		c.report(unasked, root.name, "it is in the queue, though its push was %s", p.answer)
	}
	c.isReinserted = c.mayBeReinserted(root)
	if c.isReinserted {
		c.figures.uses["trees that may have been sent again after they were gone"]++
	}
	f := c.checkTree(root, calledFor(due))
	if due.sure && !c.isReinserted {
		c.noteRoot(root, f)
	}
	c.isReinserted = false
}

// checkTree returns the fate of a task as its parent and its siblings see it.
func (c *checker) checkTree(t *task, s situation) fate {
	if t == nil {
		return fate{}
	}
	all := slices.Concat(s.actions, c.actions[c.ids[t.name]])
	acts := all.effective()
	deleted := acts.first(action.cutsShort)
	ran, buried := c.checkTask(t, s.due, acts)
	c.checkTree(t.receipt, calledFor(c.checkTransfer(t, s.due)))

	f := fate{finished: ran, failed: buried}
	released, childless := c.released(t, ran, acts)
	childrenEnded, childStuck := released, moment{}
	fates := map[*task]fate{}
	for _, child := range t.children {
		around := situation{parentRan: released, due: released, actions: all.passedDown()}
		for _, sibling := range child.after {
			around.due, around.stuck = around.due.and(fates[sibling].finished), around.stuck.or(fates[sibling].stuck)
		}
		own := c.checkTree(child, around)
		fates[child], f.finished, f.failed = own, f.finished.and(own.finished), f.failed.or(own.failed)
		childrenEnded, childStuck = childrenEnded.and(own.finished.or(own.stuck)), childStuck.or(own.stuck)
	}
	f.finished = f.finished.or(childless)
	f.stuck = buried.or(s.stuck).or(childrenEnded.and(childStuck)).sureIf(false)
	c.checkStatus(t, f, deleted)

	// A deletion takes the follow-ups that are not queued yet. Otherwise, at rest, a task has ended if it could begin.
	kept := deleted.from == 0
	ended := moment{f.finished.or(f.stuck).from, s.parentRan.sure}
	c.checkTree(t.onFinished, calledFor(f.finished.sureIf(kept)))
	c.checkTree(t.onFailed, calledFor(f.failed.sureIf(kept)))
	c.checkTree(t.onEnded, calledFor(ended.sureIf(kept && ended.from != 0)))

	abandoned := acts.first(func(a action) bool { return a.cutsShort() && !a.inherited }).sureIf(f.finished.from == 0)
	return fate{f.finished.sureIf(kept), f.failed.sureIf(kept).or(abandoned), f.stuck.or(abandoned).sureIf(false)}
}

// released returns when the children of a task were released. A task whose job adds them has none
// if it is skipped, so it also returns when that finished the task.
func (c *checker) released(t *task, ran moment, acts actions) (released, childless moment) {
	if !t.spawns || acts.first(is(adapters.Skip)).from == 0 {
		return ran, moment{}
	}
	if released = c.succeeded(t); released.sure {
		return released, moment{}
	}
	return released, ran.sureIf(released.from == 0)
}

// checkStatus compares the status of a task at rest with the fate of its tree.
func (c *checker) checkStatus(t *task, f fate, deleted moment) {
	record := c.records[t.name]
	switch {
	case record == nil:
	case record.Status == adapters.Success:
		c.report(stuck, t.name, "nothing below it has failed, but it has not finished")
	case f.finished.sure && deleted.from == 0 && record.Status != adapters.Finished && !c.mayHaveCopies(t):
		c.report(stuck, t.name, "all of its tree succeeded, but it is %s", record.Status)
	case f.finished.from == 0 && record.Status == adapters.Finished:
		c.report(lost, t.name, "it has finished, though not all of its tree succeeded")
	case f.failed.from == 0 && record.Status == adapters.Failed:
		c.report(unexplained, t.name, "it has failed, though no task of its tree did: %s", record.Error)
	}
}

// checkTransfer returns when the transaction of a task's job committed.
func (c *checker) checkTransfer(t *task, due moment) (committed moment) {
	if t.transfer == nil {
		return moment{}
	}
	got, want := c.bookings[t.name], 0
	committed.from = firstEnd(c.runs(t.name), func(run *hold) bool { return run.ending == succeeded })
	if committed.sure = committed.from != 0; committed.sure && due.from != 0 && c.ownStatus(t.name) != adapters.Failed {
		want = 1
	}
	if c.isReinserted {
		want = got
	} else {
		c.figures.transfers += want
	}
	c.wantBalances[t.transfer.from] -= int64(want) * t.transfer.amount
	c.wantBalances[t.transfer.to] += int64(want) * t.transfer.amount
	if got != want {
		c.report(misbooked, t.name, "its transfer was applied %d times, want %d", got, want)
	}
	return committed
}
