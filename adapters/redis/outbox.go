package redis

import (
	"context"
	"slices"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// watchEvery is how often one of the workers looks for outboxes that a dead process has left.
	watchEvery = 3 * time.Second

	// flushTimeout bounds a flush that no caller waits for, and idleWait how long an idle worker does.
	flushTimeout = time.Minute
	idleWait     = 250 * time.Millisecond

	// askWait is how long a person's action waits to hear which outboxes have entries.
	askWait = time.Second

	// closeWait is how long the flushes under way may hold up the end of a process.
	closeWait = 3 * time.Second
)

// outboxes passes on what scripts have left in the outboxes of queues; see lua/signals.lua.
// Any number of processes may do that at once, since a queue takes each entry only once.
type outboxes struct {
	broker  *broker
	life    context.Context
	stop    context.CancelFunc
	watch   sync.Once
	running sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	flushes map[string]*flush // those that run aside, by queue
}

type flush struct {
	again bool // the outbox has got more since it began
	done  chan struct{}
}

func newOutboxes(b *broker) *outboxes {
	life, stop := context.WithCancel(context.Background())
	return &outboxes{broker: b, life: life, stop: stop, flushes: map[string]*flush{}}
}

// flush passes on what the outboxes hold now, and what follows from that. The caller's
// own change is safe already, so a failure only leaves the rest to a worker.
func (o *outboxes) flush(ctx context.Context, queues []string) (ok bool) {
	// Signals may go back and forth as often as a tree has levels, but no caller should serve a busy fleet for ever.
	for rounds := 0; len(queues) > 0 && rounds < 2000; rounds++ {
		var next []string
		for _, queue := range queues {
			more, err := o.pass(ctx, queue)
			if err != nil {
				return false
			}
			next = append(next, more...)
		}
		slices.Sort(next)
		queues = slices.Compact(next)
	}
	return true
}

// pass empties one outbox of the entries that it has now, and returns the queues whose
// outboxes have got more by that.
func (o *outboxes) pass(ctx context.Context, queue string) (busy []string, err error) {
	b := o.broker
	for passed, last := int64(0), int64(-1); ; {
		reply, err := b.run(ctx, &b.outboxRead, append(b.queueScope(queue).args(1), passed))
		if err != nil {
			return nil, err
		}
		entries := array(array(reply)[1])
		if last < 0 {
			last = number(array(reply)[0])
		}
		if len(entries) == 0 {
			return slices.DeleteFunc(busy, func(name string) bool { return name == queue }), nil
		}
		if passed >= last {
			return busy, nil
		}
		for len(entries) > 0 {
			target := text(array(entries[0])[1])
			args := append(b.writeArgs(b.queueScope(unescape(target)), 1+2*len(entries)), escape(queue))
			for ; len(entries) > 0 && text(array(entries[0])[1]) == target; entries = entries[1:] {
				entry := array(entries[0])
				passed, args = number(entry[0]), append(args, entry[0], entry[2])
			}
			reply, err := b.run(ctx, &b.outboxDeliver, args)
			if err != nil {
				return nil, err
			}
			busy = append(busy, b.noteWrite(ctx, "", reply)...)
		}
	}
}

// flushAside flushes on goroutines of their own, so that no lease waits for another node.
// If it is to wait, it does so briefly, and tells whether they have ended.
func (o *outboxes) flushAside(ctx context.Context, queues []string, wait bool) (flushed bool) {
	var timeout <-chan time.Time
	for _, queue := range queues {
		done := o.start(queue)
		if !wait || done == nil {
			continue
		}
		if timeout == nil {
			timeout = time.After(idleWait)
		}
		select {
		case <-done:
			flushed = true
		case <-timeout:
			wait, flushed = false, false
		case <-ctx.Done():
			wait, flushed = false, false
		}
	}
	return flushed
}

func (o *outboxes) start(queue string) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if f := o.flushes[queue]; f != nil {
		f.again = true
		return f.done
	}
	if o.closed {
		return nil
	}
	f := &flush{again: true, done: make(chan struct{})}
	o.flushes[queue] = f
	o.running.Go(func() {
		defer close(f.done)
		for o.next(queue, f) {
			ctx, cancel := context.WithTimeout(o.life, flushTimeout)
			if !o.flush(ctx, []string{queue}) {
				backoff.Sleep(ctx, time.Second) // the target is down, and every exchange asks again
			}
			cancel()
		}
	})
	return f.done
}

func (o *outboxes) next(queue string, f *flush) (again bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if again, f.again = f.again, false; !again {
		delete(o.flushes, queue)
	}
	return again
}

// startWatching has this process take its turn at looking through the outboxes of all
// queues, since a queue may have no worker of its own.
func (o *outboxes) startWatching() {
	o.watch.Do(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.closed {
			return
		}
		o.running.Go(func() {
			for backoff.Sleep(o.broker.notifier.life, watchEvery) {
				ctx, cancel := context.WithTimeout(o.broker.notifier.life, watchEvery)
				o.flushAside(ctx, o.neglected(ctx), false)
				cancel()
			}
		})
	})
}

// neglected returns the queues whose outboxes have entries, if it is this process's turn to look.
func (o *outboxes) neglected(ctx context.Context) []string {
	b := o.broker
	reply, err := b.run(ctx, &b.watch, append(b.catalogScope().args(1), (watchEvery-time.Second).Milliseconds()))
	if err != nil {
		return nil
	}
	return o.notEmpty(ctx, texts(reply))
}

// flushAll flushes the outboxes of all queues, as far as their nodes answer in time.
func (o *outboxes) flushAll(ctx context.Context) {
	asking, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	if names, err := o.broker.Queues(asking); err == nil {
		o.flush(ctx, o.notEmpty(asking, names))
	}
}

// notEmpty returns those of some queues whose outboxes have entries.
func (o *outboxes) notEmpty(ctx context.Context, names []string) (queues []string) {
	// A node that is down only leaves its own queues unanswered.
	answers, _ := o.broker.askQueues(ctx, names, func(pipe goredis.Pipeliner, in scope) { pipe.Do(ctx, "exists", in.prefix+"outbox") })
	for i, answer := range answers {
		if number(answer) == 1 {
			queues = append(queues, names[i])
		}
	}
	return queues
}

// close comes after that of the notifier, which ends the watching.
func (o *outboxes) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	defer time.AfterFunc(closeWait, o.stop).Stop()
	o.running.Wait()
	o.stop()
}
