//go:build unix

package chaos

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// life is all that the history has of one task.
type life struct {
	*task
	due     moment
	runs    []*hold
	actions actions // those that may have had an effect on it
}

// checkTask checks a task by itself. It returns when that first counted as having run, and when it was first buried.
func (c *checker) checkTask(t *task, due moment, acts actions) (ran, buried moment) {
	l := life{t, due, c.runs(t.name), acts}
	if c.doubled[t.name] {
		c.report(doubled, t.name, "it was delivered under two ids")
	}
	c.checkActions(l)
	buried = c.checkBurial(l)
	if due.from == 0 {
		if len(l.runs) > 0 {
			c.report(unasked, t.name, "its push was refused or rolled back, or what it waits for did not happen")
		}
		return moment{}, buried
	}
	if due.sure && t.hasJob() || len(l.runs) > 0 {
		c.figures.count(t, l.runs)
		c.figures.countFeatures(t)
	}
	for _, run := range l.runs {
		if run.sum != crc32.ChecksumIEEE(t.wholePayload()) {
			c.reportAlways(altered, t.name, "its payload is not the one that was pushed")
		}
		c.checkStart(l, run)
		c.checkRepeat(l, run)
		c.checkLease(l, run)
		c.checkPauses(l, run)
	}
	c.noteRuns(l)
	return c.checkEnd(l, buried), buried
}

// succeeded returns when the job of a task first did.
func (c *checker) succeeded(t *task) (first moment) {
	for _, held := range c.holds[t.name] {
		if held.ending == succeeded {
			first = first.or(moment{cmp.Or(held.booked, held.end), held.confirmed || held.booked != 0})
		}
	}
	return first
}

// checkEnd sees that a task which was due has come to an end, and returns when it counted as having run.
func (c *checker) checkEnd(l life, buried moment) (ran moment) {
	status := c.ownStatus(l.name)
	ran = c.succeeded(l.task)
	if !l.hasJob() {
		ran.from = l.due.from
	}
	if skip := l.actions.first(is(adapters.Skip)); skip.from != 0 && (buried.from != 0 || c.mayHaveCopies(l.task)) {
		ran = ran.or(moment{from: max(skip.from, l.due.from)}) // it may have been a descendant that was skipped
	}

	isCalledFor := l.due.sure || c.holds[l.name] != nil
	switch {
	case status == adapters.Finished || status == adapters.Success:
		ran.sure = true
	case status == adapters.Failed:
		if ran.sure && (c.workload.Store || !c.mayHaveCopies(l.task)) {
			c.report(repeated, l.name, "it is buried, though its success was confirmed")
		}
		return moment{}
	case status != "" && isCalledFor:
		c.report(stuck, l.name, "it is still %s", status)
		return ran.sureIf(false)
	case isCalledFor && l.actions.first(action.cutsShort).from == 0:
		ran.sure = true // the history has dropped it, or its broker has none
	}
	if ran.sure && ran.from == 0 {
		c.reportAlways(lost, l.name, "it neither succeeded nor is buried; its status is %q", status)
		return moment{}
	}
	return ran
}

// checkStart sees that a run waited for its delay, or for the backoff of the attempt before.
func (c *checker) checkStart(l life, run *hold) {
	since, wait := l.due.from, l.delay
	if l.maxDelay > 0 {
		wait = 0 // that counts from the push which this one has replaced
	}
	if run.attempt > 1 {
		failure := firstEnd(l.runs, func(other *hold) bool {
			// On a FIFO queue, a delivery that came to nothing uses an attempt too.
			return other.attempt == run.attempt-1 && other.ending == failed && (other.confirmed || !c.workload.FIFO)
		})
		if failure != 0 {
			since, wait = failure, retryDelay
		} else if !c.workload.FIFO {
			c.report(unasked, l.name, "attempt %d follows no failure", run.attempt)
		}
	}
	if l.actions.between(0, run.got, action.hastens) && (run.attempt == 1 || l.actions.between(since, run.got, action.hastens)) {
		wait = 0
	}
	if by := time.Duration(since.add(wait) - run.start); by > clockSlack {
		c.report(early, l.name, "attempt %d started %v too soon", run.attempt, by)
	}
}

