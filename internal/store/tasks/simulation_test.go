package tasks_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/attempt"
)

// Random trees are worked by processes that crash, lose replies and overtake each other between
// any two calls, while an operator meddles. Whenever all is at rest, the store must agree with the model.
func TestRandomTreesAgreeWithTheModel(t *testing.T) {
	seeds := 6
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		seeds = 1000
	}
	onEveryStore(t, func(t *testing.T, s servers) {
		sideBySide(t, seeds, func(t *testing.T, seed int) {
			newSimulation(newWorld(t, s), uint64(seed)).run()
		})
	})
}

// The same with siblings that wait for each other, tasks without a job, on-ended follow-ups and skips.
func TestRandomGraphsAgreeWithTheModel(t *testing.T) {
	seeds := 4
	if os.Getenv("SLMQ_TEST_LONG") != "" {
		seeds = 1000
	}
	onEveryStore(t, func(t *testing.T, s servers) {
		sideBySide(t, seeds, func(t *testing.T, seed int) {
			sim := newSimulation(newWorld(t, s), uint64(seed))
			sim.graphs = true
			sim.run()
		})
	})
}

var profiles = []string{adapters.DefaultProfile, "gpu"}

const uniqueKey = "key"

type simulation struct {
	*world
	rand *rand.Rand
	calm bool // no more faults, failures or meddling

	graphs bool // the trees have all that graphs add to them

	tasks  []*modelTask // the first is the root that has a unique key
	byJob  map[string]*modelTask
	byID   map[string]*modelTask
	paused map[string]bool
	ended  map[*adapters.Delivery]bool // their last settle was taken
	log    []string

	actors [4]*actor // workers of "a", "b" and "a", and the operator
}

func newSimulation(w *world, seed uint64) *simulation {
	s := &simulation{
		world: w, rand: rand.New(rand.NewPCG(seed, 0)), byJob: map[string]*modelTask{}, byID: map[string]*modelTask{},
		paused: map[string]bool{}, ended: map[*adapters.Delivery]bool{},
	}
	w.Cleanup(func() {
		for i := 0; i < len(s.log) && w.Failed(); i++ {
			w.Log(s.log[i])
		}
	})
	return s
}

func (s *simulation) note(format string, args ...any) {
	s.log = append(s.log, fmt.Sprintf(format, args...))
}

func (s *simulation) chance(percent int) bool { return !s.calm && s.rand.IntN(100) < percent }

func pick[T any](s *simulation, choices []T) T { return choices[s.rand.IntN(len(choices))] }

// invent makes up a task with all that is to come of it, until there are about so many tasks.
func (s *simulation) invent(m *modelTask, depth, most int) *modelTask {
	m.job, m.queue, m.profile = fmt.Sprint("job", len(s.tasks)), pick(s, queues), pick(s, profiles)
	s.tasks, s.byJob[m.job] = append(s.tasks, m), m
	m.noJob = s.graphs && s.chance(25)
	for depth < 6 && len(s.tasks) < most && s.chance(60) || depth == 0 && len(m.static)+len(m.added) == 0 {
		if m.noJob || s.chance(50) {
			m.static = append(m.static, s.invent(&modelTask{parent: m, hidden: m.hidden}, depth+1, most))
		} else {
			m.added = append(m.added, s.invent(&modelTask{parent: m}, depth+1, most))
		}
	}
	if s.chance(20) {
		m.onFinished = s.invent(&modelTask{leader: m, hidden: true}, 4, most)
	}
	if s.chance(20) {
		m.onFailed = s.invent(&modelTask{leader: m, hidden: true}, 4, most)
	}
	if s.graphs {
		s.inventGraph(m, depth, most)
	}
	return m
}

// inventGraph gives a task more children, has them wait for each other, and may give it an on-ended.
func (s *simulation) inventGraph(m *modelTask, depth, most int) {
	for _, siblings := range []*[]*modelTask{&m.static, &m.added} {
		for len(*siblings) > 0 && len(*siblings) < 4 && len(s.tasks) < most+10 && s.chance(70) {
			*siblings = append(*siblings, s.invent(&modelTask{parent: m, hidden: (*siblings)[0].hidden}, depth+1, most))
		}
		all := *siblings
		for i, sibling := range all {
			sibling.after = slices.DeleteFunc(slices.Clone(all[:i]), func(*modelTask) bool { return s.chance(50) })
		}
		s.rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	}
	if s.chance(20) || depth == 0 && s.chance(50) {
		m.onEnded = s.invent(&modelTask{leader: m, hidden: true}, 4, most)
	}
}

