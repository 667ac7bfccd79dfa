package tracking_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Random trees are worked by processes that crash, lose replies, send twice and
// overtake each other between any two calls, while a person cancels and retries.
func TestRandomTreesAgreeWithTheModel(t *testing.T) {
	t.Parallel()
	seeds := 40
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		seeds = 1000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inWorld(t, seed%4 == 0, func(w *world) {
				s := &simulation{world: w, rand: rand.New(rand.NewPCG(uint64(seed), 0)), tasks: map[string]*modelTask{}, observer: w.start()}
				s.run()
			})
		})
	}
}

// modelTask is what a task is meant to be, and what its workers know of it.
type modelTask struct {
	job, queue           string
	parent, leader       *modelTask
	static, added        []*modelTask
	onFinished, onFailed *modelTask

	id        string
	succeeded bool // a job returned success, which may not have been recorded
	confirmed bool // and a worker was told that it was
	harmed    bool // it or a descendant may have failed for good
	failed    bool // it or a descendant surely has
	holder    *adapters.Delivery
	heldUntil time.Time
}

func (m *modelTask) children() []*modelTask { return slices.Concat(m.static, m.added) }

func (m *modelTask) subtree() []*modelTask {
	all := []*modelTask{m}
	for _, child := range m.children() {
		all = append(all, child.subtree()...)
	}
	return all
}

func (m *modelTask) markFailure(sure bool) {
	for ; m != nil; m = m.parent {
		m.harmed, m.failed = true, m.failed || sure
	}
}

func (m *modelTask) node() *adapters.Node {
	if m == nil {
		return nil
	}
	n := inQueue(m.queue, task(m.job))
	if len(m.static) > 0 || m.onFinished != nil || m.onFailed != nil {
		n.Plan = &adapters.Plan{Children: nodesOf(m.static), OnFinished: m.onFinished.node(), OnFailed: m.onFailed.node()}
	}
	return &n
}

func nodesOf(tasks []*modelTask) (nodes []adapters.Node) {
	for _, m := range tasks {
		nodes = append(nodes, *m.node())
	}
	return nodes
}

type simulation struct {
	*world
	rand     *rand.Rand
	tasks    map[string]*modelTask // by job
	order    []*modelTask
	workers  [3]*worker
	observer *process
	calm     bool // no more faults or failures
}

type worker struct {
	*process
	queue      string
	outbox     []adapters.Settle
	busy, dead bool
}

func (s *simulation) chance(percent int) bool { return !s.calm && s.rand.IntN(100) < percent }

func (s *simulation) invent(depth int, parent, leader *modelTask) *modelTask {
	m := &modelTask{job: fmt.Sprint("job", len(s.tasks)), queue: []string{"a", "b"}[s.rand.IntN(2)], parent: parent, leader: leader}
	s.tasks[m.job], s.order = m, append(s.order, m)
	for depth < 8 && len(s.tasks) < 30 && s.chance(60) || depth == 0 && len(m.children()) == 0 {
		if child := s.invent(depth+1, m, nil); s.chance(50) {
			m.static = append(m.static, child)
		} else {
			m.added = append(m.added, child)
		}
	}
	if s.chance(15) {
		m.onFinished = s.invent(7, nil, m)
	}
	if s.chance(15) {
		m.onFailed = s.invent(7, nil, m)
	}
	return m
}

func (s *simulation) run() {
	root := s.invent(0, nil, nil)
	root.queue = "a"
	root.id = s.observer.push(*root.node())
	for range 300 {
		s.step()
		if s.chance(15) {
			time.Sleep(time.Duration(s.rand.Int64N(int64(lease / 2))))
		}
		if s.chance(10) {
			s.inspect(root)
		}
	}
	s.calm = true
	for range 40 {
		for range 10 {
			s.step()
		}
		s.retryAll()
		time.Sleep(lease / 3)
	}
	s.verify(root)

	time.Sleep(s.history.Age)
	s.observer.drain()
	equal(s.T, "records after the history's age", s.store.keys(), nil)
}

// step lets one worker make one exchange, or a person act.
func (s *simulation) step() {
	if s.chance(8) {
		s.meddle()
		return
	}
	i := s.rand.IntN(len(s.workers))
	if s.workers[i] == nil || s.workers[i].dead {
		s.workers[i] = s.newWorker([]string{"a", "b", "a"}[i])
	}
	w := s.workers[i]
	if w.busy {
		return
	}
	w.busy = true
	defer func() { w.busy = false }()

	start, settles := time.Now(), w.outbox
	for _, settle := range settles {
		if m := s.tasks[settle.Delivery.Job]; settle.Verb != adapters.Renew && m.holder == settle.Delivery {
			m.holder = nil
		}
	}
	reply, err := w.process.queue(w.queue).Exchange(s.Context(), settles, adapters.Claim{Max: s.rand.IntN(4), Lease: lease})
	if err != nil || w.dead {
		return
	}
	w.outbox = nil
	for i, settle := range settles {
		m := s.tasks[settle.Delivery.Job]
		switch err := batch.At(reply.Errors, i); {
		case errors.Is(err, adapters.ErrLeaseLost):
		case err != nil:
			w.outbox = append(w.outbox, settle)
		case settle.Verb == adapters.Renew:
			w.outbox = append(w.outbox, s.execute(settle.Delivery))
		case settle.Verb == adapters.Done:
			m.confirmed = true
		case settle.Verb == adapters.Bury:
			m.markFailure(true)
		}
	}
	for _, d := range reply.Deliveries {
		s.deliver(d, start)
		w.outbox = append(w.outbox, s.execute(d))
	}
}

