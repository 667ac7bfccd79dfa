package schedules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/slmq/go-slmq/adapters"
)

// MaxPage is the most names that one call lists.
const MaxPage = 1000

// Query selects schedules by their names. The zero value selects the first [MaxPage].
type Query struct {
	Prefix string // only names that start with this, such as a tenant's
	After  string // only names after this, such as a page's Next
	Limit  int    // up to MaxPage
}

func (q Query) selects(name string) bool { return name > q.After && strings.HasPrefix(name, q.Prefix) }

// Page is part of a listing.
type Page struct {
	States []State
	Next   string // empty after the last page
}

// ErrIncomplete matches the error of a listing for which a store could not be read. It comes with all else that is known.
var ErrIncomplete = errors.New("the list of schedules is incomplete")

// Get returns the state of a schedule, or slmq.ErrNotFound.
func (s *Scheduler) Get(ctx context.Context, name string) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	e, clock, err := s.find(ctx, name)
	if e != nil && errors.Is(err, adapters.ErrNotFound) { // no worker has made the database yet
		return s.stateWithoutStore(&e.plan), nil
	}
	if err != nil {
		return State{}, named(name, err)
	}
	return s.state(e, clock.now()), nil
}

// List returns a page of the schedules in the order of their names: the stored ones, and those in the configuration
// of this process or of a worker. Its cost does not depend on how many are stored.
func (s *Scheduler) List(ctx context.Context, query Query) (Page, error) {
	if query.Limit < 0 || query.Limit > MaxPage {
		return Page{}, invalid("the limit is %d; it must be from 1 to %d", query.Limit, MaxPage)
	}
	query.Limit = cmp.Or(query.Limit, MaxPage)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	// Each store is read by itself, so that one that hangs uses up no other's time.
	stores := s.config.Stores()
	listings, errs := make([]listing, len(stores)), make([]error, len(stores))
	var readers sync.WaitGroup
	for i, store := range stores {
		readers.Go(func() { listings[i], errs[i] = s.listStore(ctx, store, query) })
	}
	readers.Wait()

	var page Page
	var names []string
	for _, l := range listings {
		names, page.States = append(names, l.names...), append(page.States, l.states...)
	}
	_, page.Next = firstNames(names, query.Limit)
	page.States = slices.DeleteFunc(page.States, func(s State) bool { return isBeyond(s.Name, page.Next) })
	slices.SortStableFunc(page.States, func(a, b State) int { return strings.Compare(a.Name, b.Name) })
	if err := errors.Join(errs...); err != nil {
		return page, fmt.Errorf("%w: %w", ErrIncomplete, err)
	}
	return page, nil
}

// States returns all the pages of [Scheduler.List] at once.
func (s *Scheduler) States(ctx context.Context) (states []State, incomplete error) {
	for query := (Query{}); ; {
		page, err := s.List(ctx, query)
		states, incomplete, query.After = append(states, page.States...), cmp.Or(incomplete, err), page.Next
		if page.Next == "" {
			return states, incomplete
		}
	}
}

// listing is a store's first page.
type listing struct {
	states []State
	names  []string // theirs, and one more if there is another page
}

// firstNames sorts names, and returns one more than fit on a page. If there are so many, it also returns the page's last.
func firstNames(names []string, limit int) (first []string, last string) {
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) <= limit {
		return names, ""
	}
	return names[:limit+1], names[limit-1]
}

func isBeyond(name, last string) bool { return last != "" && name > last }

// listStore returns this process's own schedules even if it fails.
func (s *Scheduler) listStore(ctx context.Context, store adapters.Store, query Query) (listing, error) {
	var own []*plan
	for _, p := range s.configured {
		if p.store == store && query.selects(p.Name) {
			own = append(own, p)
		}
	}
	l, err := s.readListing(ctx, store, query, own)
	if err == nil {
		return l, nil
	}
	absent := errors.Is(err, adapters.ErrNotFound) // no worker has made the database yet
	l = listing{}
	for _, p := range own {
		state := State{Schedule: p.Schedule, Unknown: true}
		if absent {
			state = s.stateWithoutStore(p)
		}
		l.names, l.states = append(l.names, p.Name), append(l.states, state)
	}
	if absent {
		return l, nil
	}
	return l, err
}

func (s *Scheduler) readListing(ctx context.Context, store adapters.Store, query Query, own []*plan) (l listing, err error) {
	stored, err := listNames(ctx, store, query, query.Limit+1)
	if err != nil {
		return l, err
	}
	published, err := s.readPublished(ctx, store, query.selects)
	if err != nil {
		return l, err
	}
	slices.SortFunc(published, func(a, b *plan) int { return strings.Compare(a.Queue, b.Queue) })
	plans, names := slices.Concat(own, published), slices.Clone(stored)
	for _, p := range plans {
		names = append(names, p.Name)
	}
	names, last := firstNames(names, query.Limit)
	plans = slices.DeleteFunc(plans, func(p *plan) bool { return isBeyond(p.Name, last) })
	stored = slices.DeleteFunc(stored, func(name string) bool { return isBeyond(name, last) })

	l.names = names
	if len(plans) > 0 {
		entries, clock, err := readAllConfigured(ctx, plans)
		if err != nil {
			return l, err
		}
		for _, e := range entries {
			l.states = append(l.states, s.state(e, clock.now()))
		}
	}
	if len(stored) == 0 {
		return l, nil
	}
	entries, clock, err := readStored(ctx, store, stored...)
	for _, e := range entries {
		if e.version != 0 { // or it was removed just now
			l.states = append(l.states, s.state(e, clock.now()))
		}
	}
	return l, err
}