// advance brings about all that follows from a change to a task.
func (s *simulation) advance(changed *modelTask) {
	changed.callFollowUps()
	for again := s.graphs; again; {
		again = false
		for _, m := range s.tasks {
			if !m.gone() {
				m.callFollowUps()
			}
		}
		for _, m := range s.tasks {
			if m.noJob && !m.gone() && !m.ran && !m.buried && m.released() {
				m.ran, again = true, true
			}
		}
	}
}

func (s *simulation) run() {
	for range 4 {
		s.pushTree()
		for range 40 {
			s.step()
		}
		s.compare()
	}

	s.calm = true
	for _, queue := range queues {
		s.pause(queue, false)
	}
	s.finish()
	s.compare()
	for _, m := range s.tasks {
		if m.visible() && m.parent == nil && !m.finished() { // a task below it was deleted
			s.must(s.operator().change(m.queue, adapters.Delete, m.id))
		}
	}
	s.compare()
	s.expectNothingLeft()
}

// pushTree pushes until it is told that the tree is stored.
func (s *simulation) pushTree() {
	root := s.invent(&modelTask{}, 0, len(s.tasks)+15)
	n := *root.node()
	if root == s.tasks[0] {
		n.Plan = root.plan()
		n.Plan.Unique = uniqueKey
	}
	n.ID = s.newID()
	for {
		pusher := s.operator()
		pusher.overtaken = false // a repeat after the tree's deletion would be a new push
		err := pusher.send(n)
		pusher.overtaken = true
		if err == nil {
			return
		}
	}
}

// step lets a worker make one exchange, or the operator act, unless they are in the middle of that.
func (s *simulation) step() {
	i := s.rand.IntN(len(s.actors))
	a := s.actor(i)
	if a.busy {
		return
	}
	a.busy = true
	defer func() { a.busy = false }()
	if a.queueName != "" {
		s.work(a)
	} else if s.chance(70) {
		s.meddle(a)
	}
}

// work makes one exchange, and runs the jobs that it gets.
func (s *simulation) work(a *actor) {
	settles := a.settles
	if len(settles) > 0 && s.chance(5) {
		s.expire(settles[0].Delivery) // the worker was frozen, and speaks late
	}
	reply, err := a.queue(a.queueName).Exchange(s.Context(), settles, adapters.Claim{Max: 1 + s.rand.IntN(3), Lease: lease})
	if err != nil {
		return
	}
	a.settles = nil
	for i, settle := range settles {
		if batch.At(reply.Errors, i) == nil && settle.Verb == adapters.Renew {
			a.settles = append(a.settles, s.execute(settle.Delivery))
		}
	}
	for _, d := range reply.Deliveries {
		a.settles = append(a.settles, s.execute(d))
	}
}

func (s *simulation) execute(d *adapters.Delivery) adapters.Settle {
	switch {
	case s.chance(20):
		return adapters.Settle{Delivery: d, Verb: adapters.Renew, Progress: float64(s.rand.IntN(8)) / 8}
	case s.chance(10):
		retry := attempt.End(d, adapters.Release)
		retry.Delay, retry.Error = pick(s, []time.Duration{0, 0, time.Hour}), "try again"
		return retry
	case s.chance(10):
		return attempt.Bury(d)
	}
	return attempt.Done(d, nodesOf(s.byJob[d.Job].added)...)
}

// expire makes a lease run out now.
func (s *simulation) expire(d *adapters.Delivery) {
	m := s.byJob[d.Job]
	if m.holder != d || m.expired {
		return
	}
	renewal := []adapters.Settle{{Delivery: d, Verb: adapters.Renew}}
	_, err := s.observer.queue(m.queue).Exchange(s.Context(), renewal, adapters.Claim{Lease: time.Millisecond})
	s.must(err)
	time.Sleep(3 * time.Millisecond)
	m.expired, m.progress = true, 0
	s.note("the lease of %s runs out", m.job)
}

