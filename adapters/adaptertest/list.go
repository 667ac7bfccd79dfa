package adaptertest

import (
	"fmt"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

func listTests() []test {
	return []test{
		{"ShowsEachStatus", showsEachStatus},
		{"LeavesTasksAsTheyAre", leavesTasksAsTheyAre},
		{"PagesInBothOrders", pagesInBothOrders},
		{"Filters", filters},
		{"KeepsItsPlaceWhenTasksGo", keepsItsPlaceWhenTasksGo},
	}
}

func (q *queue) lists(status adapters.Status) bool { return slices.Contains(q.can.Lists, status) }

func (q *queue) page(query adapters.Query) adapters.Page {
	q.Helper()
	page, err := q.inspector.List(q.ctx(), query)
	q.ok("List", err)
	if len(page.Tasks) > query.Limit {
		q.Fatalf("got %d tasks on a page of %d", len(page.Tasks), query.Limit)
	}
	return page
}

// listed reads every page from the cursor on, and expects n tasks in all.
func (q *queue) listed(query adapters.Query, n int) (tasks []adapters.Task) {
	q.Helper()
	if query.Limit == 0 {
		query.Limit = adapters.MaxPage
	}
	for more := true; more && len(tasks) <= n; {
		page := q.page(query)
		tasks, query.Cursor, more = append(tasks, page.Tasks...), page.Next, page.Next != ""
	}
	if len(tasks) != n {
		q.Fatalf("%+v lists %v, want %d tasks", query, taskIDs(tasks), n)
	}
	return tasks
}

func taskIDs(tasks []adapters.Task) (ids []string) {
	for _, task := range tasks {
		ids = append(ids, task.ID)
	}
	return ids
}

func showsEachStatus(q *queue) {
	q.needs(len(q.can.Lists) > 0, "listing")
	ids := map[adapters.Status]string{}
	for _, status := range q.statuses() {
		ids[status] = q.taskIn(status).ID
	}
	for status, id := range ids {
		if !q.lists(status) {
			continue
		}
		task := q.rival().listed(adapters.Query{Status: status}, 1)[0]
		q.equal("the ID, status, job and payload size", []any{task.ID, task.Status, task.Job, len(task.Payload)}, []any{id, status, "job", 0})
		if status == adapters.Failed {
			q.equal("the error", task.Error, "hopeless")
			q.sameTally(task.Tally, adapters.Tally{Attempts: 1})
		}
	}
	if q.can.Records && q.lists(adapters.Finished) {
		q.listed(adapters.Query{}, len(ids))
	}
}

func leavesTasksAsTheyAre(q *queue) {
	q.needs(len(q.can.Lists) > 0, "listing")
	q.taskIn(adapters.Failed)
	m := q.push()
	for _, status := range slices.Repeat(q.can.Lists, 2) {
		q.page(adapters.Query{Status: status, Limit: 10})
	}
	q.sameMessage(q.next(m.ID).Message, m)
	q.nothingToClaim()
	q.hasCounts(adapters.Counts{adapters.Running: 1, adapters.Failed: 1})
}

// buryMany buries n new tasks, and returns their IDs.
func (q *queue) buryMany(n int, edits ...func(*adapters.Message)) []string {
	q.Helper()
	ids := q.fill(n, edits...)
	var settles []adapters.Settle
	for _, d := range q.take(n) {
		settles = append(settles, attempt(d, adapters.Bury, "hopeless"))
	}
	q.settle(settles...)
	return ids
}

func pagesInBothOrders(q *queue) {
	q.needs(q.lists(adapters.Failed), "listing")
	ids := q.buryMany(12)
	limits := []int{adapters.MaxPage}
	if q.can.Records {
		limits = append(limits, 1, 4, 5)
	}
	for _, limit := range limits {
		query := adapters.Query{Status: adapters.Failed, Limit: limit}
		got := taskIDs(q.listed(query, len(ids)))
		q.equal("the tasks", sorted(got), ids)
		if q.can.Records && !q.Shortfalls.ApproximateOrder {
			q.equal(fmt.Sprint("the oldest first, in pages of ", limit), got, ids)
			query.Order = adapters.Newest
			slices.Reverse(got)
			q.equal(fmt.Sprint("the newest first, in pages of ", limit), taskIDs(q.listed(query, len(ids))), got)
		}
	}
}

func filters(q *queue) {
	q.needs(q.lists(adapters.Failed), "listing")
	q.buryMany(3, lane("mail-2", ""))
	mail := q.buryMany(2, lane("mail", "key"))
	q.push(lane("mail", ""))
	q.equal("the tasks of one job", sorted(taskIDs(q.listed(adapters.Query{Status: adapters.Failed, Job: "mail"}, 2))), mail)
	q.listed(adapters.Query{Status: adapters.Failed, Job: "%"}, 0)

	if q.can.Profiles && q.lists(adapters.Waiting) {
		gpu := q.fill(3, profile("gpu"))
		q.equal("the tasks of one profile", taskIDs(q.listed(adapters.Query{Profile: "gpu", Limit: 2}, 3)), gpu)
		q.listed(adapters.Query{Status: adapters.Waiting, Profile: "gpu", Job: "mail"}, 0)
	}
}

func keepsItsPlaceWhenTasksGo(q *queue) {
	q.needs(q.offers(adapters.Delete, adapters.Failed), "listing and deleting")
	want := q.buryMany(7)
	var got []string
	query := adapters.Query{Status: adapters.Failed, Limit: 3}
	q.eventually("the last page", func() bool {
		page := q.page(query)
		if ids := taskIDs(page.Tasks); len(ids) > 0 {
			q.change(adapters.Delete, ids...)
			got = append(got, ids...)
		}
		query.Cursor = page.Next
		return page.Next == ""
	})
	q.equal("the tasks", sorted(got), want)
	q.listed(adapters.Query{Status: adapters.Failed}, 0)
}
