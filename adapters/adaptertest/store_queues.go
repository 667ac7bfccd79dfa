package adaptertest

import (
	"errors"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// twoQueues drives two tables of a store as slmq does. A store may send signals through
// an outbox, so whatever one task does to another is waited for.
type twoQueues struct {
	checker
	store adapters.Store
	a, b  *queue
}

func openTwoQueues(c checker, store adapters.Store) *twoQueues {
	s, ids := &twoQueues{checker: c, store: store}, newIDs()
	s.a = &queue{checker: c, spec: adapters.QueueSpec{Name: uniqueName()}, lastID: ids}
	s.b = &queue{checker: c, spec: adapters.QueueSpec{Name: uniqueName()}, lastID: ids}
	s.reopen(func(*adapters.History) {})
	return s
}

// reopen gives both queues another history.
func (s *twoQueues) reopen(edit func(*adapters.History)) {
	for _, q := range []*queue{s.a, s.b} {
		q.spec.Lease, q.spec.History = longLease, adapters.History{Age: time.Hour, Count: 10_000}
		edit(&q.spec.History)
		driver := tasks.Open(s.store, q.spec)
		q.driver, q.inspector, q.can = driver, driver, driver.Capabilities()
	}
}

// parent returns a task of this queue with children.
func (q *queue) parent(job string, children ...adapters.Node) adapters.Node {
	n := q.node(job)
	n.Plan = &adapters.Plan{Children: children}
	return n
}

// followed gives a parent the follow-ups "on-finished" and "on-failed", in this queue.
func (q *queue) followed(n adapters.Node) adapters.Node {
	n.Plan.OnFinished, n.Plan.OnFailed = new(q.node("on-finished")), new(q.node("on-failed"))
	return n
}

func times(n int, node adapters.Node) []adapters.Node {
	return slices.Repeat([]adapters.Node{node}, n)
}

func (q *queue) tryPushNode(n adapters.Node) (id string, err error) {
	if n.ID == "" {
		n.ID = q.message().ID
	}
	return n.ID, errors.Join(q.driver.Send(q.ctx(), []adapters.Message{n.Message})...)
}

func (q *queue) pushNode(n adapters.Node) string {
	q.Helper()
	id, err := q.tryPushNode(n)
	q.ok("Send", err)
	return id
}

// takeJobs takes all that is due, which must be these jobs, and returns them in that order.
func (q *queue) takeJobs(jobs ...string) []*adapters.Delivery {
	q.Helper()
	taken := q.take(len(jobs))
	slices.SortStableFunc(taken, func(a, b *adapters.Delivery) int { return slices.Index(jobs, a.Job) - slices.Index(jobs, b.Job) })
	for i, d := range taken {
		q.equal("the job delivered", d.Job, jobs[i])
	}
	q.nothingToClaim()
	return taken
}

func (q *queue) takeJob(job string) *adapters.Delivery {
	q.Helper()
	return q.takeJobs(job)[0]
}

// runJobs takes these jobs, and lets them succeed.
func (q *queue) runJobs(jobs ...string) {
	q.Helper()
	for _, d := range q.takeJobs(jobs...) {
		q.settle(succeed(d))
	}
}

// settleAll ends deliveries in one exchange.
func (q *queue) settleAll(deliveries []*adapters.Delivery, end func(*adapters.Delivery) adapters.Settle) {
	q.Helper()
	settles := make([]adapters.Settle, len(deliveries))
	for i, d := range deliveries {
		settles[i] = end(d)
	}
	q.settle(settles...)
}

func succeed(d *adapters.Delivery, children ...adapters.Node) adapters.Settle {
	s := done(d)
	s.Result, s.Children = []byte("result of "+d.Job), children
	return s
}

func giveUp(d *adapters.Delivery) adapters.Settle { return attempt(d, adapters.Bury, "boom") }

func report(d *adapters.Delivery, progress float64) adapters.Settle {
	return adapters.Settle{Delivery: d, Verb: adapters.Renew, Progress: progress}
}

// reaches waits until a task has a status.
func (q *queue) reaches(id string, status adapters.Status) (task adapters.Task) {
	q.Helper()
	q.eventually("the status "+string(status)+" of "+id, func() bool {
		task = q.find(id)
		return task.Status == status
	})
	return task
}

// shows waits for the counts, and checks that the lists and the counts by profile say the same.
func (q *queue) shows(want adapters.Counts) {
	q.Helper()
	q.hasCounts(want)
	profile, all := q.stats().Profiles[adapters.DefaultProfile], 0
	for _, status := range adapters.Statuses() {
		n := int(want[status])
		q.equal("the profile's count of "+string(status), profile[status], want[status])
		for _, order := range []adapters.Order{adapters.Oldest, adapters.Newest} {
			listed := q.listed(adapters.Query{Status: status, Order: order, Limit: min(1+n/3, adapters.MaxPage)}, n)
			q.equal("the different tasks that are "+string(status), len(slices.Compact(sorted(taskIDs(listed)))), n)
			if i := slices.IndexFunc(listed, func(task adapters.Task) bool { return task.Status != status }); i >= 0 {
				q.Fatalf("a task that is %s is listed as %s", listed[i].Status, status)
			}
		}
		all += n
	}
	q.listed(adapters.Query{}, all)
}

// areEmpty waits until neither queue has a row of the tree, not even a dormant one.
func (s *twoQueues) areEmpty(root string, size int) {
	s.Helper()
	link, ids := adapters.Link{Prefix: root}, make([]string, size)
	for i := range ids {
		ids[i] = link.ID(i)
	}
	for chunk := range slices.Chunk(ids, adapters.MaxPage) {
		s.eventually("the end of the tree's rows", func() bool {
			s.a.nothingToClaim()
			s.b.nothingToClaim()
			queues, err := s.store.Locate(s.ctx(), chunk)
			s.ok("Locate", err)
			return !slices.ContainsFunc(queues, func(queue string) bool { return queue != "" })
		})
	}
	s.a.shows(nil)
	s.b.shows(nil)
}

func taskJobs(tasks []adapters.Task) (jobs []string) {
	for _, task := range tasks {
		jobs = append(jobs, task.Job)
	}
	return jobs
}
