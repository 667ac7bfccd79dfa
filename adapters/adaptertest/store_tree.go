package adaptertest

import (
	"bytes"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func storeTreeTests() map[string]func(*twoQueues) {
	return map[string]func(*twoQueues){
		"GoesThroughEveryStatus":            goesThroughEveryStatus,
		"FailsWithABuriedDescendant":        failsWithABuriedDescendant,
		"FailsWithACancelledDescendant":     failsWithACancelledDescendant,
		"FailsForGoodWithADeletedOne":       failsForGoodWithADeletedOne,
		"ChangesATaskThatWaitsForItsParent": changesATaskThatWaitsForItsParent,
		"KeepsAChildsDueTime":               keepsAChildsDueTime,
		"DeletesDescendantsAlong":           deletesDescendantsAlong,
		"DeletesWhatHasFinishedHarmlessly":  deletesWhatHasFinishedHarmlessly,
		"AddsChildrenOnce":                  addsChildrenOnce,
		"RefusesTheChildrenOfAFormerHolder": refusesTheChildrenOfAFormerHolder,
		"FinishesARootWhoseQueueIsPaused":   finishesARootWhoseQueueIsPaused,
		"CountsAndListsEveryTask":           countsAndListsEveryTask,
		"TrimsOnlyTreesThatAreOver":         trimsOnlyTreesThatAreOver,
		"KeepsATreeForItsFollowUp":          keepsATreeForItsFollowUp,
		"CarriesThousandsOfChildren":        carriesThousandsOfChildren,
		"CarriesTheDeepestTree":             carriesTheDeepestTree,
	}
}

func goesThroughEveryStatus(s *twoQueues) {
	a, b := s.a, s.b
	late := b.node("late")
	late.Delay, late.Payload = never, bytes.Repeat(everyByte(), 100)
	root := a.pushNode(b.followed(a.parent("root", a.parent("early", a.node("leaf")), late)))
	s.equal("the children", a.reaches(root, adapters.Waiting).Children, 2)
	b.hasCounts(adapters.Counts{adapters.Pending: 1})
	child := a.reaches(root+".2", adapters.Pending)
	s.equal("a child's parent and queue", []string{child.Parent, child.Queue}, []string{root, b.spec.Name})

	d := a.takeJob("root")
	a.settle(report(d, 0.5))
	s.equal("the progress", a.reaches(root, adapters.Running).Progress, 0.125)
	a.settle(succeed(d))
	a.runJobs("early")
	s.equal("a subtree's progress", a.reaches(root+".1", adapters.Success).Progress, 0.5)
	a.runJobs("leaf")
	a.reaches(root+".1", adapters.Finished)
	b.nothingToClaim()

	s.eventually("the end of the delay", func() bool { return b.tryChange(adapters.Retry, root+".2") == nil })
	d = b.takeJob("late")
	s.equal("the payload", d.Payload, late.Payload)
	b.settle(report(d, 1))
	if progress := a.reaches(root, adapters.Success).Progress; progress >= 1 || progress < 0.99 {
		s.Fatalf("the progress is %v just before the end", progress)
	}
	b.settle(succeed(d))
	s.equal("the progress", a.reaches(root, adapters.Finished).Progress, 1.0)

	s.equal("what the follow-up follows", b.takeJob("on-finished").Follows, root)
	tree := b.listed(adapters.Query{Tree: root, Limit: 3}, 4)
	s.equal("the tree", taskJobs(tree), []string{"root", "early", "leaf", "late"})
	s.equal("a result", string(tree[2].Result), "result of leaf")
	s.equal("the children", taskJobs(a.listed(adapters.Query{Parent: root, Limit: 1}, 2)), []string{"early", "late"})
}

// breakLeaf lets all of a tree succeed but one leaf, and checks that the root fails for that cause.
func (s *twoQueues) breakLeaf(cause string, end func(*adapters.Delivery)) (root, leaf string) {
	a, b := s.a, s.b
	root = a.pushNode(b.followed(a.parent("root", b.parent("middle", a.node("bad"), a.node("good")))))
	a.runJobs("root")
	b.runJobs("middle")
	leaves := a.takeJobs("bad", "good")
	end(leaves[0])
	a.settle(succeed(leaves[1]))
	failed := a.reaches(root, adapters.Failed)
	s.equal("the root's error", failed.Error, "descendant "+leaves[0].ID+" "+cause)
	s.equal("the root's own status", failed.OwnStatus, adapters.Success)
	b.runJobs("on-failed")
	return root, leaves[0].ID
}

// mend retries a leaf, which fails again, and then its root. The second failure calls for no follow-up.
func (s *twoQueues) mend(root, leaf string) {
	a := s.a
	a.change(adapters.Retry, leaf)
	a.reaches(root, adapters.Success)
	again := a.takeJob("bad")
	s.equal("the tally", again.Tally, adapters.Tally{})
	a.settle(giveUp(again))
	a.reaches(root, adapters.Failed)
	a.change(adapters.Retry, root)
	a.runJobs("bad")
	a.reaches(root, adapters.Finished)
	s.b.runJobs("on-finished")
}

func failsWithABuriedDescendant(s *twoQueues) {
	s.mend(s.breakLeaf("failed: boom", func(d *adapters.Delivery) { s.a.settle(giveUp(d)) }))
}

func failsWithACancelledDescendant(s *twoQueues) {
	s.mend(s.breakLeaf("failed: cancelled", func(d *adapters.Delivery) {
		s.a.change(adapters.Cancel, d.ID)
		s.is("a renewal", s.a.try(renew(d)), adapters.ErrCancelled)
	}))
}

func failsForGoodWithADeletedOne(s *twoQueues) {
	root, _ := s.breakLeaf("was deleted", func(d *adapters.Delivery) {
		s.a.change(adapters.Delete, d.ID)
		s.is("a success", s.a.try(succeed(d)), adapters.ErrLeaseLost)
	})
	s.each("a retry", s.a.tryChange(adapters.Retry, root), adapters.ErrWrongStatus)
	s.a.shows(adapters.Counts{adapters.Failed: 1, adapters.Finished: 1})
	s.b.shows(adapters.Counts{adapters.Failed: 1, adapters.Finished: 1})
}

func changesATaskThatWaitsForItsParent(s *twoQueues) {
	a, b := s.a, s.b
	root := a.pushNode(a.parent("root", b.node("revived"), b.node("cancelled"), b.node("delayed"), b.node("urgent")))
	b.hasCounts(adapters.Counts{adapters.Pending: 4})
	a.change(adapters.Cancel, root+".1")
	a.change(adapters.Retry, root+".1")
	s.each("a retry of what waits", a.tryChange(adapters.Retry, root+".1"), adapters.ErrWrongStatus)
	a.change(adapters.Cancel, root+".2")
	a.edit(root+".3", adapters.Change{Delay: new(never)})
	a.edit(root+".4", adapters.Change{Priority: new(int32(5))})
	b.shows(adapters.Counts{adapters.Failed: 1, adapters.Pending: 3})
	b.nothingToClaim()

	a.reaches(root, adapters.Failed)
	a.runJobs("root") // a failure does not stop the rest of the tree
	b.shows(adapters.Counts{adapters.Failed: 1, adapters.Pending: 1, adapters.Waiting: 2})
	b.settle(succeed(b.next(root + ".4")))
	b.runJobs("revived")
	a.change(adapters.Retry, root+".2", root+".3")
	b.runJobs("cancelled", "delayed")
	a.reaches(root, adapters.Finished)
}

func keepsAChildsDueTime(s *twoQueues) {
	a, b := s.a, s.b
	past, future := b.node("past"), b.node("future")
	past.NotBefore, past.Delay = time.Now().Add(-never), never
	future.NotBefore = time.Now().Add(never).Truncate(time.Second)
	root := a.pushNode(a.parent("root", past, future))
	d := a.takeJob("root")
	b.nothingToClaim()
	a.settle(succeed(d, past, future))
	b.runJobs("past", "past")
	for _, id := range []string{root + ".2", root + ".4"} {
		s.equal("the due time", b.reaches(id, adapters.Pending).DueAt.UTC(), future.NotBefore.UTC())
	}
}

func deletesDescendantsAlong(s *twoQueues) {
	a, b := s.a, s.b
	const children = 550
	child := b.followed(b.parent("child", a.node("leaf")))
	root := a.pushNode(b.followed(a.parent("root", times(children, child)...)))
	a.runJobs("root")
	running := b.take(1)[0]
	a.change(adapters.Delete, root)
	b.hasCounts(nil)
	s.is("the success of a deleted task", b.try(succeed(running, a.node("added"))), adapters.ErrLeaseLost)
	s.areEmpty(root, 4*children+4)
}

func deletesWhatHasFinishedHarmlessly(s *twoQueues) {
	a, b := s.a, s.b
	root := a.pushNode(b.followed(a.parent("root", b.node("first"), b.node("second"))))
	a.runJobs("root")
	children := b.takeJobs("first", "second")
	b.settle(succeed(children[0]))
	b.change(adapters.Delete, children[0].ID)
	b.settle(succeed(children[1]))
	a.reaches(root, adapters.Finished)
	a.change(adapters.Delete, root)
	b.runJobs("on-finished")
	a.shows(nil)
	b.shows(adapters.Counts{adapters.Finished: 1})
}

// A settle whose reply was lost is repeated.
func addsChildrenOnce(s *twoQueues) {
	a, b := s.a, s.b
	root := a.push().ID
	success := succeed(a.next(root), b.node("child"), b.node("child"))
	a.settle(success)
	a.settle(success)
	for _, child := range b.takeJobs("child", "child") {
		success = succeed(child, a.node("leaf"))
		b.settle(success)
		b.settle(success)
	}
	a.runJobs("leaf", "leaf")
	s.equal("the children", a.reaches(root, adapters.Finished).Children, 2)
	a.shows(adapters.Counts{adapters.Finished: 3})
	b.shows(adapters.Counts{adapters.Finished: 2})
}

func refusesTheChildrenOfAFormerHolder(s *twoQueues) {
	a, b := s.a, s.b
	root := a.pushNode(a.parent("root", a.node("child")))
	for _, job := range []string{"root", "child"} {
		a.spec.Lease = time.Millisecond
		late := a.take(1)[0]
		a.spec.Lease = longLease
		d := a.takeJob(job)
		s.is("a late success", a.try(succeed(late, b.node("unwanted"))), adapters.ErrLeaseLost)
		a.settle(succeed(d))
	}
	s.equal("the children", a.reaches(root, adapters.Finished).Children, 1)
	a.shows(adapters.Counts{adapters.Finished: 2})
	b.shows(nil)
}

// Nobody claims from the root's queue either.
func finishesARootWhoseQueueIsPaused(s *twoQueues) {
	a, b := s.a, s.b
	root := a.pushNode(b.followed(a.parent("root", b.node("child"))))
	d := a.takeJob("root")
	s.ok("Pause", a.inspector.Pause(s.ctx(), true))
	a.settle(succeed(d))
	b.runJobs("child")
	b.runJobs("on-finished")
	s.equal("the root's status", b.find(root).Status, adapters.Finished)
}

func countsAndListsEveryTask(s *twoQueues) {
	a, b := s.a, s.b
	tree := a.parent("root", a.parent("middle", times(3, a.node("leaf"))...), b.node("elsewhere"))
	tree.Plan.OnFailed = new(b.parent("on-failed", a.node("counted once it is queued")))
	root := a.pushNode(tree)
	a.shows(adapters.Counts{adapters.Waiting: 1, adapters.Pending: 4})
	b.shows(adapters.Counts{adapters.Pending: 1})
	a.runJobs("root")
	a.shows(adapters.Counts{adapters.Success: 1, adapters.Waiting: 1, adapters.Pending: 3})

	middle := a.takeJob("middle")
	b.change(adapters.Cancel, root+".2")
	a.shows(adapters.Counts{adapters.Failed: 1, adapters.Running: 1, adapters.Pending: 3})
	b.shows(adapters.Counts{adapters.Failed: 1, adapters.Waiting: 1})
	a.settle(giveUp(middle))
	a.shows(adapters.Counts{adapters.Failed: 2, adapters.Pending: 3})
	a.change(adapters.Delete, root+".4")
	a.shows(adapters.Counts{adapters.Failed: 2, adapters.Pending: 2})
	b.runJobs("on-failed")
	a.shows(adapters.Counts{adapters.Failed: 2, adapters.Pending: 2, adapters.Waiting: 1})
}

func trimsOnlyTreesThatAreOver(s *twoQueues) {
	s.reopen(func(h *adapters.History) { h.Count = 2 })
	a, b := s.a, s.b
	failed := a.pushNode(a.parent("root", b.node("child")))
	a.settle(giveUp(a.takeJob("root")))

	var roots []string
	for i := range 5 {
		roots = append(roots, a.pushNode(a.parent("root", times(3, b.node("child"))...)))
		a.runJobs("root")
		children := b.take(3)
		if i == 0 {
			b.change(adapters.Await, children[0].ID)
		}
		b.settle(succeed(children[0]), succeed(children[1]), succeed(children[2]))
		a.reaches(roots[i], adapters.Finished)
	}
	a.nothingToClaim()
	a.shows(adapters.Counts{adapters.Failed: 1, adapters.Finished: 3})
	b.shows(adapters.Counts{adapters.Pending: 1, adapters.Finished: 9})
	s.equal("the roots that are kept", taskIDs(a.listed(adapters.Query{}, 4)), []string{failed, roots[0], roots[3], roots[4]})

	s.reopen(func(h *adapters.History) { h.Age = 0 })
	a.nothingToClaim()
	a.shows(adapters.Counts{adapters.Failed: 1, adapters.Finished: 1})
	b.shows(adapters.Counts{adapters.Pending: 1, adapters.Finished: 3})
}

func keepsATreeForItsFollowUp(s *twoQueues) {
	s.reopen(func(h *adapters.History) { *h = adapters.History{} })
	a, b := s.a, s.b
	root := a.pushNode(b.followed(a.parent("root", b.node("child"))))
	a.runJobs("root")
	b.runJobs("child")
	followUp := b.takeJob("on-finished")
	a.nothingToClaim()
	s.equal("a result", string(b.listed(adapters.Query{Tree: root}, 2)[1].Result), "result of child")
	b.settle(succeed(followUp))
	s.areEmpty(root, 4)
}

// There are more than a store may be willing to release, fail or remove in one step.
func carriesThousandsOfChildren(s *twoQueues) {
	a, b := s.a, s.b
	const n = 1100
	root := a.pushNode(b.followed(a.parent("root", times(n, b.node("static"))...)))
	a.settle(succeed(a.takeJob("root"), times(n, a.node("added"))...))
	a.settleAll(a.take(n), func(d *adapters.Delivery) adapters.Settle { return succeed(d) })
	b.settleAll(b.take(n), giveUp)
	b.runJobs("on-failed")
	a.shows(adapters.Counts{adapters.Failed: 1, adapters.Finished: n})
	b.hasCounts(adapters.Counts{adapters.Failed: n, adapters.Finished: 1})

	a.change(adapters.Retry, root)
	s.equal("the progress", a.reaches(root, adapters.Success).Progress, float64(1+n)/(1+2*n))
	b.settleAll(b.take(n), func(d *adapters.Delivery) adapters.Settle { return succeed(d) })
	b.runJobs("on-finished")
	a.reaches(root, adapters.Finished)
	s.reopen(func(h *adapters.History) { *h = adapters.History{} })
	b.claim(adapters.Claim{Max: 1})
	s.areEmpty(root, 2*n+3)
}

func carriesTheDeepestTree(s *twoQueues) {
	a := s.a
	chain := a.node("link")
	for range adapters.MaxTreeDepth - 2 {
		chain = a.parent("link", chain)
	}
	root := a.push().ID
	a.settle(succeed(a.next(root), chain))
	last := (&adapters.Link{Prefix: root}).ID(adapters.MaxTreeDepth - 1)
	a.change(adapters.Cancel, last)
	a.hasCounts(adapters.Counts{adapters.Failed: adapters.MaxTreeDepth})
	if cause := a.find(root).Error; !strings.Contains(cause, last) {
		s.Fatalf("the root's error is %q", cause)
	}
	a.change(adapters.Retry, last)
	a.hasCounts(adapters.Counts{adapters.Success: 1, adapters.Waiting: 1, adapters.Pending: adapters.MaxTreeDepth - 2})
	a.change(adapters.Delete, root)
	a.hasCounts(nil)
	s.areEmpty(root, adapters.MaxTreeDepth)
}
