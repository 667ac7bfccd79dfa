package adapters

import (
	"context"
	"slices"
)

// Inspect returns the driver's inspector, or one that refuses everything.
func Inspect(d Driver) Inspector {
	if inspector, ok := d.(Inspector); ok {
		return inspector
	}
	return Uninspectable{}
}

// Uninspectable is an [Inspector] that refuses every call by name.
type Uninspectable struct{}

// Stats implements [Inspector].
func (Uninspectable) Stats(context.Context) (Stats, error) {
	return Stats{}, Unsupported("this broker cannot count tasks")
}

// Find implements [Inspector].
func (Uninspectable) Find(context.Context, string) (Task, error) {
	return Task{}, Unsupported(`this broker cannot find a task by its id; set "store" on the queue`)
}

// List implements [Inspector].
func (Uninspectable) List(context.Context, Query) (Page, error) {
	return Page{}, Unsupported("this broker cannot list tasks; SQLite, Postgres and Redis can")
}

// Change implements [Inspector].
func (Uninspectable) Change(_ context.Context, change Change, ids []string) []error {
	return slices.Repeat([]error{Unsupported("this broker cannot %s a task; SQLite, Postgres and Redis can", change.Action)}, len(ids))
}

// Purge implements [Inspector].
func (Uninspectable) Purge(context.Context) error {
	return Unsupported("this broker cannot purge a queue in one step")
}

// Pause implements [Inspector].
func (Uninspectable) Pause(context.Context, bool) error {
	return Unsupported(`this broker cannot pause a queue; set "store" on the queue`)
}
