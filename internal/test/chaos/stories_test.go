//go:build unix

package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// story is a made-up history, in seconds. Its one push, at second 1, is of a
// root with a child and both follow-ups.
type story struct{ *history }

func second(n int) instant { return instant(time.Duration(n) * time.Second) }

// run adds a run of a second, as the first attempt.
func (s story) run(name, process string, start int, ending event) *hold {
	from, to := second(start), second(start+1)
	held := &hold{process: process, task: name, asked: from, got: from, start: from, end: to, attempt: 1, ending: ending, released: to, confirmed: true}
	s.holds[name] = append(s.holds[name], held)
	return held
}

// finish runs what follows from the root's success.
func (s story) finish() {
	s.run("child", "b", 30, succeeded)
	s.run("onFinished", "b", 32, succeeded)
}

// crash has worker a take the root at second 10 and never report, and b repeat it.
func (s story) crash(k kind, victim string, at int) {
	first := s.run("root", "a", 10, succeeded)
	first.released, first.confirmed = 0, false
	s.run("root", "b", 20, succeeded)
	s.finish()
	s.fault(k, victim, at)
}

func (s story) fault(k kind, victim string, at int) {
	s.faults = append(s.faults, &fault{plannedFault: plannedFault{kind: k}, victim: victim, began: second(at), ended: second(at)})
}

func (s story) bury(name, reason string) {
	s.records[name] = &adapters.Task{Message: adapters.Message{Error: reason}, Status: adapters.Failed}
}

func (s story) loseLeases(faults int) {
	s.run("root", "a", 2, succeeded)
	s.holds["child"] = []*hold{{got: second(20)}}
	s.bury("child", "lost its lease 5 times")
	s.records["child"].Tally.Lost = lostToBury
	s.run("onFailed", "b", 32, succeeded)
	for i := range faults {
		s.fault(kill, "worker-1", 10+i)
		s.fault(kill, "producer-1", 10+i)
	}
}

// act adds an action of the operator, which takes no time. A task's name is its id.
func (s story) act(name string, kind adapters.Action, at int, answer event) {
	s.ids[name] = name
	s.actions[name] = append(s.actions[name], action{Change: adapters.Change{Action: kind}, began: second(at), ended: second(at), answer: answer})
}

// interrupt has the root lose its lease in its second second.
func (s story) interrupt() {
	held := s.run("root", "a", 2, interrupted)
	held.end, held.released, held.confirmed = second(4), second(4), false
}