func (s *simulation) newWorker(queue string) *worker {
	w := &worker{process: s.start(), queue: queue}
	w.fault = func(call string, do func()) error {
		if s.chance(10) {
			s.step()
		}
		if w.dead = w.dead || s.chance(2); w.dead || s.chance(2) {
			return errDown
		}
		do()
		if (call == "send a" || call == "send b") && s.chance(20) {
			do()
		}
		if s.chance(3) {
			return errDown
		}
		return nil
	}
	return w
}

// deliver checks that the model allows a task to run.
func (s *simulation) deliver(d *adapters.Delivery, claimed time.Time) {
	m := s.tasks[d.Job]
	switch {
	case m.id != "" && m.id != d.ID:
		s.Fatalf("%s exists twice, as %s and %s", m.job, m.id, d.ID)
	case m.confirmed:
		s.Fatalf("%s runs again after its success", m.job)
	case m.holder != nil && time.Now().Before(m.heldUntil) && !m.harmed && d.Tracked && !s.records:
		s.Fatalf("%s runs twice at once", m.job)
	case m.parent != nil && s.observer.findIn(m.parent).Result == nil:
		s.Fatalf("%s runs before its parent has succeeded", m.job)
	case m.leader != nil && m.leader.onFailed == m && !m.leader.harmed:
		s.Fatalf("%s follows a failure that never was", m.job)
	case m.leader != nil && m.leader.onFinished == m && slices.ContainsFunc(m.leader.subtree(), func(m *modelTask) bool { return !m.succeeded }):
		s.Fatalf("%s follows a tree that has not finished", m.job)
	}
	m.id, m.holder, m.heldUntil = d.ID, d, claimed.Add(lease)
}

func (p *process) findIn(m *modelTask) adapters.Task {
	p.Helper()
	found, err := p.queue(m.queue).Find(p.Context(), m.id)
	must(p.T, err)
	return found
}

func (s *simulation) execute(d *adapters.Delivery) adapters.Settle {
	m := s.tasks[d.Job]
	switch {
	case s.chance(20):
		return renew(d, s.rand.Float64())
	case s.chance(15):
		retry := attempted(d, adapters.Release)
		retry.Delay, retry.Error = time.Duration(s.rand.IntN(3))*time.Second, "try again"
		return retry
	case s.chance(8) && d.Tracked:
		m.markFailure(false)
		return bury(d)
	}
	m.succeeded = true
	return done(d, nodesOf(m.added)...)
}

// meddle cancels or retries a task, from a process that may crash.
func (s *simulation) meddle() {
	m := s.order[s.rand.IntN(len(s.order))]
	if m.id == "" || m == s.order[0] && m.node().Plan == nil { // the memory broker cannot retry a plain task
		return
	}
	action := adapters.Retry
	if s.chance(30) {
		action = adapters.Cancel
		m.markFailure(false)
	}
	if s.newWorker("a").change(action, m.id) == nil && action == adapters.Cancel {
		m.markFailure(true)
	}
}

func (s *simulation) retryAll() {
	for _, m := range s.order {
		if m.id != "" && m.parent == nil && s.observer.findIn(m).Status == adapters.Failed {
			must(s.T, batch.First(s.observer.queue(m.queue).Change(s.Context(), adapters.Change{Action: adapters.Retry}, []string{m.id})))
		}
	}
}

// inspect works out every status and the progress by walking the tree, and
// compares them with what the counters say.
func (s *simulation) inspect(root *modelTask) {
	listed := map[*modelTask]adapters.Task{}
	ran, running := 0.0, 0.0
	for _, found := range s.observer.list(adapters.Query{Tree: root.id, Limit: 7}) {
		m := s.tasks[found.Job]
		listed[m], m.id = found, found.ID
		if found.Result != nil {
			ran++
		} else if !found.DueAt.IsZero() {
			running++
		}
	}
	for m, found := range listed {
		finished := !slices.ContainsFunc(m.subtree(), func(m *modelTask) bool { return listed[m].Result == nil })
		childFailed := slices.ContainsFunc(m.children(), func(m *modelTask) bool { return listed[m].Status == adapters.Failed })
		failed := found.Status == adapters.Failed
		if finished != (found.Status == adapters.Finished) || finished != (found.Progress == 1) || found.Progress < 0 || found.Progress > 1 ||
			childFailed && !failed || failed && !childFailed && found.Result != nil || m.confirmed && found.Result == nil {
			s.Fatalf("%s is %s at %v; finished: %v, a child failed: %v", m.job, found.Status, found.Progress, finished, childFailed)
		}
	}
	if sum := listed[root].Progress * float64(len(listed)); sum < ran-0.001 || sum > ran+running+0.001 {
		s.Fatalf("the progress adds up to %v, with %v tasks run and at most %v running", sum, ran, running)
	}
}

// verify checks that a tree has finished, and the follow-ups that were due.
func (s *simulation) verify(top *modelTask) {
	if top.id == "" {
		s.Fatalf("%s never ran", top.job)
	}
	var want []string
	for _, m := range top.subtree() {
		want = append(want, m.job)
		if m.onFinished != nil {
			s.verify(m.onFinished)
		}
		if m.onFailed != nil && (m.failed || m.onFailed.id != "") {
			s.verify(m.onFailed)
		}
	}
	equal(s.T, "the status of "+top.job, s.observer.findIn(top).Status, adapters.Finished)
	equal(s.T, "the tree", jobsOf(s.observer.list(adapters.Query{Tree: top.id, Limit: 5})), want)
	s.inspect(top)
}
