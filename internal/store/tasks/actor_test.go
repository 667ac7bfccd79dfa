package tasks_test

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
)

// actor is a process of a simulation. Its calls to tables meet faults, and the model
// learns what each has done even if the actor does not.
type actor struct {
	*process
	sim       *simulation
	queueName string            // empty for the operator
	settles   []adapters.Settle // for its next exchange
	inspector *inspect.Inspector

	busy      bool
	overtaken bool // others may act between its calls
	dead      atomic.Bool
	fuse      atomic.Int64 // if positive, it crashes at that one of its next Redis scripts
}

// inExchange marks the context of an exchange, whose own scripts are spared so that its
// effect is known. The outbox is passed on under another context.
type inExchange struct{}

// actor returns the process in a role, which is a new one after a crash.
func (s *simulation) actor(role int) *actor {
	if a := s.actors[role]; a != nil && (a.busy || !a.dead.Load()) {
		if s.calm {
			a.fuse.Store(0)
		}
		return a
	}
	a := &actor{process: s.start(), sim: s, queueName: []string{"a", "b", "a", ""}[role], overtaken: true}
	a.store = actorStore{a.store, a}
	a.intercept(func(ctx context.Context, send func() error) error {
		if ctx.Value(inExchange{}) == nil && (a.dead.Load() || a.fuse.Add(-1) == 0) {
			a.dead.Store(true)
			return errDown
		}
		return send()
	})
	s.actors[role] = a
	return a
}

func (s *simulation) operator() *actor { return s.actor(len(s.actors) - 1) }

// call makes a call, unless it is lost on its way there or back.
func (a *actor) call(do func()) error {
	s := a.sim
	if a.overtaken && s.chance(10) {
		s.step()
	}
	if s.chance(1) {
		a.dead.Store(true)
	}
	if s.chance(3) {
		a.fuse.Store(1 + s.rand.Int64N(4))
	}
	if a.dead.Load() || s.chance(2) {
		return errDown
	}
	do()
	if s.chance(4) {
		return errDown
	}
	return nil
}

// inspect returns a queue as the command line has it.
func (a *actor) inspect(queue string) *inspect.Queue {
	if a.inspector == nil {
		options := queuemanager.Options{Adapters: []adapters.Adapter{a.store.(actorStore)}}
		a.inspector = inspect.New(rig.New(a.T, queuemanager.Config{URL: "actor:"}, options).Manager)
	}
	q, err := a.inspector.Queue(queue)
	a.must(err)
	return q
}

// actorStore is an actor's store, and the adapter and the broker that lead to it.
type actorStore struct {
	adapters.Store
	actor *actor
}

func (actorStore) Schemes() []string { return []string{"actor"} }

func (s actorStore) Connect(string, adapters.ConnectOptions) (adapters.Broker, error) { return s, nil }

func (s actorStore) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	return tasks.Open(s, spec), nil
}

func (actorStore) Close() error { return nil }

func (s actorStore) Table(queue string, history adapters.History) adapters.Table {
	return actorTable{s.Store.Table(queue, history), s.actor, queue}
}

type actorTable struct {
	adapters.Table
	actor *actor
	queue string
}

func (t actorTable) Read(ctx context.Context, ids []string, whole bool) (rows []adapters.Row, err error) {
	if lost := t.actor.call(func() { rows, err = t.Table.Read(ctx, ids, whole) }); lost != nil {
		return nil, lost
	}
	return rows, err
}

func (t actorTable) Reserve(ctx context.Context, ids []string, counts []int) (numbers []int, err error) {
	if lost := t.actor.call(func() { numbers, err = t.Table.Reserve(ctx, ids, counts) }); lost != nil {
		return nil, lost
	}
	return numbers, err
}

func (t actorTable) Insert(ctx context.Context, insertions []adapters.Insertion) (errs []error) {
	lost := t.actor.call(func() {
		if errs = t.Table.Insert(ctx, insertions); errs == nil {
			t.actor.sim.stored(insertions[0].Rows)
			t.actor.sim.advance(t.actor.sim.byID[insertions[0].Rows[0].ID])
		}
	})
	if lost != nil {
		return batch.Fail(len(insertions), lost)
	}
	return errs
}

func (t actorTable) Update(ctx context.Context, updates []adapters.Update) (errs []error) {
	s := t.actor.sim
	lost := t.actor.call(func() {
		for _, u := range updates {
			if u.Delete && s.byID[u.ID].finished() {
				s.flushOutboxes() // or the task may not know yet that it has finished
			}
		}
		if s.graphs { // whether an on-ended is called for depends on the order of an update and the signals around it
			s.flushOutboxes()
			defer s.flushOutboxes()
		}
		errs = t.Table.Update(ctx, updates)
		var applied []adapters.Update
		for i, u := range updates {
			if batch.At(errs, i) == nil {
				applied = append(applied, u)
			}
		}
		s.updatedTogether(applied)
	})
	if lost != nil {
		return batch.Fail(len(updates), lost)
	}
	return errs
}