var stories = []struct {
	name string
	want []rule
	tell func(story)
}{
	{"a repeat after its worker was killed", nil, func(s story) { s.crash(kill, "a", 11) }},
	{"a repeat after a restart", nil, func(s story) { s.crash(restart, everyone, 11) }},
	{"a repeat after another worker was killed", []rule{unexplained}, func(s story) { s.crash(kill, "c", 11) }},
	{"a repeat after an earlier fault", []rule{unexplained}, func(s story) { s.crash(cut, "a", 9) }},
	{"a repeat after a fault that came too late", []rule{unexplained}, func(s story) { s.crash(kill, "a", 18) }},
	{"a repeat after a graceful stop", []rule{unexplained}, func(s story) { s.crash(deploy, "a", 11) }},
	{"a repeat of a confirmed success, whatever struck", []rule{repeated}, func(s story) {
		s.crash(kill, "a", 11)
		s.holds["root"][0].released, s.holds["root"][0].confirmed = second(11), true
	}},
	{"a repeat that began before the fault", []rule{unexplained}, func(s story) {
		s.crash(kill, "a", 14)
		s.holds["root"][1].asked, s.holds["root"][1].got = second(12), second(12)
	}},
	{"a retry that overtakes the reply to its failure", nil, func(s story) {
		first := s.run("root", "a", 10, failed)
		first.released, first.confirmed = 0, false
		s.run("root", "b", 12, succeeded).attempt = 2
		s.fault(kill, "a", 14)
		s.finish()
	}},
	{"a retry before its backoff", []rule{early}, func(s story) {
		s.run("root", "a", 2, failed)
		s.run("root", "a", 3, succeeded).attempt = 2
		s.finish()
	}},
	{"a child before its parent's success", []rule{early}, func(s story) {
		s.run("root", "a", 30, succeeded)
		s.finish()
	}},
	{"a child of a buried parent", []rule{unasked}, func(s story) {
		s.run("root", "a", 2, gaveUp)
		s.bury("root", "planned")
		s.run("child", "a", 4, succeeded)
		s.run("onFailed", "a", 4, succeeded)
	}},
	{"a child that never comes", []rule{lost}, func(s story) { s.run("root", "a", 2, succeeded) }},
	{"a follow-up before the tree has finished", []rule{early}, func(s story) {
		s.run("root", "a", 2, succeeded)
		s.run("onFinished", "a", 4, succeeded)
		s.run("child", "a", 6, succeeded)
	}},
	{"the wrong follow-up", []rule{lost, unasked}, func(s story) {
		s.run("root", "a", 2, succeeded)
		s.run("child", "a", 4, succeeded)
		s.run("onFailed", "a", 6, succeeded)
	}},
	{"a tree that never says it has finished", []rule{stuck}, func(s story) {
		s.run("root", "a", 2, succeeded)
		s.finish()
		s.records["root"] = &adapters.Task{Status: adapters.Success}
	}},
	{"a run after a refused push", []rule{unasked}, func(s story) {
		s.pushes["root"].answer = refused
		s.run("root", "a", 2, succeeded)
	}},
	{"no run after a doubtful push", nil, func(s story) { s.pushes["root"].answer = doubted }},
	{"half a tree after a doubtful push", []rule{lost}, func(s story) {
		s.pushes["root"].answer = doubted
		s.run("root", "a", 2, succeeded)
	}},
	{"a run after a rollback", []rule{unasked}, func(s story) {
		*s.pushes["root"] = push{answer: rolledBack, inTx: true}
		s.run("root", "a", 2, succeeded)
	}},
	{"a run after a doubtful commit that failed", []rule{unasked}, func(s story) {
		*s.pushes["root"] = push{answer: doubted, inTx: true}
		s.run("root", "a", 2, succeeded)
	}},
	{"no run after a doubtful commit that held", []rule{lost}, func(s story) {
		*s.pushes["root"] = push{began: second(1), answer: doubted, inTx: true, requested: true}
	}},
	{"a burial after five faults", nil, func(s story) { s.loseLeases(5) }},
	{"a burial after four", []rule{unexplained}, func(s story) { s.loseLeases(4) }},
	{"a burial for two lost leases", []rule{unexplained}, func(s story) {
		s.loseLeases(5)
		s.records["child"].Tally.Lost = 2
	}},
	{"a run that is cancelled", nil, func(s story) {
		s.interrupt()
		s.act("root", adapters.Cancel, 3, accepted)
		s.bury("root", "cancelled")
		s.run("onFailed", "a", 6, succeeded)
	}},
	{"a cancellation that was refused", []rule{unexplained, unexplained}, func(s story) {
		s.interrupt()
		s.act("root", adapters.Cancel, 3, refused)
		s.bury("root", "cancelled")
		s.run("onFailed", "a", 6, succeeded)
	}},
	{"a run after a cancellation", []rule{disobeyed, lost}, func(s story) {
		s.act("root", adapters.Cancel, 2, accepted)
		s.run("onFailed", "a", 3, succeeded)
		s.run("root", "a", 4, succeeded)
		s.finish()
	}},
	{"a run after a doubtful cancellation", nil, func(s story) {
		s.act("root", adapters.Cancel, 2, doubted)
		s.run("root", "a", 4, succeeded)
		s.finish()
	}},
	{"a retry of a burial, with both follow-ups", nil, func(s story) {
		s.run("root", "a", 2, gaveUp)
		s.run("onFailed", "a", 4, succeeded)
		s.act("root", adapters.Retry, 5, accepted)
		s.run("root", "a", 6, succeeded)
		s.finish()
	}},
	{"a retry that comes to nothing", []rule{disobeyed}, func(s story) {
		s.run("root", "a", 2, gaveUp)
		s.run("onFailed", "a", 4, succeeded)
		s.act("root", adapters.Retry, 5, accepted)
		s.bury("root", "planned")
	}},
	{"a repeat of a success after a retry", []rule{repeated}, func(s story) {
		s.run("root", "a", 2, succeeded)
		s.act("root", adapters.Retry, 5, doubted)
		s.run("root", "a", 6, succeeded)
		s.finish()
	}},
	{"a skip that releases no child", []rule{lost}, func(s story) {
		s.run("root", "a", 2, gaveUp)
		s.run("onFailed", "a", 4, succeeded)
		s.act("root", adapters.Skip, 5, accepted)
	}},
	{"a child that never comes, after a refused skip of its parent", []rule{lost}, func(s story) {
		s.run("root", "a", 2, succeeded)
		s.act("root", adapters.Skip, 5, refused)
	}},
	{"a run before the delay that an edit has set", []rule{disobeyed}, func(s story) {
		s.act("root", adapters.Edit, 2, accepted)
		s.actions["root"][0].Delay = new(5 * time.Second)
		s.run("root", "a", 4, succeeded)
		s.finish()
	}},
	{"a claim while its key is paused", []rule{disobeyed}, func(s story) {
		s.act(keyTarget("", ""), adapters.PauseKey, 2, accepted)
		s.actions[keyTarget("", "")][0].Delay = new(5 * time.Second)
		s.run("root", "a", 4, succeeded)
		s.finish()
	}},
	{"a deleted tree", nil, func(s story) { s.act("root", adapters.Delete, 2, accepted) }},
	{"a follow-up of a deleted tree", []rule{unasked}, func(s story) {
		s.act("root", adapters.Delete, 2, accepted)
		s.run("onFailed", "a", 4, succeeded)
	}},
	{"a deleted child that does not fail its parent", []rule{lost}, func(s story) {
		s.run("root", "a", 2, succeeded)
		s.act("child", adapters.Delete, 4, accepted)
	}},
	{"a child that outlives its deleted parent", []rule{disobeyed}, func(s story) {
		s.act("root", adapters.Delete, 2, accepted)
		s.records["child"] = &adapters.Task{Status: adapters.Pending}
	}},
	{"a claim during a pause", []rule{disobeyed}, func(s story) {
		s.act("", pauseQueue, 2, accepted)
		s.act("", resumeQueue, 5, accepted)
		s.run("root", "a", 3, succeeded)
		s.finish()
	}},
}

