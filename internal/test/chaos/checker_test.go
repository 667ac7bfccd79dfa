//go:build unix

package chaos

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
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
	unbidden    rule = "unbidden"    // it ran, though nothing called for it
	repeated    rule = "repeated"    // it ran again after its outcome was confirmed
	unexplained rule = "unexplained" // it lost a lease or was buried, with no fault to blame
	misbooked   rule = "misbooked"   // its transfer was not applied once if it succeeded, and never if not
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

// checker holds a history to the promises.
type checker struct {
	*history
	violations []violation
	figures    figures
	owed       [accounts]int64 // the balances that the tasks which succeeded call for
}

// fate is what became of a task and its descendants.
type fate struct {
	finished instant // when the last of them first succeeded, if all did
	failed   instant // the earliest at which one of them can have been buried, if one is
}

func check(h *history) ([]violation, figures) {
	c := &checker{history: h, figures: newFigures(h)}
	for _, name := range slices.Sorted(maps.Keys(h.pushes)) {
		c.checkPush(h.workload.root(rootOf(name)), h.pushes[name])
	}
	for name := range h.holds {
		if h.pushes[fmt.Sprint(rootOf(name))] == nil {
			c.report(unbidden, name, "nobody pushed it")
		}
	}
	if !h.atRest() {
		c.report(stuck, "", "the queues count %v, and %d tasks wait for a buried parent", h.counts, h.stranded())
	}
	if n := h.counts[adapters.Failed]; n < int64(c.figures.buried) {
		c.report(lost, "", "%d tasks are buried, but the queues count %d", c.figures.buried, n)
	}
	if c.owed != h.balances {
		c.report(misbooked, "", "the accounts do not hold what the transfers add up to")
	}
	return c.violations, c.figures
}

func (c *checker) report(r rule, task, format string, args ...any) {
	c.violations = append(c.violations, violation{r, task, fmt.Sprintf(format, args...)})
}

// checkPush lets a push with no clear answer go either way, but not half-way.
func (c *checker) checkPush(root *task, p *push) {
	var due instant
	if p.arrived(c.holds[root.name] != nil) {
		due = p.began
	}
	f := c.checkTree(root, due)
	if record, ok := c.records[root.name]; ok && f.finished != 0 && record.Status != adapters.Finished {
		c.report(stuck, root.name, "all of its tree succeeded, but it is %s", record.Status)
	} else if ok && f.failed != 0 && record.Status != adapters.Failed {
		c.report(stuck, root.name, "a task of its tree is buried, but it is %s", record.Status)
	}
}

// checkTree checks a task that was called for at the given time, or never.
func (c *checker) checkTree(t *task, due instant) fate {
	if t == nil {
		return fate{}
	}
	own := c.checkTask(t, due)
	c.checkTransfer(t, own.finished != 0)
	c.checkTree(t.receipt, own.finished)
	all := own
	for _, child := range t.children {
		all = all.and(c.checkTree(child, own.finished))
	}
	c.checkTree(t.onFinished, all.finished)
	c.checkTree(t.onFailed, all.failed)
	return all
}

func (c *checker) checkTransfer(t *task, succeeded bool) {
	if t.transfer == nil {
		return
	}
	want := 0
	if succeeded {
		want = 1
		c.owed[t.transfer.from] -= t.transfer.amount
		c.owed[t.transfer.to] += t.transfer.amount
		c.figures.transfers++
	}
	if got := c.bookings[t.name]; got != want {
		c.report(misbooked, t.name, "its transfer was applied %d times, want %d", got, want)
	}
}

func (f fate) and(other fate) (both fate) {
	if f.finished != 0 && other.finished != 0 {
		both.finished = max(f.finished, other.finished)
	}
	both.failed = min(cmp.Or(f.failed, other.failed), cmp.Or(other.failed, f.failed))
	return both
}

