package adapters

import "time"

// Limits is all that limits the tasks of one queue, across the workers that share a
// store. It does not change once it is in use.
type Limits struct {
	Queue *Rule

	// Jobs has a job's rule under each of the job's names.
	Jobs map[string]*Rule

	// Digest is the same for equal limits. Tasks that were held back under other
	// limits are looked at afresh.
	Digest string
}

// Rule is the limit of a queue or a job.
type Rule struct {
	// Name tells what is counted. Rules of one name count together on all queues.
	Name string

	Limit
	PerKey bool             // count the tasks of each key apart
	Keys   map[string]Limit // keys that are counted apart, with values of their own
}

// Limit bounds some tasks. Its zero value bounds nothing.
type Limit struct {
	Running int // how many may run at once
	Starts  int // how many may start in any Period
	Period  time.Duration
}

// Cover tells whether any rule applies to a job. Nil limits cover none.
func (l *Limits) Cover(job string) bool {
	return l != nil && (l.Queue != nil || l.Jobs[job] != nil)
}
