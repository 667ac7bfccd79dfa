package events

import (
	"cmp"
	"context"
	"slices"
)

// Strategy is a set of listeners under a name.
type Strategy interface {
	// Name identifies the strategy. One on a queue replaces the worker's of the
	// same name, for that queue.
	Name() string

	// Attach adds the listeners and does nothing else. Each worker and pusher
	// calls it, so state that belongs to one run is made here.
	Attach(bus *Bus)
}

// NewStrategy makes a strategy of a name and an Attach function.
func NewStrategy(name string, attach func(bus *Bus)) Strategy {
	return strategy{name, attach}
}

type strategy struct {
	name   string
	attach func(*Bus)
}

func (s strategy) Name() string    { return s.name }
func (s strategy) Attach(bus *Bus) { s.attach(bus) }

// Bus has a topic for each event.
type Bus struct {
	// Queues names the queues whose events the bus carries.
	Queues []string

	Bootstrap    Topic[Bootstrap]
	ProcessQueue Topic[ProcessQueue]
	ProcessIdle  Topic[ProcessIdle]
	ProcessJob   Topic[ProcessJob]
	JobProcessed Topic[JobProcessed]
	Finish       Topic[Finish]
	ProcessState Topic[ProcessState]
	Push         Topic[Push]
	Pushed       Topic[Pushed]
}

// Include adds the listeners of another bus.
func (b *Bus) Include(other *Bus) {
	b.Bootstrap.add(other.Bootstrap.listeners...)
	b.ProcessQueue.add(other.ProcessQueue.listeners...)
	b.ProcessIdle.add(other.ProcessIdle.listeners...)
	b.ProcessJob.add(other.ProcessJob.listeners...)
	b.JobProcessed.add(other.JobProcessed.listeners...)
	b.Finish.add(other.Finish.listeners...)
	b.ProcessState.add(other.ProcessState.listeners...)
	b.Push.add(other.Push.listeners...)
	b.Pushed.add(other.Pushed.listeners...)
}

// Topic holds the listeners for one type of event. They are all added before
// the first event is emitted.
type Topic[E any] struct {
	listeners []listener[E]
}

type listener[E any] struct {
	priority int
	hear     func(context.Context, *E)
}

// On adds a listener with priority 0.
func (t *Topic[E]) On(hear func(ctx context.Context, event *E)) { t.OnPriority(0, hear) }

// OnPriority adds a listener. Higher priorities are called first, and equal ones
// in the order in which they were added.
func (t *Topic[E]) OnPriority(priority int, hear func(ctx context.Context, event *E)) {
	t.add(listener[E]{priority, hear})
}

func (t *Topic[E]) add(listeners ...listener[E]) {
	t.listeners = append(t.listeners, listeners...)
	slices.SortStableFunc(t.listeners, func(a, b listener[E]) int { return cmp.Compare(b.priority, a.priority) })
}

// Heard tells whether anyone listens, so that an event need not be built for no one.
func (t *Topic[E]) Heard() bool { return len(t.listeners) > 0 }

// Emit calls the listeners. If one panics, onPanic gets the value, on the
// panicking stack, and the rest are still called.
func (t *Topic[E]) Emit(ctx context.Context, event *E, onPanic func(value any)) {
	job, _ := any(event).(*ProcessJob)
	push, _ := any(event).(*Push)
	for _, l := range t.listeners {
		l.call(ctx, event, onPanic)
		if job != nil && job.HandBack || push != nil && push.err != nil {
			return
		}
	}
}

func (l listener[E]) call(ctx context.Context, event *E, onPanic func(any)) {
	defer func() {
		if value := recover(); value != nil {
			onPanic(value)
		}
	}()
	l.hear(ctx, event)
}
