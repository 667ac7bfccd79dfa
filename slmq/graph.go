package slmq

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/slmq/go-slmq/adapters"
)

// Graph returns a task that has no job, and only groups its children. They are queued as soon as it would
// be, and it finishes when they have, or at once if there are none. It needs a store, and no worker.
//
// [Task.With] may give it a queue, metadata, a [Name], [After], more children, follow-ups, a unique key
// and [KeepResult]. Lists show its job as "(graph)".
func Graph(children ...Task) Task {
	return NewTask(adapters.GraphJob, nil, option(func(s *settings) { s.graph = true }), Children(children...))
}

// Name gives a child a name, by which its siblings can wait for it and read its result.
func Name(name string) Option {
	return option(func(s *settings) {
		s.check(checkName("name", name))
		s.name = name
	})
}

// After has a child wait until the siblings with these names have finished, their descendants included.
// The names of several After options add up. An unknown name or a cycle is refused at the push.
func After(names ...string) Option {
	return option(func(s *settings) { s.after = append(s.after, names...) })
}

// refuseSiblings is for a root or a follow-up.
func (s *settings) refuseSiblings() error {
	if s.name != "" || len(s.after) > 0 {
		return errors.New(`only a child has siblings, and so a "name" or "after"; make these tasks the children of one without a job`)
	}
	return nil
}

// checkGraph refuses the options that only bear on the run of a job.
func (s *settings) checkGraph() error {
	if !s.graph {
		return fmt.Errorf("the job name %q is reserved for tasks without a job", adapters.GraphJob)
	}
	rest := *s
	rest.graph, rest.queue, rest.metadata, rest.name, rest.after = false, "", nil, "", nil
	rest.children, rest.onFinished, rest.onFailed, rest.onEnded = nil, nil, nil, nil
	rest.unique, rest.uniqueFor, rest.awaited = "", 0, false
	if !reflect.ValueOf(rest).IsZero() {
		return adapters.Unsupported(`a task without a job takes only a queue, metadata, a name, "after", children, ` +
			"follow-ups and a unique key; give a delay, a priority and the like to its children")
	}
	return nil
}