// checkTask returns the fate of the task alone.
func (c *checker) checkTask(t *task, due instant) fate {
	runs := c.runs(t.name)
	if due == 0 {
		if len(runs) > 0 {
			c.report(unbidden, t.name, "its push was refused or rolled back, or what it waits for did not happen")
		}
		return fate{}
	}
	c.figures.count(t, runs)
	for _, run := range runs {
		if run.sum != crc32.ChecksumIEEE(t.payload) {
			c.report(altered, t.name, "its payload is not the one that was pushed")
		}
		c.checkStart(t, run, runs, due)
		c.checkRepeat(t, run, runs)
		c.checkLease(run, runs)
	}

	if c.buried(t.name) {
		c.figures.buried++
		return fate{failed: c.checkBurial(t, c.records[t.name].Error, runs, due)}
	}
	success := firstEnd(runs, func(run *hold) bool { return run.ending == succeeded })
	if success == 0 {
		c.report(lost, t.name, "it neither succeeded nor is buried; its status is %q", c.records[t.name].Status)
	}
	return fate{finished: success}
}

// checkStart sees that a run waited for its delay, or for the backoff of the attempt before.
func (c *checker) checkStart(t *task, run *hold, runs []*hold, due instant) {
	due = due.add(t.delay)
	if run.attempt > 1 {
		failure := firstEnd(runs, func(other *hold) bool { return other.attempt == run.attempt-1 && other.ending == failed })
		if failure == 0 {
			c.report(unbidden, t.name, "attempt %d follows no failure", run.attempt)
		}
		due = failure.add(retryDelay)
	}
	if by := time.Duration(due - run.start); by > clockSlack {
		c.report(early, t.name, "attempt %d started %v too soon", run.attempt, by)
	}
}

// checkRepeat sees that a confirmed outcome stands, which no fault may undo. Only
// a worker that had asked for the task before may still start it, and in vain.
func (c *checker) checkRepeat(t *task, run *hold, runs []*hold) {
	for _, other := range runs {
		supersedes := other != run && other.confirmed && (other.ending != failed || other.attempt >= run.attempt)
		if !supersedes || other.start > run.start || other.ending == gaveUp && c.mayBeSentTwice(t, other) {
			continue
		}
		if run.confirmed || run.asked > other.released {
			c.report(repeated, run.task, "attempt %d ran after attempt %d had %s, and that was confirmed", run.attempt, other.attempt, other.ending)
		}
	}
}

// mayBeSentTwice tells whether a fault may have made a producer leave two copies of a plain task at the
// broker. After a burial, the second looks like a retry with the broker's own tools.
func (c *checker) mayBeSentTwice(t *task, first *hold) bool {
	p := c.pushes[t.name]
	if !c.keepsRepeats || p == nil || len(t.children) > 0 && !t.spawns || t.onFinished != nil || t.onFailed != nil {
		return false
	}
	return slices.ContainsFunc(c.faults, func(f *fault) bool {
		return strings.HasPrefix(f.victim, "producer") && f.ended >= p.began && f.began <= first.released
	})
}

// checkLease blames each run whose outcome was not confirmed, and which may thus
// be repeated, on a fault that reached its worker while that held the task.
func (c *checker) checkLease(run *hold, runs []*hold) {
	const never = instant(1<<63 - 1)
	until := cmp.Or(run.released, never)
	if run.end != 0 {
		until = min(until, run.end.add(lease))
	}
	for _, later := range runs {
		if later.asked > run.got && later.attempt <= run.attempt { // a cause precedes its repeat
			until = min(until, later.got)
		}
	}
	cause := c.cause(run.process, run.asked, until)
	if cause != nil {
		c.figures.exposed++
	}
	switch {
	case run.confirmed:
	case cause == nil:
		c.report(unexplained, run.task, "no fault reached %s between %v and %v", run.process, run.asked, until)
	default:
		c.figures.unconfirmed[cause.kind]++
	}
}

// checkBurial returns the earliest time at which the task can have been buried.
func (c *checker) checkBurial(t *task, reason string, runs []*hold, due instant) instant {
	if asked := firstEnd(runs, func(run *hold) bool { return run.ending == gaveUp }); asked != 0 {
		return asked
	}
	// A claim whose reply is lost leaves no trace, so any fault may have cost a lease.
	holds, faults := c.holds[t.name], 0
	last := holds[len(holds)-1].got
	for _, f := range c.faults {
		if f.kind != deploy && f.ended >= due && f.began <= last {
			faults++
		}
	}
	if c.figures.wornOut++; !strings.Contains(reason, "lost its lease") || faults < lostToBury {
		c.report(unexplained, t.name, "it was buried after %d faults: %s", faults, reason)
	}
	return holds[0].got
}