// checkRepeat sees that a confirmed outcome stands, which no fault may undo. Only
// a worker that had asked for the task before may still start it, and in vain.
func (c *checker) checkRepeat(l life, run *hold) {
	for _, other := range l.runs {
		settledIt := other != run && other.confirmed && (other.ending != failed || other.attempt >= run.attempt)
		switch {
		case !settledIt || other.start > run.start || !run.confirmed && run.asked <= other.released:
		case other.ending != succeeded && l.actions.between(other.end, run.got, is(adapters.Retry)):
		case (other.ending != succeeded && l.gaveUpBetween(other, run) || !c.workload.Store) && c.mayHaveCopies(l.task):
		default:
			c.report(repeated, l.name, "attempt %d ran after attempt %d had %s, and that was confirmed", run.attempt, other.attempt, other.ending)
		}
	}
}

// gaveUpBetween tells whether a run asked for burial, from one on and before another.
func (l life) gaveUpBetween(from, to *hold) bool {
	return slices.ContainsFunc(l.runs, func(run *hold) bool { return run.ending == gaveUp && from.start <= run.start && run.start < to.start })
}

// checkLease blames each run whose outcome was not confirmed, and which may thus be repeated, on the operator or
// on a fault that reached its worker while that held the task.
func (c *checker) checkLease(l life, run *hold) {
	until := cmp.Or(run.released, never)
	if outcomeDue := run.end.add(c.workload.lease()); run.end != 0 && l.job == batchJob {
		until = min(until, outcomeDue.add(c.workload.longestRun())) // it waits for the longest of its batch
	} else if run.end != 0 {
		until = min(until, outcomeDue)
	}
	stopped := l.actions.between(run.asked, until, action.stops)
	copiesMayOverlap := !c.workload.Store && c.mayHaveCopies(l.task)
	for _, later := range l.runs {
		if later.asked > run.got && later.attempt <= run.attempt && !copiesMayOverlap { // a cause precedes its repeat
			until = min(until, later.got)
		}
	}
	causes := c.timeline.causes(run, until)
	if causes != nil {
		c.figures.exposed++
	}
	switch {
	case run.confirmed:
	case stopped:
		c.figures.uses["runs that the operator stopped"]++
	case causes == nil:
		c.report(unexplained, l.name, "no fault reached %s between %v and %v", run.process, run.asked, until)
	default:
		c.figures.unconfirmed[causes[len(causes)-1].kind]++
	}
}

// checkBurial returns when a task was first buried. It sees that the task is buried at rest if nobody has
// mended it since, and only then.
func (c *checker) checkBurial(l life) (first moment) {
	var lastSure, lastPossible instant // when the last burial began, and by when one had ended
	note := func(m moment, by instant) {
		first, lastPossible = first.or(m), max(lastPossible, by)
		if m.sure {
			lastSure = max(lastSure, m.from)
		}
	}
	for _, held := range c.holds[l.name] {
		by := never // an outcome that was not confirmed may arrive at any time
		if held.confirmed {
			by = held.released
		}
		if held.ending == gaveUp {
			note(moment{held.end, held.confirmed}, by)
		} else if held.start == 0 && c.hasLostTooOften(l, held) {
			note(moment{from: held.got}, by)
		}
	}
	for _, a := range l.actions {
		if a.Action == adapters.Cancel {
			note(moment{a.began, a.isSure()}, a.ended)
		}
	}

	mends := func(a action) bool { return a.Action == adapters.Retry || a.Action == adapters.Skip }
	switch isBuried := c.ownStatus(l.name) == adapters.Failed; {
	case c.mayHaveCopies(l.task) && (!c.workload.Store || first.from != 0):
		// One copy may be buried, if only because the other has taken their blob along.
		if isBuried {
			first = first.or(moment{from: l.due.from})
		}
	case isBuried && first.from == 0:
		c.report(unexplained, l.name, "it was buried for no reason: %s", c.records[l.name].Error)
		first.from = cmp.Or(l.due.from, 1)
	case isBuried && slices.ContainsFunc(l.actions, func(a action) bool { return a.isSure() && mends(a) && a.began > lastPossible }):
		c.report(disobeyed, l.name, "it is still buried after a retry or a skip")
	case !isBuried && lastSure != 0 && !l.actions.between(lastSure, never, func(a action) bool { return mends(a) || a.cutsShort() }):
		c.report(lost, l.name, "it was buried or cancelled, but its status is %q", c.ownStatus(l.name))
	}
	if c.ownStatus(l.name) == adapters.Failed {
		c.figures.buried++
		first.sure = true
	}
	return first
}

