package schedules

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// State is where a schedule stands. Of a stored one that cannot be read, only the name and the error are known.
//
// The task of a stored schedule can be put again as it is, on the same queue.
type State struct {
	Schedule
	Stored bool // it was put, and does not come from the configuration
	Paused bool

	Last      time.Time // zero before the first tick
	TaskID    string    // of the last tick
	TaskQueue string    // of that task
	Next      time.Time // in the past if a tick is to be made up, and zero if none will come as things are
	Skipped   time.Time // the last tick that [OverlapSkip] dropped

	Error string // why it does not tick, if it does not
}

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

// Get returns the state of a schedule, or slmq.ErrNotFound.
func (s *Scheduler) Get(ctx context.Context, name string) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if p := s.configured[name]; p != nil {
		return s.configuredState(ctx, p)
	}
	e, clock, err := s.findStored(ctx, name)
	if err != nil {
		return State{}, named(name, err)
	}
	return s.state(e, clock.now()), nil
}

// List returns a page of the schedules, configured and stored, in the order of their names.
// Its cost does not depend on how many there are.
func (s *Scheduler) List(ctx context.Context, query Query) (page Page, err error) {
	if query.Limit < 0 || query.Limit > MaxPage {
		return Page{}, invalid("the limit is %d; it must be from 1 to %d", query.Limit, MaxPage)
	}
	limit := cmp.Or(query.Limit, MaxPage)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	// Each source gives one name more than fits, which tells whether there is another page.
	names := slices.DeleteFunc(slices.Collect(maps.Keys(s.configured)), func(name string) bool { return !query.selects(name) })
	stores := s.config.Stores()
	stored := make([][]string, len(stores))
	for i, store := range stores {
		stored[i], err = listNames(ctx, store, query, limit+1)
		if err != nil && !errors.Is(err, adapters.ErrNotFound) { // a database that nobody has made has no schedules
			return Page{}, err
		}
		names = append(names, stored[i]...)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > limit {
		names, page.Next = names[:limit], names[limit-1]
	}

	for _, name := range names {
		if p := s.configured[name]; p != nil {
			state, err := s.configuredState(ctx, p)
			if err != nil {
				return Page{}, err
			}
			page.States = append(page.States, state)
		}
	}
	for i, store := range stores {
		onPage := slices.DeleteFunc(stored[i], func(name string) bool { return page.Next != "" && name > page.Next })
		states, err := s.storedStates(ctx, store, onPage)
		if err != nil {
			return Page{}, err
		}
		page.States = append(page.States, states...)
	}
	slices.SortStableFunc(page.States, func(a, b State) int { return strings.Compare(a.Name, b.Name) })
	return page, nil
}

// States returns all the pages of [Scheduler.List] at once.
func (s *Scheduler) States(ctx context.Context) (states []State, err error) {
	for query := (Query{}); ; {
		page, err := s.List(ctx, query)
		if err != nil {
			return nil, err
		}
		states, query.After = append(states, page.States...), page.Next
		if page.Next == "" {
			return states, nil
		}
	}
}

func (s *Scheduler) configuredState(ctx context.Context, p *plan) (State, error) {
	e, clock, err := readConfigured(ctx, p)
	now := clock.now()
	if errors.Is(err, adapters.ErrNotFound) { // no worker has made the database yet
		now = time.Now()
	} else if err != nil {
		return State{}, named(p.Name, err)
	}
	if e.Spec != e.String() {
		e.After = now
	}
	return s.state(e, now), nil
}

func (s *Scheduler) storedStates(ctx context.Context, store adapters.Store, names []string) (states []State, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	entries, clock, err := readStored(ctx, store, names...)
	for _, e := range entries {
		if e.version != 0 { // or it was removed just now
			states = append(states, s.state(e, clock.now()))
		}
	}
	return states, err
}

func (s *Scheduler) state(e *entry, now time.Time) State {
	state := State{
		Schedule: e.Schedule, Stored: e.isStored(), Paused: e.Paused,
		Last: e.Last, TaskID: e.TaskID, TaskQueue: cmp.Or(e.TaskQueue, e.Queue), Skipped: e.Skipped, Error: e.Error,
	}
	switch err := cmp.Or(e.unreadable, s.obstacle(e)); {
	case err != nil:
		state.Error = err.Error()
	case !e.Paused:
		e.catchUp(now)
		state.Next = cmp.Or(e.Claim.Tick, e.upcoming(now))
	}
	return state
}
