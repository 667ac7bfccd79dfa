package slmq

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

// Option sets something on a task, or as a default on a job's definition or a
// queue. The task's own wins, then the definition's, then the queue's. A bad
// value is reported by the push, or when the worker is made.
type Option interface {
	apply(*settings)
}

type option func(*settings)

func (o option) apply(s *settings) { o(s) }

// settings is the sum of some options.
type settings struct {
	err error // the first bad value

	queue    string
	delay    time.Duration
	at       time.Time // the end of the delay, if it was given as a time
	priority int32
	profile  string
	key      string
	group    string
	dedup    string
	metadata map[string]string
	awaited  bool

	attempts    int
	retryFor    time.Duration // one of the two is zero
	timeout     time.Duration
	backoff     time.Duration
	backoffFunc func(attempt int) time.Duration

	unique     string
	uniqueFor  time.Duration
	debounce   string
	maxDelay   time.Duration
	children   []Task
	onFinished *Task
	onFailed   *Task
	onEnded    *Task
	name       string
	after      []string
	graph      bool // the task has no job

	aliases   []string
	limit     *Limit
	batchSize int
	batchWait *time.Duration
}

// resolve sums layers of options, the weakest first.
func resolve(layers ...[]Option) *settings {
	s := &settings{}
	for _, layer := range layers {
		s.add(layer)
	}
	return s
}

// add applies one layer. Its follow-ups replace those of weaker layers, while
// two of a kind within the layer are a mistake.
func (s *settings) add(options []Option) {
	onFinished, onFailed, onEnded := s.onFinished, s.onFailed, s.onEnded
	s.onFinished, s.onFailed, s.onEnded = nil, nil, nil
	for _, o := range options {
		if o == nil {
			s.check(errors.New("an option is nil"))
			continue
		}
		o.apply(s)
	}
	s.onFinished, s.onFailed = cmp.Or(s.onFinished, onFinished), cmp.Or(s.onFailed, onFailed)
	s.onEnded = cmp.Or(s.onEnded, onEnded)
}

func (s *settings) check(err error) {
	if s.err == nil {
		s.err = err
	}
}

// maxWait keeps sums of times and waits from overflowing.
const maxWait = 100 * 365 * 24 * time.Hour

func (s *settings) checkWait(what string, d, least time.Duration) {
	if d < least || d > maxWait {
		s.check(fmt.Errorf("the %s is %v; it must be from %v to 100 years", what, d, least))
	}
}

// Delay keeps the task from running for d, counted on the broker's clock.
func Delay(d time.Duration) Option {
	return option(func(s *settings) {
		s.checkWait("delay", d, 0)
		s.delay, s.at = d, time.Time{}
	})
}

// At keeps the task from running before t, as this machine's clock tells it at
// the push. A time that has passed is no delay. A child or a follow-up runs at t, or
// when it is queued if that is later.
func At(t time.Time) Option {
	return option(func(s *settings) {
		Delay(max(time.Until(t), 0)).apply(s)
		if s.delay > 0 {
			s.at = t
		}
	})
}

// Priority puts the task before those with a lower one. It is any 32-bit
// integer, and 0 by default.
func Priority(n int) Option {
	return option(func(s *settings) {
		if n < math.MinInt32 || n > math.MaxInt32 {
			s.check(fmt.Errorf("the priority %d does not fit in 32 bits", n))
		}
		s.priority = int32(n)
	})
}

// Profile labels the task, so that workers can choose what they take.
func Profile(name string) Option {
	return option(func(s *settings) {
		s.check(checkProfile(name))
		s.profile = name
	})
}

// Attempts sets how many times the task runs before it is buried. The default
// is 10.
func Attempts(n int) Option {
	return option(func(s *settings) {
		if n < 1 || n > math.MaxInt32 {
			s.check(fmt.Errorf("attempts is %d; it must be from 1 to %d", n, math.MaxInt32))
		}
		s.attempts, s.retryFor = n, 0
	})
}

// RetryFor retries the task until d after the start of its first attempt, however many attempts
// that takes. The last one is at that deadline. It takes the place of [Attempts]: the stronger or
// later of the two counts.
func RetryFor(d time.Duration) Option {
	return option(func(s *settings) {
		s.checkWait("time to retry for", d, time.Millisecond)
		s.attempts, s.retryFor = 0, d
	})
}

// Timeout cancels the job's context after d, which makes the attempt a failed
// one unless the job returns nil. By default there is none.
func Timeout(d time.Duration) Option {
	return option(func(s *settings) {
		s.checkWait("timeout", d, time.Millisecond)
		s.timeout = d
	})
}

// Backoff sets the wait after the first failure; each later one is three times
// as long, up to 6 hours. The default is 5 seconds.
func Backoff(first time.Duration) Option {
	return option(func(s *settings) {
		s.checkWait("backoff", first, time.Millisecond)
		s.backoff, s.backoffFunc = first, nil
	})
}

// BackoffFunc gives the wait after each failed attempt, counted from 1. A
// function cannot travel, so it belongs on a definition and not on a task.
func BackoffFunc(wait func(attempt int) time.Duration) Option {
	return option(func(s *settings) {
		if wait == nil {
			s.check(errors.New("the backoff function is nil"))
		}
		s.backoff, s.backoffFunc = 0, wait
	})
}

// Metadata attaches a pair of texts, which the job and strategies can read.
func Metadata(key, value string) Option {
	return option(func(s *settings) {
		if s.metadata == nil {
			s.metadata = map[string]string{}
		}
		s.metadata[key] = value
	})
}

// InQueue sends the task to that queue, whichever it is pushed through.
func InQueue(name string) Option {
	return option(func(s *settings) {
		s.check(checkName("queue name", name))
		s.queue = name
	})
}

// Key says whose task this is, such as a tenant's. A [Limit] with PerKey counts
// by it, and on a fair queue the keys take turns.
func Key(key string) Option {
	return option(func(s *settings) {
		s.check(checkName("key", key))
		s.key = key
	})
}

// Group makes the tasks of a queue that share this id run one at a time, in the order of their
// pushes. A task that waits for a retry holds the others up, and one that is buried does not.
// It needs a store, or an SQS FIFO queue.
func Group(id string) Option {
	return option(func(s *settings) {
		s.check(checkName("group", id))
		s.group = id
	})
}

// Dedup makes an SQS FIFO queue drop other tasks with this id for five minutes.
func Dedup(id string) Option {
	return option(func(s *settings) {
		s.check(checkName("deduplication id", id))
		s.dedup = id
	})
}

// KeepResult keeps the finished task for as long as the history's age allows,
// however many finish after it. Use it if [Queue.Wait] may come late. It needs
// a store.
func KeepResult() Option {
	return option(func(s *settings) { s.awaited = true })
}

// Aliases gives a definition more names, so that tasks queued before a rename
// still run.
func Aliases(names ...string) Option {
	return option(func(s *settings) {
		for _, name := range names {
			s.check(checkName("alias", name))
		}
		s.aliases = append(s.aliases, names...)
	})
}
