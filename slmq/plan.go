package slmq

import (
	"fmt"
	"time"
)

// The options in this file need a store. A SQLite, Postgres or Redis queue is its own.

// Children adds tasks that are queued when this one succeeds. They go to its
// queue unless they name another, and may have children of their own.
func Children(tasks ...Task) Option {
	return option(func(s *settings) { s.children = append(s.children, tasks...) })
}

// OnFinished names a task to queue once, when this one and all its descendants
// have succeeded. It reads their results with [Run.Tree].
func OnFinished(task Task) Option {
	return option(func(s *settings) { s.setFollowUp("OnFinished", &s.onFinished, &task) })
}

// OnFailed names a task to queue once, when this one or a descendant is buried,
// cancelled or deleted.
func OnFailed(task Task) Option {
	return option(func(s *settings) { s.setFollowUp("OnFailed", &s.onFailed, &task) })
}

// OnEnded names a task to queue once, when nothing more of this one and its descendants can run:
// each has succeeded, has failed, or waits for one that has failed.
func OnEnded(task Task) Option {
	return option(func(s *settings) { s.setFollowUp("OnEnded", &s.onEnded, &task) })
}

func (s *settings) setFollowUp(option string, field **Task, task *Task) {
	if *field != nil {
		s.check(fmt.Errorf("%s is given twice; a task has one, so make %.200q a child of %.200q",
			option, task.job, (*field).job))
	}
	*field = task
}

// Unique refuses other tasks with this key on the same queue until this one has
// ended. Their push returns this one's id and [ErrDuplicate].
func Unique(key string) Option {
	return option(func(s *settings) {
		s.check(checkName("unique key", key))
		s.unique, s.uniqueFor = key, 0
	})
}

// UniqueFor is like [Unique], but holds the key for a period from the push,
// whatever becomes of the task.
func UniqueFor(key string, period time.Duration) Option {
	return option(func(s *settings) {
		Unique(key).apply(s)
		s.checkWait("unique period", period, time.Millisecond)
		s.uniqueFor = period
	})
}

func (s *settings) planned() bool { return s.unique != "" || s.debounce != "" || s.hasTree() }

func (s *settings) hasTree() bool {
	return s.graph || len(s.children) > 0 || s.onFinished != nil || s.onFailed != nil || s.onEnded != nil
}
