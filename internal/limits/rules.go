package limits

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Limit bounds some tasks across all workers. Its zero value bounds nothing.
type Limit struct {
	Running int // how many may run at once
	Starts  int // how many may start in any Period
	Period  time.Duration
}

// Rule is the limit of a queue or a job.
type Rule struct {
	Limit
	PerKey bool             // count the tasks of each key apart
	Keys   map[string]Limit // keys that are counted apart, with values of their own
}

// Rules is all that limits the tasks of one queue.
type Rules struct {
	Queue *Rule

	// Jobs is by name. A job's tasks are counted together on all queues of a store.
	Jobs map[string]Rule

	// Aliases gives the name in Jobs for each other name that a job has.
	Aliases map[string]string
}

// validate says what is wrong with a rule, if anything.
func (r Rule) validate() error {
	if r.Limit == (Limit{}) && len(r.Keys) == 0 {
		return errors.New("the limit bounds nothing: say how many tasks may run at once, or start in a period")
	}
	for _, key := range slices.Sorted(maps.Keys(r.Keys)) {
		if err := r.Keys[key].validate(); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	return r.Limit.validate()
}

func (l Limit) validate() error {
	switch {
	case l.Running < 0 || l.Starts < 0 || l.Period < 0:
		return errors.New("a limit cannot be negative; zero means any number")
	case (l.Starts == 0) != (l.Period == 0):
		return errors.New("a rate needs both a number of starts and a period, such as 100 in a minute")
	}
	return nil
}

// Cover tells whether any rule applies to a job.
func (r Rules) Cover(job string) bool {
	_, own := r.Jobs[cmp.Or(r.Aliases[job], job)]
	return own || r.Queue != nil
}

func (r Rules) none() bool { return r.Queue == nil && len(r.Jobs) == 0 }

func (r Rules) validate() error {
	if r.Queue != nil {
		if err := r.Queue.validate(); err != nil {
			return err
		}
	}
	for _, job := range slices.Sorted(maps.Keys(r.Jobs)) {
		if err := r.Jobs[job].validate(); err != nil {
			return fmt.Errorf("job %q: %w", job, err)
		}
	}
	return nil
}

// scope is a set of tasks that are counted together. Its zero value counts none.
type scope struct {
	name string // of its record in the store
	Limit
	keyed bool // it counts the tasks of one key
}

func (r Rule) scope(name, key string) scope {
	limit, own := r.Keys[key]
	if !own {
		limit = r.Limit
	}
	if limit == (Limit{}) {
		return scope{}
	}
	if own || r.PerKey {
		name += "\n" + key // names hold no control characters
	}
	return scope{name, limit, own || r.PerKey}
}

// whole tells whether the rule counts all of its tasks together.
func (r Rule) whole() bool { return !r.PerKey && len(r.Keys) == 0 }

// gate is the scopes that can hold back some tasks of a queue while others pass.
// A limit on the whole queue is not among them: it only makes claims smaller.
type gate struct{ queue, job scope }

func (r Rules) gate(queue, job, key string) (g gate) {
	if r.Queue != nil && !r.Queue.whole() {
		g.queue = r.Queue.scope("queue\n"+queue, key)
	}
	job = cmp.Or(r.Aliases[job], job)
	g.job = r.Jobs[job].scope("job\n"+job, key)
	return g
}

func (r Rules) wholeQueue(queue string) scope {
	if r.Queue == nil || !r.Queue.whole() {
		return scope{}
	}
	return r.Queue.scope("queue\n"+queue, "")
}

// scopes returns those of the gate and of more that count anything.
func (g gate) scopes(more ...scope) []scope {
	return slices.DeleteFunc(append([]scope{g.queue, g.job}, more...), func(s scope) bool { return s.name == "" })
}

// namedKeys lists the keys that have values of their own, for a job or its queue.
func (r Rules) namedKeys(job string) []string {
	keys := slices.Collect(maps.Keys(r.Jobs[cmp.Or(r.Aliases[job], job)].Keys))
	if r.Queue != nil {
		keys = slices.AppendSeq(keys, maps.Keys(r.Queue.Keys))
	}
	return keys
}
