package adaptertest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

func storeFairTests() map[string]func(*twoQueues) {
	tests := map[string]func(*twoQueues){}
	for name, test := range map[string]func(*queue){
		"DealsATaskOfEachKeyInTurn":   dealsATaskOfEachKeyInTurn,
		"PutsPrioritiesFirst":         putsPrioritiesFirst,
		"DealsOnlyItsProfiles":        dealsOnlyItsProfiles,
		"TakesTurnsUnderAJobsLimit":   func(q *queue) { takesTurnsUnder(q, onJob(adapters.Rule{Limit: running(1)})) },
		"TakesTurnsUnderAQueuesLimit": func(q *queue) { takesTurnsUnder(q, onQueue(adapters.Rule{Limit: running(1)})) },
		"PassesOverKeysAtTheirLimits": passesOverKeysAtTheirLimits,
		"ChangesTasksThatAwaitATurn":  changesTasksThatAwaitATurn,
		"LeavesItsTasksToAnyClaim":    leavesItsTasksToAnyClaim,
		"ServesManyKeys":              servesManyKeys,
	} {
		tests[name] = func(s *twoQueues) { test(s.a.fairly()) }
	}
	return tests
}

// serve runs so many tasks, a claim at a time, and returns their keys.
func (q *queue) serve(n, each int) string {
	q.Helper()
	var keys []string
	for len(keys) < n {
		running := q.take(min(each, n-len(keys)))
		keys = append(keys, keysOf(running)...)
		q.finish(running...)
	}
	return strings.Join(keys, "")
}

func inAnyOrder(keys string) string { return strings.Join(sorted(strings.Split(keys, "")), "") }

// limit gives the claims of a store's queue limits.
func (q *queue) limit(limits adapters.Limits) {
	limits.Digest = uniqueName()
	q.limits = &limits
}

func dealsATaskOfEachKeyInTurn(q *queue) {
	a := q.fill(20, key("a"))
	q.fill(10, key("b"))
	q.fill(10, lane("another job", "b"))
	q.fill(2)
	first := q.next(a[0])
	q.equal("the keys after the first", keysOf(q.take(5)), []string{"b", "", "a", "b", ""})
	q.settle(handBack(first))
	q.next(a[0])
	q.equal("the keys, one by one", q.serve(4, 1), "baba")

	q.fill(2, key("c"))
	q.equal("the keys after a new one has come", inAnyOrder(q.serve(3, 1)), "abc")
	q.equal("the keys in one claim", inAnyOrder(q.serve(7, 7)), "aaabbbc")
}

func putsPrioritiesFirst(q *queue) {
	q.fill(3, key("a"))
	q.fill(3, key("b"))
	q.equal("the first key", q.serve(1, 1), "a")
	q.fill(5, key("c"), priority(1))
	q.fill(1, key("d"), priority(1))
	q.fill(1, key("e"), priority(-1))
	q.equal("the keys", q.serve(12, 8), "cdccccbababe")
	q.nothingToClaim()
}

func dealsOnlyItsProfiles(q *queue) {
	q.fill(3, key("a"))
	large := q.fill(3, key("a"), profile("large"))
	q.serve(1, 1)
	q.equal("the tasks of a profile", idsOf(q.claim(adapters.Claim{Max: 10, Profiles: []string{"large"}})), large)
	q.exactly(2)
}

func takesTurnsUnder(q *queue, limits adapters.Limits) {
	q.limit(limits)
	for _, name := range []string{"a", "b", "c"} {
		q.fill(10, key(name))
	}
	round := func(n int) (keys string) {
		for range n {
			running := q.exactly(1)
			keys += running[0].Key
			q.finish(running...)
		}
		return inAnyOrder(keys)
	}
	q.equal("the first round", round(3), "abc")
	q.equal("the second round", round(3), "abc")
	q.fill(10, key("d"))
	q.equal("two rounds with a new key", round(8), "aabbccdd")
}

func passesOverKeysAtTheirLimits(q *queue) {
	q.limit(onJob(adapters.Rule{Limit: running(2), PerKey: true}))
	q.fill(10, key("a"))
	q.fill(10, key("b"))
	q.fill(3, lane("unlimited", "a"))
	running := q.exactly(7)
	q.equal("the keys", inAnyOrder(strings.Join(keysOf(running), "")), "aaaaabb")
	q.finish(running[slices.Index(keysOf(running), "b")])
	q.equal("the key that has room again", keysOf(q.exactly(1)), []string{"b"})
	q.shows(adapters.Counts{adapters.Waiting: 15, adapters.Running: 7, adapters.Finished: 1})
}

func changesTasksThatAwaitATurn(q *queue) {
	a, b := q.fill(4, key("a")), q.fill(2, key("b"))
	q.settle(done(q.next(a[0])))
	q.shows(adapters.Counts{adapters.Waiting: 5, adapters.Finished: 1})
	q.change(adapters.Delete, b...)
	q.change(adapters.Cancel, a[1])
	q.edit(a[3], adapters.Change{Priority: new(int32(1))})
	q.equal("the tasks left", idsOf(q.exactly(2)), []string{a[3], a[2]})
	q.shows(adapters.Counts{adapters.Running: 2, adapters.Finished: 1, adapters.Failed: 1})
}

func leavesItsTasksToAnyClaim(q *queue) {
	ids := q.fill(5, key("a"))
	q.next(ids[0])
	q.fair = false
	ids = append(ids, q.fill(2, key("a"))...)
	q.equal("the tasks of a claim that is not fair", idsOf(q.exactly(6)), ids[1:])
}

func servesManyKeys(q *queue) {
	const keys = 1100
	n := 0
	q.fill(2*keys, func(m *adapters.Message) { m.Key, n = strconv.Itoa(n/2), n+1 })
	for range 2 {
		running := q.take(keys / 2)
		running = append(running, q.take(keys/2)...)
		q.equal("the different keys of a round", len(slices.Compact(sorted(keysOf(running)))), keys)
	}
	q.nothingToClaim()
}