// hasLostTooOften tells whether a delivery may have buried a task for its lost leases, and sees that faults explain those.
func (c *checker) hasLostTooOften(l life, held *hold) bool {
	holds, record := c.holds[l.name], c.records[l.name]
	if held == holds[len(holds)-1] && record != nil && strings.Contains(record.Error, "lost its lease") {
		c.figures.lostTooOften++
		if !held.lostTooOften && record.Tally.Lost < lostToBury {
			c.report(unexplained, l.name, "it was buried for only %d lost leases", record.Tally.Lost)
		}
	} else if !held.lostTooOften {
		return false
	}
	// A claim whose reply is lost leaves no trace, so a fault of any worker may have cost a lease.
	if faults := len(c.timeline.reaching(anyWorker, l.due.from, held.got)); faults < lostToBury {
		c.report(unexplained, l.name, "it has lost %d leases in %d faults", lostToBury, faults)
	}
	return true
}

// checkActions sees that what the operator was told has been done, holds.
func (c *checker) checkActions(l life) {
	for _, a := range l.actions {
		if a.Action == adapters.Delete && a.answer == accepted && c.records[l.name] != nil && (c.workload.Store || !c.mayHaveCopies(l.task)) {
			c.report(disobeyed, l.name, "it is %s, though it was deleted", c.records[l.name].Status)
		}
		if !a.isSure() {
			continue
		}
		c.figures.uses["actions: "+string(a.Action)]++
		for _, run := range l.runs {
			if c.defies(l, run, a) {
				c.report(disobeyed, l.name, "the run from %v came despite the %s at %v", run.start, a.Action, a.began)
			}
		}
	}
}

func (c *checker) defies(l life, run *hold, a action) bool {
	isLater, hasSucceeded := run.asked > a.ended, run.ending == succeeded && (run.confirmed || run.booked != 0)
	switch a.Action {
	case adapters.Delete:
		return isLater && (c.workload.Store || !c.mayHaveCopies(l.task))
	case adapters.Skip: // of the task itself if it is buried, and if not, of its descendants
		return (isLater || hasSucceeded) && len(l.children) == 0 && !c.mayHaveCopies(l.task)
	case adapters.Cancel:
		undoneBy := run.got
		if c.workload.FIFO { // a run that the store's row has no lease for goes on if it has not noticed
			undoneBy = cmp.Or(run.released, never)
		}
		return (isLater || hasSucceeded) && !l.actions.between(a.began, undoneBy, is(adapters.Retry)) && !c.mayHaveCopies(l.task)
	case adapters.Edit:
		isUndone := l.actions.between(a.began, run.got, func(other action) bool { return other.began != a.began && other.hastens() })
		return isLater && a.Delay != nil && l.debounce == "" && !isUndone && run.start.add(clockSlack) < a.began.add(*a.Delay)
	}
	return false
}

// checkPauses sees that a run was not claimed while its queue or its key was paused.
func (c *checker) checkPauses(l life, run *hold) {
	for _, target := range []string{l.queue, keyTarget(l.queue, l.key)} {
		if c.shared.pauses[target].cover(max(run.asked, l.due.from), run.got) {
			c.report(disobeyed, l.name, "it was claimed at %v, while %q was paused", run.got, target)
		}
	}
}
