package inspect

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	defaultLimit = 50

	// chunk is how many tasks one call of a long operation reads or changes, so
	// that the broker's other clients get their turn.
	chunk = 500

	// payloadChunk is the same where each task's payload is read.
	payloadChunk = 50
)

// Query asks for a page of tasks.
type Query struct {
	Filter
	Order  Order
	Limit  int    // 50 by default, and at most [adapters.MaxPage]
	Cursor string // a page's Next

	// Patience is how long to go on looking for tasks to fill the page. When it
	// runs out, the page may be short or empty and still have a next. Zero looks
	// for as long as it takes.
	Patience time.Duration
}

// List returns a page of tasks, without their payloads.
func (q *Queue) List(ctx context.Context, query Query) (adapters.Page, error) {
	matches, err := q.Search(ctx, query)
	return matches.Page, err
}

// Search is [Queue.List], and also tells which payloads it could not search.
func (q *Queue) Search(ctx context.Context, query Query) (page Matches, err error) {
	if query.Limit = cmp.Or(query.Limit, defaultLimit); query.Limit < 1 || query.Limit > adapters.MaxPage {
		return page, invalid("a page holds from 1 to %d tasks, not %d", adapters.MaxPage, query.Limit)
	}
	if !query.Order.native() {
		return q.sortedPage(ctx, query)
	}
	if err := q.check(query.Filter); err != nil {
		return page, err
	}
	for start := time.Now(); ; {
		part, err := q.step(ctx, query, query.Limit-len(page.Tasks))
		if errors.Is(err, adapters.ErrIncomplete) && len(page.Tasks) > 0 {
			return page, nil // the next page has the error
		}
		if err != nil {
			return Matches{}, err
		}
		page.Tasks, page.Next, query.Cursor = append(page.Tasks, part.Tasks...), part.Next, part.Next
		page.Unsearched = page.Unsearched.Plus(part.Unsearched)
		if page.Next == "" || len(page.Tasks) == query.Limit || query.Patience > 0 && time.Since(start) >= query.Patience {
			return page, nil
		}
	}
}

// step reads one of the broker's pages, and returns at most room matches.
func (q *Queue) step(ctx context.Context, query Query, room int) (Matches, error) {
	ask := adapters.Query{Status: query.Status, Job: query.Job, Profile: query.Profile, Cursor: query.Cursor, Limit: room}
	ask.Key, ask.Group = query.Key, query.Group
	if query.Order == Newest {
		ask.Order = adapters.Newest
	}
	if !query.sifts() {
		page, err := q.read(ctx, ask)
		return Matches{Page: page}, err
	}
	if ask.Limit = chunk; query.Payloads && query.Search != "" {
		ask.Limit = payloadChunk
	}
	for {
		page, err := q.read(ctx, ask)
		if err != nil {
			return Matches{}, err
		}
		sieve := sieve{Filter: query.Filter, queue: q, causes: causeCache{}}
		matches, looked, err := sieve.sift(ctx, page.Tasks, room)
		if err != nil || looked == len(page.Tasks) {
			return Matches{adapters.Page{Tasks: matches, Next: page.Next}, sieve.unsearched}, err
		}
		ask.Limit = looked // only the broker can make the cursor of that place
	}
}

// sift returns up to room matches, and how many tasks lie before the next match.
func (s *sieve) sift(ctx context.Context, tasks []adapters.Task, room int) (matches []adapters.Task, looked int, err error) {
	for i := range tasks {
		ok, err := s.matches(ctx, &tasks[i])
		if err != nil || ok && len(matches) == room {
			return matches, i, err
		}
		if ok {
			matches = append(matches, tasks[i])
		}
	}
	return matches, len(tasks), nil
}

func (q *Queue) read(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	ctx, cancel := q.bounded(ctx)
	defer cancel()
	page, err := q.broker.List(ctx, query)
	return page, q.named(err)
}

// All yields every task that the filter selects, without payloads. An error ends it.
func (q *Queue) All(ctx context.Context, filter Filter, order Order) iter.Seq2[adapters.Task, error] {
	return func(yield func(adapters.Task, error) bool) {
		pages := q.pages(ctx, filter, order)
		if !order.native() {
			pages = func(yield func(Matches, error) bool) { yield(q.sorted(ctx, filter, order)) }
		}
		for page, err := range pages {
			if err != nil {
				yield(adapters.Task{}, err)
				return
			}
			for _, task := range page.Tasks {
				if !yield(task, nil) {
					return
				}
			}
		}
	}
}

// pages yields the matches of each of the broker's pages, which may be none.
func (q *Queue) pages(ctx context.Context, filter Filter, order Order) iter.Seq2[Matches, error] {
	return func(yield func(Matches, error) bool) {
		if err := q.check(filter); err != nil {
			yield(Matches{}, err)
			return
		}
		for query := (Query{Filter: filter, Order: order}); ; {
			page, err := q.step(ctx, query, chunk)
			if !yield(page, err) || err != nil || page.Next == "" {
				return
			}
			query.Cursor = page.Next
		}
	}
}