func (t actorTable) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (reply adapters.Reply, err error) {
	s := t.actor.sim
	lost := t.actor.call(func() {
		reply, err = t.Table.Exchange(context.WithValue(ctx, inExchange{}, true), settles, claim)
		s.must(err)
		for i, settle := range settles {
			s.settled(settle, batch.At(reply.Errors, i))
		}
		for _, d := range reply.Deliveries {
			s.delivered(t.queue, d)
		}
	})
	if lost != nil {
		return adapters.Reply{}, lost
	}
	return reply, nil
}

// The methods below tell the model what a table has done, and check that it was allowed to.

func (s *simulation) stored(rows []adapters.Row) {
	for i := range rows {
		m, id := s.byJob[rows[i].Metadata[jobKey]], rows[i].ID
		if other := s.byID[id]; other != nil && other != m {
			s.Fatalf("%s and %s both have the id %s", m.job, other.job, id)
		}
		m.id, s.byID[id] = id, m
		s.note("%s is stored in %s as %s", m.job, m.queue, id)
	}
}

func (s *simulation) delivered(queue string, d *adapters.Delivery) {
	m := s.byJob[d.Metadata[jobKey]]
	s.note("%s is delivered", m.job)
	dying := s.clustered() && m.gone() // the signal that removes it is on its way
	if m.id != d.ID || m.queue != queue || s.paused[queue] || m.gone() && !dying ||
		!m.released() || m.ran || m.buried || m.delayed || m.running() {
		s.Fatalf("%s must not run: %+v", d.ID, *m)
	}
	m.holder, m.expired, m.progress = d, false, 0
}

func (s *simulation) settled(settle adapters.Settle, refusal error) {
	d := settle.Delivery
	m := s.byJob[d.Job]
	s.note("%s is settled with verb %d: %v", m.job, settle.Verb, refusal)
	switch {
	case refusal != nil && m.holder == d && !m.expired && !m.gone():
		s.Fatalf("the holder of %s is refused: %v", m.job, refusal)
	case refusal != nil || s.ended[d]:
		return
	case m.holder != d || m.gone() && !s.clustered():
		s.Fatalf("%s is settled by a worker that does not hold it", m.job)
	case settle.Verb == adapters.Renew:
		m.expired, m.progress = false, settle.Progress
		return
	}
	s.ended[d], m.holder = true, nil
	m.ran, m.buried, m.delayed = settle.Verb == adapters.Done, settle.Verb == adapters.Bury, settle.Delay > 0
	if settle.Growth != nil {
		s.stored(settle.Growth.Rows)
	}
	s.advance(m)
}

// updatedTogether follows the updates of one call. If they delete a task and then one that waits for it,
// the table may or may not call for the on-ended of the second in between.
func (s *simulation) updatedTogether(updates []adapters.Update) {
	waiting := slices.DeleteFunc(slices.Clone(s.tasks), func(m *modelTask) bool { return m.onEnded == nil || m.onEnded.called })
	for _, u := range updates {
		s.updated(u)
	}
	for _, m := range waiting {
		if m.onEnded.called && m.gone() {
			s.flushOutboxes()
			_, err := s.observer.queue(m.queue).Find(s.Context(), m.onEnded.id)
			m.onEnded.called = err == nil
		}
	}
}

func (s *simulation) updated(u adapters.Update) {
	m := s.byID[u.ID]
	s.note("%s is updated: deleted %v, to state %d, a delay %v", m.job, u.Delete, u.To, u.Delay != nil)
	switch {
	case u.Delete:
		m.endedInOrder = m.finished()
		m.deleted = true
	case u.To != 0 && m.ran:
		s.Fatalf("%s is cancelled or retried after its success", m.job)
	case u.To == adapters.StateRan && (!m.buried || !m.released()):
		s.Fatalf("%s is skipped out of turn", m.job)
	case u.To == adapters.StateRan:
		m.ran, m.skipped, m.buried, m.added = true, true, false, nil
	case u.To != 0:
		m.buried, m.holder, m.hidden = u.To == adapters.StateBuried, nil, false
	}
	if u.Delay != nil {
		m.delayed = *u.Delay > 0
	}
	if u.Profile != nil {
		m.profile = *u.Profile
	}
	s.advance(m)
}
