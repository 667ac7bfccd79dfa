package schedules

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	// pollInterval is how soon a worker learns of a change that another process has made. A poll is one
	// read for all the queues of a store. Changes in the same process cause one sooner, but not more often than minPollGap.
	pollInterval = 5 * time.Second
	minPollGap   = 100 * time.Millisecond

	// longestSleep lets a configured schedule notice that a clock has been set.
	longestSleep = time.Minute
)

// Strategy returns what makes a worker of these queues push ticks: those of every configured
// schedule, and of the queues' stored ones. A queuemanager.Manager adds it to its workers.
func (s *Scheduler) Strategy(queues []string) events.Strategy {
	return events.NewStrategy("schedules", func(bus *events.Bus) {
		var running sync.WaitGroup
		bus.Bootstrap.On(func(ctx context.Context, _ *events.Bootstrap) {
			toPublish := map[adapters.Store][]*plan{}
			for _, p := range s.configured {
				toPublish[p.store] = append(toPublish[p.store], p)
				running.Go(func() { s.runConfigured(ctx, p) })
			}
			for _, plans := range toPublish {
				running.Go(func() { s.runPublisher(ctx, plans) })
			}
			byStore := map[adapters.Store][]string{}
			for _, queue := range slices.Compact(slices.Sorted(slices.Values(queues))) {
				if store := s.storeOf(queue); store != nil {
					byStore[store] = append(byStore[store], queue)
				}
			}
			for store, queues := range byStore {
				running.Go(func() { s.runStored(ctx, store, queues) })
			}
		})
		bus.Finish.On(func(context.Context, *events.Finish) { running.Wait() })
	})
}

// storeOf returns nil for a queue that has no store, or does not open.
func (s *Scheduler) storeOf(queue string) adapters.Store {
	backend, err := s.config.Queues.Resolve(queue)
	if err != nil {
		return nil
	}
	return backend.Store
}

// loop steps a ticker again and again, and backs off while it fails.
type loop struct {
	ticker   ticker
	log      *zap.Logger
	failures int
	next     time.Time // of the next step, on the store's clock; zero while it backs off
}

// step returns how long to wait before the next.
func (l *loop) step(ctx context.Context) time.Duration {
	now, next, err := l.ticker.step(ctx)
	if err == nil {
		l.failures, l.next = 0, next
		return next.Sub(now)
	}
	l.failures, l.next = l.failures+1, time.Time{}
	if l.failures%20 == 1 && ctx.Err() == nil {
		l.log.Warn("cannot tick schedules; trying again", zap.Error(err))
	}
	return backoff.Reconnect(l.failures)
}

func (s *Scheduler) runConfigured(ctx context.Context, p *plan) {
	l := loop{ticker: configuredTicker{s, p}, log: s.config.Logger.With(zap.String("schedule", p.Name))}
	for ctx.Err() == nil {
		backoff.Sleep(ctx, min(l.step(ctx), longestSleep))
	}
}

// poll is what a store said of one queue.
type poll struct {
	marker int64 // its version; zero if the queue has never had a stored schedule
	now    time.Time
}

// runStored polls the markers of a store's queues. Each queue has a goroutine of its own,
// so that a broker that hangs holds up no other.
func (s *Scheduler) runStored(ctx context.Context, store adapters.Store, queues []string) {
	var running sync.WaitGroup
	defer running.Wait()
	keys, polls := make([]adapters.Key, len(queues)), make([]chan poll, len(queues))
	for i, queue := range queues {
		keys[i], polls[i] = markerKey(queue), make(chan poll, 1)
		running.Go(func() { s.runQueue(ctx, &queueTicker{scheduler: s, store: store, queue: queue}, polls[i]) })
	}
	for ctx.Err() == nil {
		changed := s.changes.next()
		reading, cancel := context.WithTimeout(ctx, callTimeout)
		markers, now, _ := store.Get(reading, keys) // the worker itself reports a store that is down
		cancel()
		for i, marker := range markers {
			select {
			case <-polls[i]: // it is out of date
			default:
			}
			polls[i] <- poll{marker: marker.Version, now: now}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		case <-changed:
			backoff.Sleep(ctx, minPollGap)
		}
	}
}

// runQueue steps when a schedule is due or has changed, and otherwise asks the store nothing.
func (s *Scheduler) runQueue(ctx context.Context, t *queueTicker, polls <-chan poll) {
	l := loop{ticker: t, log: s.config.Logger.With(zap.String("queue", t.queue))}
	var marker int64
	var due <-chan time.Time
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return
		case <-due:
		case p := <-polls:
			overdue := !l.next.IsZero() && p.now.After(l.next) // a clock has been set
			if p.marker == marker && !overdue {
				continue
			}
			marker = p.marker
		}
		due = time.After(l.step(ctx))
	}
}

// TickDue pushes every tick that is due, as workers of all queues would, and returns the time on the
// store's clock at which to call it again. That is zero if no tick is to come. It is for slmqtest.
func (s *Scheduler) TickDue(ctx context.Context) (next time.Time, err error) {
	var tickers []ticker
	for _, name := range slices.Sorted(maps.Keys(s.configured)) {
		tickers = append(tickers, configuredTicker{s, s.configured[name]})
	}
	for _, store := range s.config.Stores() {
		markers, err := store.Due(ctx, markerIndex, forever, math.MaxInt32)
		if err != nil && !errors.Is(err, adapters.ErrNotFound) {
			return next, err
		}
		for _, marker := range markers {
			if queue := strings.TrimPrefix(marker.Name, queuePrefix); s.storeOf(queue) == store {
				tickers = append(tickers, &queueTicker{scheduler: s, store: store, queue: queue})
			}
		}
	}
	for _, t := range tickers {
		var now, due time.Time
		for !due.After(now) {
			if now, due, err = t.step(ctx); err != nil {
				return time.Time{}, err
			}
		}
		if due.Sub(now) < forever && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next, nil
}

// notifier tells any number of goroutines that something has happened.
type notifier struct {
	mu      sync.Mutex
	waiting chan struct{}
}

// next returns a channel that the next notification closes.
func (n *notifier) next() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting == nil {
		n.waiting = make(chan struct{})
	}
	return n.waiting
}

func (n *notifier) notify() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting != nil {
		close(n.waiting)
		n.waiting = nil
	}
}
