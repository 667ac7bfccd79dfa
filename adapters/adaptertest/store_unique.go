package adaptertest

import (
	"errors"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

func storeUniqueTests() map[string]func(*twoQueues) {
	return map[string]func(*twoQueues){
		"FreesAKeyHoweverItsTaskEnds":  freesAKeyHoweverItsTaskEnds,
		"HoldsAKeyForItsPeriod":        holdsAKeyForItsPeriod,
		"HoldsAKeyUntilItsTreeEnds":    holdsAKeyUntilItsTreeEnds,
		"TellsWhoHoldsAKey":            tellsWhoHoldsAKey,
		"TakesARepeatedPush":           takesARepeatedPush,
		"RefusesAKeyTwiceInOneBatch":   refusesAKeyTwiceInOneBatch,
		"StoresNothingOfARefusedTree":  storesNothingOfARefusedTree,
		"GivesAKeyToOneOfManyWhoRace":  givesAKeyToOneOfManyWhoRace,
		"FreesAKeyWhenItsPeriodIsOver": freesAKeyWhenItsPeriodIsOver,
	}
}

// unique returns a task with the key "key".
func (q *queue) unique(period time.Duration, children ...adapters.Node) adapters.Node {
	n := q.parent("unique", children...)
	n.Plan.Unique, n.Plan.UniqueFor = "key", period
	return n
}

func (c checker) heldBy(err error, id string) {
	c.Helper()
	duplicate, _ := errors.AsType[*adapters.DuplicateError](err)
	c.equal("the refusal", duplicate, &adapters.DuplicateError{Key: "key", ID: id})
}

func (q *queue) keyIsHeldBy(id string) {
	q.Helper()
	_, err := q.tryPushNode(q.unique(0))
	q.heldBy(err, id)
}

func tellsWhoHoldsAKey(s *twoQueues) {
	holder := func() string {
		id, err := s.table().KeyHolder(s.ctx(), "key")
		s.ok("KeyHolder", err)
		return id
	}
	s.b.pushNode(s.b.unique(0))
	s.equal("the holder of a key that only another queue has", holder(), "")
	s.a.pushNode(s.a.unique(time.Millisecond))
	s.eventually("the end of a short period", func() bool { return holder() == "" })
	id := s.a.pushNode(s.a.unique(0))
	s.equal("the holder", holder(), id)
}

func freesAKeyHoweverItsTaskEnds(s *twoQueues) {
	a := s.a
	s.b.pushNode(s.b.unique(0)) // each queue has keys of its own
	for _, end := range []func(id string){
		func(id string) { a.settle(succeed(a.next(id))) },
		func(id string) { a.settle(giveUp(a.next(id))) },
		func(id string) { a.change(adapters.Cancel, id) },
		func(id string) { a.change(adapters.Delete, id) },
	} {
		id := a.pushNode(a.unique(0))
		a.keyIsHeldBy(id)
		d := a.next(id)
		a.keyIsHeldBy(id)
		a.settle(handBack(d))
		a.keyIsHeldBy(id)
		end(id)
	}

	holder := a.pushNode(a.unique(0))
	a.change(adapters.Delete, taskIDs(a.listed(adapters.Query{Status: adapters.Failed}, 2))...)
	a.keyIsHeldBy(holder)
}

func holdsAKeyForItsPeriod(s *twoQueues) {
	a := s.a
	id := a.pushNode(a.unique(never))
	a.settle(giveUp(a.next(id)))
	a.keyIsHeldBy(id)
	a.change(adapters.Retry, id)
	a.runJobs("unique")
	a.keyIsHeldBy(id)
	a.change(adapters.Delete, id)
	a.keyIsHeldBy(id)
}

func freesAKeyWhenItsPeriodIsOver(s *twoQueues) {
	const period = 200 * time.Millisecond
	a, start := s.a, time.Now()
	a.pushNode(a.unique(period))
	s.eventually("the end of the period", func() bool {
		_, err := a.tryPushNode(a.unique(period))
		return err == nil
	})
	s.notBefore("the end of the period", start.Add(period))
	a.runJobs("unique", "unique")
}

func holdsAKeyUntilItsTreeEnds(s *twoQueues) {
	a, b := s.a, s.b
	root := a.pushNode(a.unique(0, b.node("child")))
	a.runJobs("unique")
	a.keyIsHeldBy(root)
	b.settle(giveUp(b.takeJob("child")))
	a.reaches(root, adapters.Failed)

	rival := a.pushNode(a.unique(0))
	for _, id := range []string{root, root + ".1"} {
		s.heldBy(errors.Join(a.tryChange(adapters.Retry, id)...), rival)
	}
	a.runJobs("unique")
	a.change(adapters.Retry, root)
	a.reaches(root, adapters.Success)
	a.keyIsHeldBy(root)
	b.runJobs("child")
	a.reaches(root, adapters.Finished)
	a.pushNode(a.unique(0))
}

// A push whose reply was lost is repeated under its id.
func takesARepeatedPush(s *twoQueues) {
	a, b := s.a, s.b
	tree := a.unique(0, b.node("child"))
	tree.ID = a.message().ID
	a.pushNode(tree)
	a.pushNode(tree)
	a.runJobs("unique")
	a.pushNode(tree)
	b.runJobs("child")
	a.reaches(tree.ID, adapters.Finished)
	a.pushNode(tree)
	a.shows(adapters.Counts{adapters.Finished: 1})
	b.shows(adapters.Counts{adapters.Finished: 1})
	a.pushNode(a.unique(0))
}

func refusesAKeyTwiceInOneBatch(s *twoQueues) {
	a, unique := s.a, planned(adapters.Plan{Unique: "key"})
	messages := []adapters.Message{a.message(unique), a.message(), a.message(unique)}
	errs := a.driver.Send(s.ctx(), messages)
	s.each("Send", errs, nil, nil, adapters.ErrDuplicate)
	s.heldBy(errs[2], messages[0].ID)
	a.shows(adapters.Counts{adapters.Waiting: 2})
}

func storesNothingOfARefusedTree(s *twoQueues) {
	a, b := s.a, s.b
	holder := a.pushNode(a.unique(0))
	refused, err := a.tryPushNode(b.followed(a.unique(0, a.node("near"), b.node("far"))))
	s.heldBy(err, holder)
	a.change(adapters.Delete, holder)
	s.areEmpty(refused, 5)
}

// Pushes race with each other, and with the retry of a former holder.
func givesAKeyToOneOfManyWhoRace(s *twoQueues) {
	a := s.a
	former := a.pushNode(a.unique(0))
	a.settle(giveUp(a.next(former)))
	for range 10 {
		errs := make([]error, 6)
		var racing sync.WaitGroup
		racing.Go(func() { errs[0] = errors.Join(a.tryChange(adapters.Retry, former)...) })
		for i := 1; i < len(errs); i++ {
			racing.Go(func() { _, errs[i] = a.tryPushNode(a.unique(0)) })
		}
		racing.Wait()

		winner, refusals := a.takeJob("unique"), 0
		for _, err := range errs {
			if err != nil {
				s.heldBy(err, winner.ID)
				refusals++
			}
		}
		s.equal("the refusals", refusals, len(errs)-1)
		a.settle(giveUp(winner))
	}
}
