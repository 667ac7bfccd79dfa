// Package jobmanager holds job factories by name.
//
// A factory runs once, when the jobs are first needed, so a program that only
// pushes builds none of them, and a broken one fails when a worker starts.
package jobmanager

import (
	"fmt"
	"slices"
	"sync"

	"github.com/slmq/go-slmq/slmq"
)

// Manager is a set of jobs. The zero value is empty and ready, and it is safe
// for concurrent use.
type Manager struct {
	mu      sync.Mutex
	entries []entry
	owners  map[string]string // each name and alias, to the job that has it
}

type entry struct {
	slmq.Declaration
	build func() (slmq.Handler, error)
}

// New returns an empty manager.
func New() *Manager { return &Manager{} }

// Register adds a job under its definition's name and aliases. It refuses a name
// that is taken.
func Register[P any, J slmq.Job[P]](m *Manager, definition slmq.Definition[P], factory func() (J, error)) error {
	return register(m, definition, factory, func(job J) slmq.Handler { return slmq.Handle[P](definition, job) })
}

// RegisterBatch is [Register] for a job that takes its tasks in batches.
func RegisterBatch[P any, J slmq.BatchJob[P]](m *Manager, definition slmq.Definition[P], factory func() (J, error)) error {
	return register(m, definition, factory, func(job J) slmq.Handler { return slmq.HandleBatch[P](definition, job) })
}

func register[J any](m *Manager, definition slmq.Declaration, factory func() (J, error), handle func(J) slmq.Handler) error {
	return m.add(entry{definition, sync.OnceValues(func() (slmq.Handler, error) {
		job, err := factory()
		if err != nil {
			return slmq.Handler{}, fmt.Errorf("building job %q: %w", definition.Name(), err)
		}
		return handle(job), nil
	})})
}

// Add is [Register] for a job that is already built.
func (m *Manager) Add(handler slmq.Handler) error {
	return m.add(entry{handler, func() (slmq.Handler, error) { return handler, nil }})
}

func (m *Manager) add(e entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	names := append(e.Aliases(), e.Name())
	for _, name := range names {
		if owner, taken := m.owners[name]; taken {
			return fmt.Errorf("cannot register job %q: the name %q already belongs to job %q", e.Name(), name, owner)
		}
	}
	if m.owners == nil {
		m.owners = map[string]string{}
	}
	for _, name := range names {
		m.owners[name] = e.Name()
	}
	m.entries = append(m.entries, e)
	return nil
}

// Declarations returns the definitions, and runs no factory.
func (m *Manager) Declarations() []slmq.Declaration {
	var declarations []slmq.Declaration
	for _, e := range m.snapshot() {
		declarations = append(declarations, e.Declaration)
	}
	return declarations
}

// Build runs the factories that have not run yet, and returns every job.
func (m *Manager) Build() ([]slmq.Handler, error) {
	var handlers []slmq.Handler
	for _, e := range m.snapshot() {
		handler, err := e.build()
		if err != nil {
			return nil, err
		}
		handlers = append(handlers, handler)
	}
	return handlers, nil
}

func (m *Manager) snapshot() []entry {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.entries)
}
