//go:build unix

package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// The operator's actions on a queue as a whole.
const (
	pauseQueue  adapters.Action = "pause"
	resumeQueue adapters.Action = "resume"
)

// lateness is how long after its start an action with no answer may still take effect. It outlasts the
// call's deadline and the longest fault together.
const lateness = 45 * time.Second

// keyTarget stands in for an id in the pause of a key.
func keyTarget(queue, key string) string { return queue + " " + key }

// action is what the operator has done, or tried to do, to one task.
type action struct {
	adapters.Change
	process      string
	began, ended instant // its effect lies between these
	answer       event

	inherited bool // it was done to an ancestor
}

func newAction(e entry) action {
	return action{Change: *e.Change, process: intern(e.Process), began: e.At, ended: e.At.add(lateness), answer: doubted}
}

// end gives its answer to the last action of the entry's operator.
func (all actions) end(e entry) {
	i := len(all) - 1
	for all[i].process != e.Process {
		i--
	}
	if all[i].answer = e.Answer; e.Answer != doubted {
		all[i].ended = e.At
	}
}

func (a action) String() string {
	return fmt.Sprintf("%s: %s (status %q, alone %t, inherited %t) from %v to %v: %s",
		a.process, a.Action, a.Status, a.Alone, a.inherited, a.began, a.ended, a.answer)
}

// isSure tells whether the action had its effect on the task by the time that it ended.
func (a action) isSure() bool { return a.answer == accepted && !a.inherited }

// hastens tells whether the action can make a task due sooner.
func (a action) hastens() bool {
	return a.Action == adapters.Retry || a.Action == adapters.Edit && a.Delay != nil
}

// stops tells whether the action takes a running task from its worker.
func (a action) stops() bool { return a.Action == adapters.Cancel || a.cutsShort() }

// cutsShort tells whether the action can delete a task that has not finished.
func (a action) cutsShort() bool { return a.Action == adapters.Delete && a.Status != adapters.Finished }

// is returns the test for an action.
func is(kind adapters.Action) func(action) bool {
	return func(a action) bool { return a.Action == kind }
}

type actions []action

// effective returns those that may have had an effect.
func (all actions) effective() actions {
	return slices.DeleteFunc(slices.Clone(all), func(a action) bool { return a.answer == refused })
}

// passedDown returns those that may reach the task's children too. A retry or a skip can do so and yet be refused.
func (all actions) passedDown() (down actions) {
	for _, a := range all {
		mends := (a.Action == adapters.Retry || a.Action == adapters.Skip) && !a.Alone
		if mends {
			a.answer = doubted
		}
		if mends || a.Action == adapters.Delete && a.answer != refused {
			a.inherited = true
			down = append(down, a)
		}
	}
	return down
}

// first returns when the first action that matches can have had its effect.
func (all actions) first(matches func(action) bool) (m moment) {
	for _, a := range all {
		if matches(a) {
			m = m.or(moment{a.began, a.isSure()})
		}
	}
	return m
}

// between tells whether an action that matches can have had its effect between two times.
func (all actions) between(from, to instant, matches func(action) bool) bool {
	return all.during(from, to).first(matches).from != 0
}

func (all actions) during(from, to instant) actions {
	return slices.DeleteFunc(slices.Clone(all), func(a action) bool { return a.ended < from || a.began > to })
}
