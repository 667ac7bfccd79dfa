package memory

import (
	"container/list"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// queue holds tasks in the order in which they came. Its users hold the lock.
type queue struct {
	mu      sync.Mutex
	tasks   list.List // of *task
	added   int
	buried  int64
	changed chan struct{} // closes when a task may have become free
}

type task struct {
	number int
	body   []byte
	place  *list.Element

	// free is when the delay or the lease ends.
	free   time.Time
	holder *adapters.Delivery

	// The body never changes, so these replace its own once it has been delivered.
	delivered bool
	tally     adapters.Tally
	lastError string
}

func (q *queue) add(body []byte, delay time.Duration) {
	q.added++
	t := &task{number: q.added, body: body, free: time.Now().Add(delay)}
	t.place = q.tasks.PushBack(t)
	q.wake()
}

func (q *queue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
}

func (q *queue) all(yield func(*task) bool) {
	for e := q.tasks.Front(); e != nil && yield(e.Value.(*task)); e = e.Next() {
	}
}

func (q *queue) settle(s adapters.Settle, lease time.Duration) error {
	t := s.Delivery.Receipt.(*task)
	switch {
	case s.Verb == adapters.Forget:
		return nil
	case t.holder != s.Delivery:
		return adapters.ErrLeaseLost
	case s.Verb == adapters.Renew:
		t.free = time.Now().Add(lease)
		return nil
	}

	t.holder, t.free = nil, time.Now()
	switch s.Verb {
	case adapters.Done:
		q.tasks.Remove(t.place)
	case adapters.Bury:
		q.tasks.Remove(t.place) // nothing here could show it again
		q.buried++
	case adapters.Release:
		t.tally, t.free = s.Tally, t.free.Add(s.Delay)
		if s.Error != "" {
			t.lastError = s.Error
		}
		q.wake()
	case adapters.Leave:
		q.wake()
	}
	return nil
}
