package schedules

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/slmq"
)

// Scope picks one of several schedules that have the same name.
type Scope struct {
	Queue  string
	Stored bool // or else it is configured
}

// Only returns a scheduler in which Get, Pause, Resume, Run and Remove find only schedules of one kind, on one queue.
// Without it, a name stands for the schedule in this process's configuration, or else the stored
// one, or else the one in a worker's configuration.
func (s *Scheduler) Only(scope Scope) *Scheduler {
	other := *s
	other.scope = &scope
	return &other
}

func (s *Scheduler) inScope(queue string, stored bool) bool {
	return s.scope == nil || *s.scope == Scope{Queue: queue, Stored: stored}
}

// own returns the schedule of a name in this process's configuration, or nil.
func (s *Scheduler) own(name string) *plan {
	if p := s.configured[name]; p != nil && s.inScope(p.Queue, false) {
		return p
	}
	return nil
}

// storesToSearch begins with that of the scope's queue, so that another that is down is not in the way.
func (s *Scheduler) storesToSearch() []adapters.Store {
	stores := s.config.Stores()
	if s.scope == nil || s.scope.Queue == "" {
		return stores
	}
	if i := slices.Index(stores, s.storeOf(s.scope.Queue)); i > 0 {
		stores = slices.Concat(stores[i:], stores[:i])
	}
	return stores
}

// find returns the schedule that a name stands for.
func (s *Scheduler) find(ctx context.Context, name string) (*entry, clock, error) {
	if p := s.own(name); p != nil {
		return readConfigured(ctx, p)
	}
	e, clock, err := s.findStored(ctx, name)
	if errors.Is(err, slmq.ErrNotFound) {
		return s.findPublished(ctx, name)
	}
	return e, clock, err
}

func (s *Scheduler) findStored(ctx context.Context, name string) (*entry, clock, error) {
	if err := checkName(name); err != nil {
		return nil, clock{}, err
	}
	if s.scope != nil && !s.scope.Stored {
		return nil, clock{}, slmq.ErrNotFound
	}
	var failure error
	for _, store := range s.storesToSearch() {
		entries, clock, err := readStored(ctx, store, name)
		if err == nil && entries[0].version != 0 && s.inScope(entries[0].Queue, true) {
			return entries[0], clock, nil
		}
		if !errors.Is(err, adapters.ErrNotFound) { // a database that nobody has made has no schedules
			failure = cmp.Or(failure, err)
		}
	}
	return nil, clock{}, cmp.Or(failure, slmq.ErrNotFound)
}

func (s *Scheduler) findPublished(ctx context.Context, name string) (*entry, clock, error) {
	var found []*plan
	var failure error
	for _, store := range s.storesToSearch() {
		plans, err := s.readPublished(ctx, store, func(other string) bool { return other == name })
		plans = slices.DeleteFunc(plans, func(p *plan) bool { return !s.inScope(p.Queue, false) })
		if len(plans) > 0 && s.scope != nil {
			return readConfigured(ctx, plans[0])
		}
		found, failure = append(found, plans...), cmp.Or(failure, err)
	}
	switch {
	case failure != nil || len(found) == 0:
		return nil, clock{}, cmp.Or(failure, slmq.ErrNotFound)
	case len(found) > 1:
		return nil, clock{}, invalid("workers have a schedule of that name on queue %q, and one on %q; give the queue",
			found[0].Queue, found[1].Queue)
	}
	return readConfigured(ctx, found[0])
}