// meddle does something that an operator can, with no regard for whether it makes sense.
func (s *simulation) meddle(a *actor) {
	queue := pick(s, queues)
	change := adapters.Change{Action: pick(s, []adapters.Action{adapters.Retry, adapters.Retry, adapters.Cancel, adapters.Edit})}
	if s.chance(12) {
		change.Action = adapters.Delete
	}
	if s.graphs && s.chance(25) {
		change.Action = adapters.Skip
	}
	if change.Action == adapters.Edit {
		change.Profile, change.Priority = new(pick(s, profiles)), new(s.rand.Int32N(3))
		change.Delay = pick(s, []*time.Duration{nil, nil, new(time.Duration(0)), new(time.Hour)})
	}
	visible := slices.DeleteFunc(slices.Clone(s.tasks), func(m *modelTask) bool { return !m.visible() })

	var err error
	switch {
	case s.paused[queue] || s.chance(5):
		s.pause(queue, !s.paused[queue])
	case s.chance(20):
		filter := inspect.Filter{Status: pick(s, append(adapters.Statuses(), ""))}
		s.note("%s all of %s that are %q", change.Action, queue, filter.Status)
		_, err = a.inspect(queue).ChangeAll(s.Context(), change, filter, nil)
	case len(visible) > 0:
		err = batch.First(a.queue(queue).Change(s.Context(), change, []string{pick(s, visible).id}))
	}
	expected := []error{nil, adapters.ErrUnreachable, adapters.ErrWrongStatus, adapters.ErrNotFound, inspect.ErrInvalid}
	if !a.dead.Load() && !slices.ContainsFunc(expected, func(target error) bool { return errors.Is(err, target) }) {
		s.Fatal(err)
	}
}

func (s *simulation) pause(queue string, paused bool) {
	s.must(s.observer.queue(queue).Pause(s.Context(), paused))
	s.paused[queue] = paused
}

// finish retries and works until every task has run that still can.
func (s *simulation) finish() {
	for range len(s.tasks) {
		s.compare()
		if !slices.ContainsFunc(s.tasks, func(m *modelTask) bool { return m.visible() && !m.ran && !m.neverRuns() }) {
			return
		}
		for _, queue := range queues {
			for _, status := range []adapters.Status{adapters.Failed, adapters.Pending} {
				_, err := s.operator().inspect(queue).ChangeAll(s.Context(), adapters.Change{Action: adapters.Retry}, inspect.Filter{Status: status}, nil)
				s.must(err)
			}
		}
		for _, m := range s.tasks {
			if m.visible() && m.delayed && m.released() && !m.buried { // it is listed as failed if a descendant is
				s.must(batch.First(s.operator().queue(m.queue).Change(s.Context(),
					adapters.Change{Action: adapters.Edit, Delay: new(time.Duration(0))}, []string{m.id})))
			}
		}
		for range 40 {
			s.step()
		}
	}
	s.Fatal("some tasks never ran")
}

// compare brings the store to rest, and checks all that it shows.
func (s *simulation) compare() {
	s.Helper()
	s.expireAbandonedLeases()
	s.flushOutboxes()
	s.note("at rest")
	for _, m := range s.tasks {
		s.compareTask(m)
	}
	for _, queue := range queues {
		s.compareQueue(queue)
	}

	root, rival := s.tasks[0], task(s.tasks[0].queue, "rival")
	rival.ID, rival.Plan = s.newID(), &adapters.Plan{Unique: uniqueKey}
	err := s.observer.send(rival)
	s.equal("the key is held", errors.Is(err, adapters.ErrDuplicate), !root.gone() && !root.failed() && !root.finished())
	if err == nil {
		s.must(s.observer.change(rival.Queue, adapters.Delete, rival.ID))
	}
}

// expireAbandonedLeases ends the leases that no live worker knows of.
func (s *simulation) expireAbandonedLeases() {
	known := map[*adapters.Delivery]bool{}
	for i := range s.actors {
		for _, settle := range s.actor(i).settles {
			known[settle.Delivery] = true
		}
	}
	for _, m := range s.tasks {
		if m.holder != nil && !known[m.holder] {
			s.expire(m.holder)
		}
	}
	for _, queue := range queues { // a store may need a claim to notice
		_, err := s.observer.queue(queue).Exchange(s.Context(), nil, adapters.Claim{Max: 1, Profiles: []string{"unused"}, Lease: lease})
		s.must(err)
	}
}