func TestTheCheckerJudges(t *testing.T) {
	root := &task{name: "root", children: []*task{{name: "child"}}, onFinished: &task{name: "onFinished"}, onFailed: &task{name: "onFailed"}}
	for _, test := range stories {
		t.Run(test.name, func(t *testing.T) {
			h := newHistory(workload{})
			h.pushes["root"] = &push{began: second(1), answer: accepted}
			test.tell(story{h})
			c := newChecker(h)
			c.checkPush(root, h.pushes["root"])
			if !slices.EqualFunc(c.violations, test.want, func(v violation, want rule) bool { return v.rule == want }) {
				t.Errorf("got %v, want %v", c.violations, test.want)
			}
		})
	}
}

func TestTheCheckerAllowsARunAfterABurialOnlyForASecondCopy(t *testing.T) {
	for _, test := range []struct {
		keepsDuplicates bool
		victim          string
		ending          event
		allowed         bool
	}{
		{true, "producer-1", gaveUp, true}, {false, "producer-1", gaveUp, false},
		{true, "worker-1", gaveUp, false}, {true, "producer-1", succeeded, false},
	} {
		s := story{newHistory(workload{features: databaseFeatures})}
		s.keepsDuplicates, s.pushes["root"] = test.keepsDuplicates, &push{began: second(1), answered: second(3)}
		s.fault(stall, test.victim, 2)
		s.run("root", "a", 2, test.ending)
		again := s.run("root", "a", 9, test.ending)
		c := newChecker(s.history)
		if c.checkRepeat(life{task: &task{name: "root"}, runs: s.holds["root"]}, again); (len(c.violations) == 0) != test.allowed {
			t.Errorf("%+v: got %v", test, c.violations)
		}
	}
}

func TestTheCheckerAllowsASecondCopyFromARetryOnlyIfTheBurialWasNotConfirmed(t *testing.T) {
	for _, confirmed := range []bool{false, true} {
		s := story{newHistory(workload{features: databaseFeatures})}
		s.keepsDuplicates = true
		s.run("root", "a", 2, gaveUp).confirmed = confirmed
		s.act("root", adapters.Retry, 4, accepted)
		s.run("root", "a", 6, gaveUp)
		again := s.run("root", "a", 9, gaveUp)
		c := newChecker(s.history)
		if c.checkRepeat(life{task: &task{name: "root"}, runs: s.holds["root"], actions: s.actions["root"]}, again); (len(c.violations) > 0) != confirmed {
			t.Errorf("confirmed %t: got %v", confirmed, c.violations)
		}
	}
}

func TestTheCheckerCountsTransfers(t *testing.T) {
	root := &task{name: "root", transfer: &transfer{to: 1, amount: 5}}
	for ending, want := range map[event]int{succeeded: 1, gaveUp: 0} {
		for bookings := range 3 {
			s := story{newHistory(workload{})}
			s.run("root", "a", 2, ending)
			if ending == gaveUp {
				s.bury("root", "planned")
			}
			s.bookings["root"] = bookings
			c := newChecker(s.history)
			c.checkTree(root, calledFor(moment{second(1), true}))
			if passes := len(c.violations) == 0; passes != (bookings == want) {
				t.Errorf("a task that %s, with %d bookings: got %v", ending, bookings, c.violations)
			}
		}
	}
}

func TestTheCheckerKeepsAGroupPausedAfterACancellation(t *testing.T) {
	for _, isResumed := range []bool{false, true} {
		s := story{newHistory(workload{})}
		s.run("first", "a", 2, interrupted).end = second(5)
		s.act("first", adapters.Cancel, 3, accepted)
		if isResumed {
			s.act("second", adapters.Retry, 4, accepted)
		}
		s.run("second", "b", 4, succeeded)
		c := newChecker(s.history)
		for _, name := range []string{"first", "second"} {
			c.noteRuns(life{task: &task{name: name, group: "g"}, runs: s.holds[name], actions: s.actions[name]})
		}
		if c.checkShared(); (len(c.violations) == 0) != isResumed {
			t.Errorf("resumed %t: got %v", isResumed, c.violations)
		}
	}
}

