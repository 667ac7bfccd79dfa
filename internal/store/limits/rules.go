// Package limits bounds how many tasks run at once, and how many start in a period,
// across all the workers that share a store.
//
// A store keeps limits inside its claim. This package has the rules, and the
// arithmetic for a store whose claim is written in Go. Redis has the same in
// lua/limits.lua, and the suite of package adaptertest holds both to it.
package limits

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// New checks the rules of a queue and of its jobs, and returns nil if there are none.
// Aliases gives the name in jobs for each other name that a job has.
func New(queue string, own *adapters.Rule, jobs map[string]*adapters.Rule, aliases map[string]string) (*adapters.Limits, error) {
	if own == nil && len(jobs) == 0 {
		return nil, nil
	}
	if own != nil {
		if err := checkRule(own); err != nil {
			return nil, fmt.Errorf("limit: %w", err)
		}
		own.Name = "queue\n" + queue // names hold no control characters
	}
	l := &adapters.Limits{Queue: own, Jobs: maps.Clone(jobs)}
	for _, job := range slices.Sorted(maps.Keys(jobs)) {
		if err := checkRule(jobs[job]); err != nil {
			return nil, fmt.Errorf("limit: job %q: %w", job, err)
		}
		jobs[job].Name = "job\n" + job
	}
	for alias, job := range aliases {
		if rule := jobs[job]; rule != nil {
			l.Jobs[alias] = rule
		}
	}
	encoded, _ := json.Marshal(l) // numbers and strings always encode
	sum := sha256.Sum256(encoded)
	l.Digest = hex.EncodeToString(sum[:8])
	return l, nil
}

func checkRule(r *adapters.Rule) error {
	if r.Limit == (adapters.Limit{}) && len(r.Keys) == 0 {
		return errors.New("the limit bounds nothing: say how many tasks may run at once, or start in a period")
	}
	for _, key := range slices.Sorted(maps.Keys(r.Keys)) {
		if err := checkLimit(r.Keys[key]); err != nil {
			return fmt.Errorf("key %q: %w", key, err)
		}
	}
	return checkLimit(r.Limit)
}

func checkLimit(l adapters.Limit) error {
	switch {
	case l.Running < 0 || l.Starts < 0 || l.Period < 0:
		return errors.New("a limit cannot be negative; zero means any number")
	case (l.Starts == 0) != (l.Period == 0):
		return errors.New("a rate needs both a number of starts and a period, such as 100 in a minute")
	}
	return nil
}

// scope is a set of tasks that are counted together. Its zero value counts none.
type scope struct {
	name string
	adapters.Limit
	keyed bool // it counts the tasks of one key
}

func scopeOf(rule *adapters.Rule, key string) scope {
	if rule == nil {
		return scope{}
	}
	limit, own := rule.Keys[key]
	if !own {
		limit = rule.Limit
	}
	switch {
	case limit == (adapters.Limit{}):
		return scope{}
	case own || rule.PerKey:
		return scope{rule.Name + "\n" + key, limit, true}
	}
	return scope{rule.Name, limit, false}
}

// isWhole tells whether a rule counts all of its tasks together.
func isWhole(rule *adapters.Rule) bool { return rule != nil && !rule.PerKey && len(rule.Keys) == 0 }
