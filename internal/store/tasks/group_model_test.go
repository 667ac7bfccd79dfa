package tasks_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/attempt"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testapp"
)

// Producers, workers and operators act at random on groups and debounced tasks. After each
// step, the store must hand out exactly the tasks that a model of plain lists does.
func TestGroupsAndDebounceAgreeWithTheModel(t *testing.T) {
	onEveryStore(t, func(t *testing.T, s servers) {
		sideBySide(t, testapp.Scale(4, 100), func(t *testing.T, seed int) {
			m := &groupModel{
				process: newWorld(t, s).observer, random: rand.New(rand.NewPCG(uint64(seed), 0)), fair: seed%2 == 1,
				groups: map[string][]*groupTask{}, paused: map[string]bool{}, replaceable: map[string]*groupTask{},
			}
			for range 120 {
				steps := []func(){m.push, m.push, m.push, m.repeatPush, m.claim, m.claim, m.crash, m.settle, m.settle, m.operate}
				steps[m.random.IntN(len(steps))]()
			}
			m.finish()
			m.expectNothingLeft()
		})
	})
}

type groupTask struct {
	pushed  adapters.Message // as it was first sent
	group   string
	key     string // with its group, if it is debounced
	payload string

	delayed, buried, superseded bool
	delivery                    *adapters.Delivery // while it runs
}

type groupModel struct {
	*process
	random *rand.Rand
	fair   bool

	tasks       []*groupTask // those that have neither run nor been deleted
	groups      map[string][]*groupTask
	paused      map[string]bool       // by group
	replaceable map[string]*groupTask // by group and debounce key
}

func (m *groupModel) oneOf(choices ...string) string { return choices[m.random.IntN(len(choices))] }

// pick returns a task that meets a condition, or nil.
func (m *groupModel) pick(fits func(*groupTask) bool) *groupTask {
	fitting := slices.DeleteFunc(slices.Clone(m.tasks), func(t *groupTask) bool { return !fits(t) })
	if len(fitting) == 0 {
		return nil
	}
	return fitting[m.random.IntN(len(fitting))]
}

func (m *groupModel) push() {
	n := task("a", "job")
	n.ID, n.Group, n.Key, n.Priority = m.newID(), m.oneOf("", "g", "g", "h"), m.oneOf("", "ann", "bob"), m.random.Int32N(2)
	n.Payload = []byte(n.ID)
	if m.random.IntN(5) == 0 {
		n.Delay = lease
	}
	group, key := n.Group, ""
	if group == "" || m.random.IntN(3) == 0 {
		n.Plan = &adapters.Plan{Debounce: m.oneOf("x", "y")}
		if key = n.Group + "/" + n.Plan.Debounce; group == "" {
			group = key
		}
	}

	err := m.send(n)
	if t := m.replaceable[key]; t != nil {
		replaced, _ := errors.AsType[*adapters.ReplacedError](err)
		m.equal("the answer to a debounced push", replaced, &adapters.ReplacedError{ID: t.pushed.ID})
		t.payload, t.delayed = n.ID, n.Delay > 0
		return
	}
	m.must(err)
	for _, earlier := range m.tasks {
		earlier.superseded = key != "" && earlier.key == key || earlier.superseded
	}
	t := &groupTask{pushed: n.Message, group: group, key: key, payload: n.ID, delayed: n.Delay > 0}
	m.tasks, m.groups[group] = append(m.tasks, t), append(m.groups[group], t)
	if key != "" {
		m.replaceable[key] = t
	}
}

// repeatPush is a producer whose reply was lost.
func (m *groupModel) repeatPush() {
	if t := m.pick(func(*groupTask) bool { return true }); t != nil {
		m.must(m.send(adapters.Node{Queue: "a", Message: t.pushed}))
	}
}

// isPutOff tells whether a task is the first of its group, and waits for a time that no test sits out.
func (m *groupModel) isPutOff(t *groupTask) bool {
	return m.groups[t.group][0] == t && (t.delayed || m.paused[t.group])
}

func (m *groupModel) stopReplacing(t *groupTask) {
	maps.DeleteFunc(m.replaceable, func(_ string, other *groupTask) bool { return other == t })
}

func (m *groupModel) exchange(claim adapters.Claim) []*adapters.Delivery {
	claim.Fair = m.fair
	reply, err := m.queue("a").Exchange(m.Context(), nil, claim)
	m.must(err)
	return reply.Deliveries
}

