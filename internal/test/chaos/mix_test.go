//go:build unix

package chaos

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// neverMixed is the FirstMixed of a workload that stays within the last release.
	neverMixed = math.MaxInt32

	// So many roots share their keys and groups, over about so many seconds. That outlasts the times below and most
	// runs, and no backlog grows behind a key.
	rootsPerKeySet, keySetSeconds = 100, 4

	quietTime    = 400 * time.Millisecond
	maxDelay     = time.Second
	uniquePeriod = 700 * time.Millisecond
)

func (w workload) isMixed() bool { return w.FirstMixed != neverMixed }

// mixer gives the tasks of one root the features that the last release's campaign lacks. It draws each by
// itself, so that all which may meet do.
type mixer struct {
	workload
	*rand.Rand
	keySet int
}

func (w workload) mix(root *task, n int) {
	m := mixer{w, rand.New(rand.NewPCG(w.Seed+1<<32, uint64(n))), w.keySet(n)}
	root.queue = queues[m.IntN(len(queues))]
	if w.isLarge(n) {
		// Only a task with no tree and no key is offloaded. Many are buried, for the operator to find.
		root.spawns, root.onFinished, root.onFailed = len(root.children) > 0, nil, nil
		root.padding, root.buries = w.MaxPayload, m.oneIn(3)
	}
	m.mixTask(root)
	if w.Store && root.padding == 0 {
		m.addKey(root)
	}
}

// keySet deals the roots, four at a time, to as many sets of keys as it takes for each to last.
func (w workload) keySet(n int) int {
	sets := max(1, keySetSeconds*w.Rate/rootsPerKeySet)
	return n/(rootsPerKeySet*sets)*sets + n/4%sets
}

// isLarge picks few roots where that takes many megabytes.
func (w workload) isLarge(n int) bool {
	if w.MaxPayload == adapters.MaxPayload {
		return n%4000 == 40 || n%4000 == 140
	}
	return n%40 == 0
}

func (m mixer) oneIn(n int) bool { return m.IntN(n) == 0 }

func (m mixer) pick(kind string, among int) string {
	return fmt.Sprint(kind, "-", m.keySet, "-", m.IntN(among))
}

func (m mixer) mixTask(t *task) {
	if t == nil {
		return
	}
	if len(t.children) > 0 && !t.spawns && m.oneIn(4) {
		*t = task{
			name: t.name, queue: t.queue, job: adapters.GraphJob, after: t.after,
			children: t.children, onFinished: t.onFinished, onFailed: t.onFailed,
		}
	} else {
		m.mixJob(t)
	}
	for i, child := range t.children {
		for _, earlier := range t.children[:i] {
			if m.oneIn(3) {
				child.after = append(child.after, earlier)
			}
		}
	}
	if inTree := len(t.children) > 0 || len(t.after) > 0; inTree && t.padding == 0 && m.oneIn(3) {
		t.onEnded = newTask(m.Rand, t.name+".ended", 0)
	}
	for _, next := range t.below() {
		m.mixTask(next)
	}
	if t.receipt != nil {
		t.receipt.group = "" // the transaction of a job takes no locks in another order than its accounts'
	}
}

func (m mixer) mixJob(t *task) {
	t.key = m.pick("tenant", 3)
	switch m.IntN(10) {
	case 0:
		t.job, t.key = limitedJob, m.pick("tenant", 1)
		t.duration = max(t.duration, between(m.Rand, 50*time.Millisecond, 200*time.Millisecond))
	case 1:
		t.job, t.key = ratedJob, m.pick("tenant", 1)
	case 2:
		t.job = batchJob
	}
	if m.Priorities && m.oneIn(5) {
		t.priority = m.IntN(5) - 2
	}
	if m.Store && !m.FIFO && m.oneIn(8) {
		t.group = m.pick("group", 2)
	}
}

// addKey may make a root unique or debounced.
func (m mixer) addKey(root *task) {
	switch luck := m.IntN(20); {
	case luck < 2:
		root.unique = m.pick("unique", 2)
	case luck == 2:
		root.unique, root.uniqueFor = m.pick("periodic", 1), uniquePeriod
	case luck < 5 && !m.FIFO && !root.isPushedAsTree():
		root.debounce, root.delay, root.group = m.pick("debounce", 2), quietTime, ""
		if m.oneIn(4) {
			root.group = m.pick("group", 1)
		}
		if m.oneIn(4) {
			root.maxDelay = maxDelay
		}
	}
}