func (s *simulation) compareTask(m *modelTask) {
	if m.id == "" {
		return
	}
	queue := m.queue
	if m.parent != nil || m.leader != nil {
		queue = pick(s, queues) // any of a tree's queues finds its tasks
	}
	found, err := s.observer.queue(queue).Find(s.Context(), m.id)
	if s.clustered() && !s.graphs && m.leader != nil && m.leader.gone() && errors.Is(err, adapters.ErrNotFound) {
		m.called = false // the deletion of its leader may have overtaken the signal that calls for it
	}
	if m.gone() || m.parent == nil && !m.visible() {
		s.equal("whether "+m.job+" is missing", errors.Is(err, adapters.ErrNotFound), true)
		return
	}
	if err != nil {
		s.Fatalf("%s: %v", m.job, err)
	}
	s.compareListed(found)
	s.equal("the payload of "+m.job, string(found.Payload), m.job)

	var want, got []string
	for _, member := range m.subtree() {
		if !member.gone() {
			want = append(want, member.job)
		}
	}
	for _, listed := range s.observer.list(m.queue, adapters.Query{Tree: m.id, Limit: 5}) {
		got = append(got, s.compareListed(listed))
	}
	s.equal("the tree of "+m.job, got, want)
	if s.graphs {
		s.compareRelatives(m)
	}
}

func (s *simulation) compareRelatives(m *modelTask) {
	root := m
	for !root.gone() && (root.parent != nil || root.leader != nil) {
		root = cmp.Or(root.parent, root.leader)
	}
	relatives := map[adapters.Relation][]*modelTask{adapters.ParentOf: {m.parent}, adapters.DependenciesOf: m.after}
	if !root.gone() {
		relatives[adapters.RootOf] = []*modelTask{root}
	}
	for relation, tasks := range relatives {
		want, got := map[string]string{}, map[string]string{}
		for _, other := range tasks {
			if other == nil || other.gone() {
				continue
			}
			want[other.id] = ""
			if other.ran && !other.noJob && !other.skipped {
				want[other.id] = "result of " + other.job
			}
		}
		for _, listed := range s.observer.list(m.queue, adapters.Query{Relation: relation, Of: m.id, Limit: 2}) {
			got[listed.ID] = string(listed.Result)
		}
		s.equal(fmt.Sprintf("the %s of %s", relation, m.job), got, want)
	}
}

// compareListed checks what is shown of one task, and returns its job.
func (s *simulation) compareListed(found adapters.Task) string {
	m, parent := s.byJob[found.Metadata[jobKey]], ""
	if m.parent != nil {
		parent = m.parent.id
	}
	s.equal("the id, status, profile, parent, children, dependencies, waits and skipping of "+m.job,
		[]any{found.ID, found.Status, found.Profile, found.Parent, found.Children, found.Dependencies, found.Waits, found.Skipped},
		[]any{m.id, m.status(), m.profile, parent, len(m.children()), len(m.after), m.waits(), m.skipped})
	if math.Abs(found.Progress-m.meanProgress()) > 0.001 || found.Progress == 1 != m.finished() {
		s.Fatalf("the progress of %s is %v, want %v", m.job, found.Progress, m.meanProgress())
	}
	return m.job
}

func (s *simulation) compareQueue(queue string) {
	want, jobs := adapters.NewStats(), map[adapters.Status][]string{}
	for _, m := range s.tasks {
		if m.queue == queue && m.counted() {
			want.Add(m.profile, m.status(), 1)
			jobs[m.status()], jobs[""] = append(jobs[m.status()], m.job), append(jobs[""], m.job)
		}
	}
	stats := s.observer.stats(queue)
	s.equal("the counts of "+queue, stats.Counts, want.Counts)
	s.equal("whether "+queue+" is paused", stats.Paused, s.paused[queue])
	for _, status := range append(adapters.Statuses(), "") {
		for _, profile := range profiles {
			s.equal(fmt.Sprint("the count of ", queue, " ", profile, " ", status), stats.Profiles[profile][status], want.Profiles[profile][status])
		}
		var got []string
		order := pick(s, []adapters.Order{adapters.Oldest, adapters.Newest})
		for _, listed := range s.observer.list(queue, adapters.Query{Status: status, Order: order, Limit: 6}) {
			got = append(got, s.compareListed(listed))
		}
		s.equal(fmt.Sprintf("the list of %s %q", queue, status), slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(jobs[status])))
	}
}
