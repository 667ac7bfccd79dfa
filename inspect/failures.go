package inspect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// maxGroups is how many groups are reported: the largest.
const maxGroups = 1000

// FailureGroup is the failed tasks of one job that share a cause. Tasks that failed only through a descendant are in
// groups of their own, whose Latest has an OwnStatus.
type FailureGroup struct {
	// ID is short, and the same in every count. [Filter.Cause] takes it.
	ID string

	Job   string
	Cause string // see [Cause]

	Count  int
	Latest adapters.Task // the last to fail
}

func groupID(job, cause string) string { return digest(job + "\n" + cause) }

// Filter selects the group's tasks, and no others.
func (g FailureGroup) Filter() Filter {
	if g.Job == "" { // of messages that could not be read; no job in a filter is any job
		return Filter{Status: adapters.Failed, Cause: g.ID}
	}
	return Filter{Status: adapters.Failed, Job: g.Job, Cause: g.Cause}
}

// Failures is a queue's failed tasks by job and cause.
type Failures struct {
	Groups []FailureGroup // the largest first; at most a thousand
	Others int            // how many tasks are in smaller groups than those

	// Tasks is how many were read, out of about Total. The two are equal unless the count is partial.
	Tasks, Total int

	// Partial means that not every task was read, so any group may be larger, or missing. Either More is set,
	// and the count can be continued, or OutOfReach says why the broker cannot show the rest.
	Partial    bool
	More       bool
	OutOfReach error
}

// Failures groups the failed tasks, from the newest on, until all are read or the timeout, unless that is zero,
// runs out. To go on from there, use [Queue.CountFailures].
func (q *Queue) Failures(ctx context.Context, timeout time.Duration) (Failures, error) {
	return q.CountFailures().Continue(ctx, timeout)
}

// FailureCount is one pass over a queue's failed tasks, made in steps. It holds nothing that must be closed,
// and is not safe for concurrent use.
type FailureCount struct {
	queue  *Queue
	cursor string
	state  Failures // without the groups

	// Every group is counted, but only the largest are described, which bounds the memory.
	counts map[string]int
	groups map[string]*FailureGroup
}

// CountFailures begins a count, and reads nothing yet.
//
//	count := q.CountFailures()
//	for {
//		failures, err := count.Continue(ctx, time.Second)
//		if err != nil || !failures.More {
//			return failures, err
//		}
//		fmt.Println("read", failures.Tasks, "of", failures.Total)
//	}
func (q *Queue) CountFailures() *FailureCount {
	return &FailureCount{
		queue: q, state: Failures{Partial: true, More: true},
		counts: map[string]int{}, groups: map[string]*FailureGroup{},
	}
}

// Continue reads on for about the given time, or to the end if that is zero, and returns all that has been counted
// so far. It does that with an error too, and may then be called again.
func (c *FailureCount) Continue(ctx context.Context, patience time.Duration) (Failures, error) {
	for start := time.Now(); c.state.More; {
		if err := c.readPage(ctx); err != nil {
			return c.result(), err
		}
		if patience > 0 && time.Since(start) >= patience {
			break
		}
	}
	return c.result(), nil
}

func (c *FailureCount) readPage(ctx context.Context) error {
	failed := Filter{Status: adapters.Failed}
	if err := c.queue.check(failed); err != nil {
		return err
	}
	page, err := c.queue.step(ctx, Query{Filter: failed, Order: Newest, Cursor: c.cursor}, adapters.MaxPage)
	if errors.Is(err, adapters.ErrIncomplete) {
		c.state.More, c.state.OutOfReach = false, err
		return nil
	}
	if err != nil {
		return err
	}
	if c.cursor == "" && page.Next != "" {
		counts, err := c.queue.counts(ctx)
		if err != nil {
			return err
		}
		c.state.Total = int(counts.Counts[adapters.Failed])
	}

	causes := causeCache{}
	for i := range page.Tasks {
		c.add(&page.Tasks[i], causes.of(page.Tasks[i].Error))
	}
	if len(c.groups) > 2*maxGroups {
		for _, small := range c.largestFirst()[maxGroups:] {
			delete(c.groups, small.ID)
		}
	}
	c.cursor, c.state.More, c.state.Partial = page.Next, page.Next != "", page.Next != ""
	return nil
}

// causeCache spares the work for tasks with the very same error.
type causeCache map[string]string

func (cache causeCache) of(message string) string {
	if _, known := cache[message]; !known {
		cache[message] = Cause(message)
	}
	return cache[message]
}

func (c *FailureCount) add(task *adapters.Task, cause string) {
	id := groupID(task.Job, cause)
	group := c.groups[id]
	if group == nil {
		group = &FailureGroup{ID: id, Job: task.Job, Cause: cause, Latest: *task}
		c.groups[id] = group
	}
	if task.EndedAt.After(group.Latest.EndedAt) {
		group.Latest = *task
	}
	c.state.Tasks++
	c.counts[id]++
	group.Count = c.counts[id]
}

// largestFirst orders equal groups by their names, so that they keep their places from one count to the next.
func (c *FailureCount) largestFirst() []*FailureGroup {
	return slices.SortedFunc(maps.Values(c.groups), func(a, b *FailureGroup) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Job, b.Job), cmp.Compare(a.Cause, b.Cause))
	})
}

func (c *FailureCount) result() Failures {
	failures, groups := c.state, c.largestFirst()
	failures.Others = failures.Tasks
	for _, group := range groups[:min(len(groups), maxGroups)] {
		failures.Groups = append(failures.Groups, *group)
		failures.Others -= group.Count
	}
	if !failures.Partial || failures.Total < failures.Tasks {
		failures.Total = failures.Tasks
	}
	return failures
}
