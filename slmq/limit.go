package slmq

import "time"

// Limit bounds a job or a queue across all workers. It is an [Option] for a
// definition or a queue, and needs a store. A task that is held back uses no
// attempt and no slot.
type Limit struct {
	// Running is how many tasks may run at once; zero is any number.
	Running int

	// Starts is how many tasks may start in any Period; zero is any number.
	Starts int
	Period time.Duration

	// PerKey counts the tasks of each [Key] apart.
	PerKey bool

	// Keys gives particular keys their own Running, Starts and Period.
	Keys map[string]Limit
}

func (l Limit) apply(s *settings) { s.limit = &l }
