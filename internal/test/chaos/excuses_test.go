//go:build unix

package chaos

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// timeline finds the faults of a stretch of time without a look at all the others.
type timeline struct {
	faults    []*fault  // but for deploys, by their beginning
	lastEnded []instant // for each, the latest end among it and those before it
}

func newTimeline(faults []*fault) (t timeline) {
	t.faults = slices.DeleteFunc(slices.Clone(faults), func(f *fault) bool { return f.kind == deploy })
	slices.SortStableFunc(t.faults, func(a, b *fault) int { return cmp.Compare(a.began, b.began) })
	var last instant
	for _, f := range t.faults {
		last = max(last, f.ended)
		t.lastEnded = append(t.lastEnded, last)
	}
	return t
}

// reaching returns the faults between two times that reached a process which matches.
func (t timeline) reaching(matches func(process string) bool, from, to instant) (found []*fault) {
	first, _ := slices.BinarySearch(t.lastEnded, from)
	for _, f := range t.faults[first:] {
		if f.began > to {
			break
		}
		if f.ended >= from && (f.victim == everyone || matches(f.victim)) {
			found = append(found, f)
		}
	}
	return found
}

func anyProcess(string) bool { return true }

func anyWorker(process string) bool { return strings.HasPrefix(process, string(worker)) }

func anyProducer(process string) bool { return strings.HasPrefix(process, string(producer)) }

// causes returns the faults that reached the worker of a hold, from its claim until a time.
func (t timeline) causes(held *hold, until instant) []*fault {
	return t.reaching(func(process string) bool { return process == held.process }, held.asked, until)
}

// mayBeSentTwice tells whether a fault may have made a producer or a forwarder send a root again that had arrived.
func (c *checker) mayBeSentTwice(root *task) bool {
	p := c.pushes[root.name]
	if p == nil {
		return false
	}
	until := cmp.Or(p.answered, c.firstDelivery(root.name))
	return c.mayBeForwardedTwice(root) || c.keepsDuplicates && c.timeline.reaching(anyProducer, p.began, until) != nil
}

// mayBeForwardedTwice is the same for the spool and the outbox alone, whose second try can come much later.
func (c *checker) mayBeForwardedTwice(root *task) bool {
	began, until := c.pushes[root.name].began, c.firstDelivery(root.name).add(c.workload.lease())
	return c.spooled[c.ids[root.name]] || c.mayUseOutbox(root) && c.timeline.reaching(anyProcess, began, until) != nil
}

func (c *checker) mayUseOutbox(root *task) bool {
	p := c.pushes[root.name]
	return c.workload.Outbox && (p.inTx || root.group != "" || root.debounce != "")
}

// isMessage tells whether a task goes through a broker that cannot tell a repeat, and not only through a store.
func (h *history) isMessage(t *task) bool {
	schedule, _ := tickOf(t.name)
	return h.keepsDuplicates && (h.workload.FIFO || !t.isPushedAsTree() && schedule+t.unique+t.debounce+t.group == "")
}

// mayHaveCopies tells whether the broker may have had two messages for one task. A store lets the second run
// only after a burial, where it looks like a retry with the broker's own tools.
func (c *checker) mayHaveCopies(t *task) bool {
	if !c.isMessage(t) {
		return false
	}
	if c.workload.Store {
		return c.mayBeSentTwice(t) || c.wasRetriedDuringBurial(t)
	}
	// A retry, by a worker or by a person, puts a copy and then deletes the original.
	return c.mayBeSentTwice(t) ||
		slices.ContainsFunc(c.holds[t.name], func(held *hold) bool { return c.timeline.causes(held, cmp.Or(held.released, never)) != nil }) ||
		slices.ContainsFunc(c.actions[c.ids[t.name]], func(a action) bool { return a.answer == doubted })
}

// wasRetriedDuringBurial tells whether the operator may have retried a task's dead letter while a fault
// kept its worker from deleting the original.
func (c *checker) wasRetriedDuringBurial(t *task) bool {
	retries := c.actions[c.ids[t.name]].effective()
	return slices.ContainsFunc(c.holds[t.name], func(held *hold) bool {
		return held.ending == gaveUp && !held.confirmed && retries.between(held.end, never, is(adapters.Retry))
	})
}

// mayBeReinserted tells whether a store may have taken a root for new that was sent again, since it had deleted or
// trimmed the first by then, or had merged that with a debounced task.
// No promise holds for such a tree but that each task runs at least once, with its payload.
func (c *checker) mayBeReinserted(root *task) bool {
	if !c.workload.Store || !c.mayBeForwardedTwice(root) {
		return false
	}
	if root.debounce != "" && c.doubled[root.name] {
		return true
	}
	first, last := never, instant(0)
	var ranTwice bool
	for _, t := range root.family() {
		var successes int
		for _, run := range c.runs(t.name) {
			if last = max(last, run.got); run.ending == succeeded {
				first = min(first, cmp.Or(run.booked, run.end))
				successes++
			}
		}
		ranTwice = ranTwice || successes > 1
	}
	finishedBy := func(at instant) int {
		return sort.Search(len(c.successes), func(i int) bool { return c.successes[i] > at })
	}
	mayBeTrimmed := !c.isMessage(root) && finishedBy(last)-finishedBy(first) >= historyCount
	if slices.ContainsFunc(root.family(), func(t *task) bool { return c.records[t.name] != nil }) {
		last = never
	}
	outlivesDeletion := c.actions[c.ids[root.name]].effective().between(0, last, is(adapters.Delete))
	return ranTwice && mayBeTrimmed || outlivesDeletion
}