func TestTheCheckerJudgesRootsTogether(t *testing.T) {
	const slowTick = slowSchedule + tickMark
	listed := func(s story, task adapters.Task) {
		s.pushes["1"], task.Metadata = &push{}, map[string]string{nameKey: "1"}
		s.stats, s.listed = map[string]adapters.Stats{"q": {}}, map[string][]adapters.Task{"q": {task}}
	}
	duplicateOf := func(id string, at int) func(story) []*task {
		return func(s story) []*task {
			s.pushes["1"], s.ids["1"] = &push{began: second(1), answered: second(1), answer: accepted}, "first"
			s.pushes["2"], s.holders["2"] = &push{began: second(at), answer: duplicate}, id
			s.run("1", "a", 4, succeeded)
			return []*task{{name: "1", unique: "k"}, {name: "2", unique: "k"}}
		}
	}
	debouncedPushes := func(s story) []*task {
		s.pushes["1"] = &push{began: second(1), answered: second(1), answer: accepted}
		s.pushes["2"] = &push{began: second(5), answered: second(5), answer: accepted}
		return []*task{{name: "1", debounce: "k"}, {name: "2", debounce: "k"}}
	}
	retriedAt := func(at int) func(story) []*task {
		return func(s story) []*task {
			s.run("1", "a", 2, gaveUp)
			s.act("1", adapters.Retry, at, accepted)
			s.run("1", "a", at+1, succeeded)
			s.run("2", "a", 10, succeeded)
			return debouncedPushes(s)
		}
	}
	for name, test := range map[string]struct {
		want rule
		tell func(story) []*task
	}{
		"a duplicate of a task that waits":                {"", duplicateOf("first", 2)},
		"a duplicate of a task that has run":              {keyShared, duplicateOf("first", 9)},
		"a duplicate of a task nobody pushed":             {keyShared, duplicateOf("other", 2)},
		"a debounced task retried before the next push":   {"", retriedAt(4)},
		"a debounced task retried after the next has run": {disordered, retriedAt(20)},
		"a last debounced push that never runs": {stale, func(s story) []*task {
			s.run("1", "a", 2, succeeded)
			s.act("1", adapters.Delete, 9, accepted)
			s.actions["1"][0].Status = adapters.Finished
			return debouncedPushes(s)
		}},
		"a spooled task that is lost after a purge of the history": {lost, func(s story) []*task {
			s.pushes["1"], s.spooled["1"] = &push{began: second(1), answer: accepted}, true
			s.act("1", adapters.Delete, 2, doubted)
			s.actions["1"][0].Status = adapters.Finished
			return []*task{{name: "1"}}
		}},
		"a tick beside one that it should skip for": {doubled, func(s story) (roots []*task) {
			for i, name := range []string{slowTick + "1000", slowTick + "2000"} {
				s.pushes[name] = &push{began: second(1 + i), answer: ticked}
				s.run(name, "a", 1+i, succeeded).end = second(5)
				roots = append(roots, &task{name: name})
			}
			return roots
		}},
		"a minute without ticks": {missed, func(s story) []*task {
			s.see(groupedSchedule+tickMark+"1000", "first")
			s.see(groupedSchedule+tickMark+"61000", "second")
			return nil
		}},
		"a task that still runs": {stuck, func(s story) []*task {
			s.stats = map[string]adapters.Stats{"q": {Counts: adapters.Counts{adapters.Running: 1}}}
			return nil
		}},
		"a record without a task": {leftBehind, func(s story) []*task {
			s.ghosts = []adapters.Task{{Status: adapters.Running}}
			return nil
		}},
		"a child without its parent": {leftBehind, func(s story) []*task {
			listed(s, adapters.Task{Parent: "gone"})
			return nil
		}},
		"a buried task without its blob": {lost, func(s story) []*task {
			s.large["id"] = "1"
			s.bury("1", "planned")
			s.records["1"].Blob = "gone"
			return nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := story{newHistory(workload{features: databaseFeatures})}
			roots := test.tell(s)
			c := newChecker(s.history)
			for _, root := range roots {
				c.checkPush(root, s.pushes[root.name])
			}
			c.checkShared()
			c.checkTicks()
			c.checkRest()
			var got rule
			for _, v := range c.violations {
				got += v.rule
			}
			if got != test.want {
				t.Errorf("got %v, want %q", c.violations, test.want)
			}
		})
	}
}