func (m *groupModel) claim() {
	due := map[string]*groupTask{}
	for _, group := range m.groups {
		if len(group) > 0 && !m.isPutOff(group[0]) && group[0].delivery == nil {
			due[group[0].pushed.ID] = group[0]
		}
	}
	expect.Eventually(m.T, "the first task of each group is delivered", func() bool {
		for _, d := range m.exchange(adapters.Claim{Max: 100, Lease: lease}) {
			t := due[d.ID]
			if t == nil {
				m.Fatalf("task %s of group %q was delivered out of turn", d.ID, d.Group)
			}
			m.equal("the payload of "+d.ID, string(d.Payload), t.payload)
			t.delivery = d
			m.stopReplacing(t)
			delete(due, d.ID)
		}
		return len(due) == 0
	})
}

// crash lets a lease run out, and has the task claimed again.
func (m *groupModel) crash() {
	t := m.pick(func(t *groupTask) bool { return t.delivery != nil })
	if t == nil {
		return
	}
	_, err := m.queue("a").Exchange(m.Context(), []adapters.Settle{{Delivery: t.delivery}}, adapters.Claim{Lease: time.Millisecond})
	m.must(err)
	t.delivery = nil
	m.claim()
}

func (m *groupModel) leave(t *groupTask) {
	m.groups[t.group] = slices.DeleteFunc(m.groups[t.group], func(other *groupTask) bool { return other == t })
	m.stopReplacing(t)
}

func (m *groupModel) remove(t *groupTask) {
	m.leave(t)
	m.tasks = slices.DeleteFunc(m.tasks, func(other *groupTask) bool { return other == t })
}

func (m *groupModel) settle() {
	t := m.pick(func(t *groupTask) bool { return t.delivery != nil })
	if t == nil {
		return
	}
	s := attempt.End(t.delivery, adapters.Release)
	switch m.oneOf("done", "done", "bury", "back off", "hand back") {
	case "done":
		s.Verb = adapters.Done
		m.remove(t)
	case "bury":
		s.Verb, t.buried = adapters.Bury, true
		m.leave(t)
	case "back off":
		s.Delay, t.delayed = lease, true
	}
	t.delivery = nil
	for range 1 + m.random.IntN(2) { // its reply may be lost
		m.must(m.process.settle("a", s))
	}
}

func (m *groupModel) operate() {
	t := m.pick(func(*groupTask) bool { return true })
	if t == nil {
		return
	}
	if t.buried || m.isPutOff(t) {
		m.retry(t)
		return
	}
	action := adapters.Action(m.oneOf(string(adapters.Cancel), string(adapters.Delete)))
	m.must(m.change("a", action, t.pushed.ID))
	m.leave(t)
	if t.buried = true; action == adapters.Delete {
		m.remove(t)
	}
	m.paused[t.group] = m.paused[t.group] || t.delivery != nil
	t.delivery = nil
}

func (m *groupModel) retry(t *groupTask) {
	if t.buried && t.superseded {
		expect.ErrorContains(m.T, m.change("a", adapters.Retry, t.pushed.ID), "superseded")
		m.must(m.change("a", adapters.Delete, t.pushed.ID))
		m.remove(t)
		return
	}
	expect.Eventually(m.T, "the retry of "+t.pushed.ID, func() bool { // a store may need a claim to see who is first
		err := m.change("a", adapters.Retry, t.pushed.ID)
		if errors.Is(err, adapters.ErrWrongStatus) {
			m.claim()
			return false
		}
		m.must(err)
		return true
	})
	if t.buried {
		m.groups[t.group] = append(m.groups[t.group], t)
	} else {
		m.paused[t.group] = false
	}
	t.buried, t.delayed = false, false
}

// finish runs all that is left, and compares the counts on the way.
func (m *groupModel) finish() {
	for len(m.tasks) > 0 {
		m.claim()
		want := adapters.Counts{adapters.Pending: 0, adapters.Waiting: 0, adapters.Running: 0, adapters.Success: 0, adapters.Failed: 0}
		for _, t := range m.tasks {
			switch {
			case t.buried:
				want[adapters.Failed]++
			case t.delivery != nil:
				want[adapters.Running]++
			default:
				want[adapters.Pending]++
			}
		}
		got := m.stats("a").Counts
		delete(got, adapters.Finished)
		m.equal(fmt.Sprintf("the counts with %d tasks left", len(m.tasks)), got, want)

		for _, t := range slices.Clone(m.tasks) {
			switch {
			case t.delivery != nil:
				m.must(m.process.settle("a", attempt.Done(t.delivery)))
				m.remove(t)
			case t.buried || m.isPutOff(t):
				m.retry(t)
			}
		}
	}
}
