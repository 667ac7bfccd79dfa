package inspect

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/slmq/go-slmq/adapters"
)

// Order is the order of a listing. The default is [Oldest].
type Order string

// A broker lists by the time of the push. For the other orders every selected
// task is read first, so they take at most 100,000 tasks.
const (
	Oldest     Order = "oldest"
	Newest     Order = "newest"
	ByPriority Order = "priority" // the highest first
	ByDue      Order = "due"      // the earliest first
	ByAttempts Order = "attempts" // the most first
	ByJob      Order = "job"
)

// maxSorted is the most tasks that are put in an order that the broker lacks.
const maxSorted = 100_000

// Orders lists every order.
func Orders() []Order { return []Order{Oldest, Newest, ByPriority, ByDue, ByAttempts, ByJob} }

// ParseOrder reads an order as a person types it. No text is [Oldest].
func ParseOrder(text string) (Order, error) {
	return oneOf("order", cmp.Or(strings.TrimSpace(text), string(Oldest)), Orders())
}

func (o Order) native() bool { return o == "" || o == Oldest || o == Newest }

func (o Order) compare(a, b *adapters.Task) int {
	switch o {
	case ByPriority:
		return cmp.Compare(b.Priority, a.Priority)
	case ByDue:
		return a.DueAt.Compare(b.DueAt)
	case ByAttempts:
		return cmp.Compare(b.Tally.Attempts, a.Tally.Attempts)
	default:
		return cmp.Compare(a.Job, b.Job)
	}
}

// sorted returns every selected task in order, the oldest first among equals.
func (q *Queue) sorted(ctx context.Context, filter Filter, order Order) (all Matches, err error) {
	if !slices.Contains(Orders(), order) {
		return Matches{}, invalid("there is no order %.40q", order)
	}
	var found []*adapters.Task
	for page, err := range q.pages(ctx, filter, Oldest) {
		if err != nil {
			return Matches{}, err
		}
		all.Unsearched = all.Unsearched.Plus(page.Unsearched)
		for i := range page.Tasks {
			found = append(found, &page.Tasks[i])
		}
		if len(found) > maxSorted {
			return Matches{}, invalid("more than %d tasks are selected, too many to sort by %s; narrow the filter, or list the oldest or newest first", maxSorted, order)
		}
	}
	slices.SortStableFunc(found, order.compare)
	all.Tasks = make([]adapters.Task, len(found))
	for i, task := range found {
		all.Tasks[i] = *task
	}
	return all, nil
}

// sortedPage uses the number of tasks before a page as its cursor.
func (q *Queue) sortedPage(ctx context.Context, query Query) (page Matches, err error) {
	skip, err := strconv.ParseUint(cmp.Or(query.Cursor, "0"), 10, 30)
	if err != nil {
		return page, invalid("cursor %.40q is not from this listing; start again without it", query.Cursor)
	}
	page, err = q.sorted(ctx, query.Filter, query.Order)
	if skip > 0 {
		page.Unsearched = Unsearched{} // the first page has told of them all
	}
	if page.Tasks = page.Tasks[min(int(skip), len(page.Tasks)):]; len(page.Tasks) > query.Limit {
		page.Tasks, page.Next = page.Tasks[:query.Limit], strconv.Itoa(int(skip)+query.Limit)
	}
	return page, err
}
