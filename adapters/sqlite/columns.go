package sqlite

import "strings"

// columns is some columns of task_states, with values for them. A statement that names
// only those that change binds less, and leaves the indexes of the others alone.
type columns struct {
	names  []string
	values []any
}

// changedColumns returns those in which a task differs from what it was. Those that never change are left out.
func changedColumns(old, t *task) *columns {
	c := &columns{make([]string, 0, 8), make([]any, 0, 8)}
	compare(c, "state", old.state, t.state)
	compare(c, "profile", old.profile, t.profile)
	compare(c, "lane", old.lane, t.lane)
	compare(c, "priority", old.priority, t.priority)
	compare(c, "due", old.due, t.due)
	compare(c, "at", old.at, t.at)
	compare(c, "size", old.size, t.size)
	compare(c, "lease", old.lease, t.lease)
	compare(c, "recovered", old.recovered, t.recovered)
	compare(c, "awaited", old.awaited, t.awaited)
	compare(c, "attempts", old.tally.Attempts, t.tally.Attempts)
	compare(c, "lost", old.tally.Lost, t.tally.Lost)
	compare(c, "unknown", old.tally.Unknown, t.tally.Unknown)
	compare(c, "retrying", old.tally.Retrying, t.tally.Retrying)
	compare(c, "progress", old.progress, t.progress)
	compare(c, "error", old.error, t.error)
	compare(c, "waits", old.waits, t.waits)
	compare(c, "delay", old.delay, t.delay)
	compare(c, "failing", old.Failed > 0, t.Failed > 0)
	compare(c, "no_job", old.noJob, t.noJob)
	compare(c, "held_in", nullable(old.heldIn), nullable(t.heldIn))
	compare(c, "ahead", old.ahead, t.ahead)
	compare(c, "debounce", nullable(old.debounce), nullable(t.debounce))
	compare(c, "irreplaceable", old.irreplaceable, t.irreplaceable)
	if old.relations != t.relations {
		c.add("relations", t.encodeRelations())
	}
	return c
}

func compare[T comparable](c *columns, name string, old, value T) {
	if old != value {
		c.add(name, value)
	}
}

func (c *columns) add(name string, value any) {
	c.names, c.values = append(c.names, name), append(c.values, value)
}

// assignments returns "a = ?, b = ?".
func (c *columns) assignments() string { return strings.Join(c.names, " = ?, ") + " = ?" }

// list returns "a, b".
func (c *columns) list() string { return strings.Join(c.names, ", ") }

// parameters returns "?, ?".
func (c *columns) parameters() string { return "?" + strings.Repeat(", ?", len(c.names)-1) }
