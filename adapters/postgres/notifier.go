package postgres

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

// The poll starts at firstPoll after a queue has had work, and slows down to pollInterval, or further
// while notifications arrive.
const (
	firstPoll          = 10 * time.Millisecond
	pollInterval       = time.Second
	pollWhileListening = 2 * time.Second
	pollTimeout        = 5 * time.Second
)

// notifier wakes the claims that wait. It listens for notifications, and asks in one query for all
// queues whether any has changed: not every push notifies, and a pooler passes on none.
type notifier struct {
	broker    *broker
	started   sync.Once
	hurry     chan struct{}
	listening atomic.Bool

	mu            sync.Mutex
	queues        map[string]*watched
	stopReceiving context.CancelFunc
}

type watched struct {
	woken       chan struct{}
	waiters     int
	fingerprint string // from the last poll
}

func newNotifier(b *broker) *notifier {
	return &notifier{broker: b, hurry: make(chan struct{}, 1), queues: map[string]*watched{}}
}

// watch has a queue polled until stop is called: soon, if it has just had work.
func (n *notifier) watch(queue string, soon bool) (stop func()) {
	n.started.Do(func() {
		n.broker.start(n.poll)
		n.broker.start(n.receive)
	})
	if soon {
		select {
		case n.hurry <- struct{}{}:
		default:
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	w := n.queues[queue]
	if w == nil {
		w = &watched{woken: make(chan struct{})}
		n.queues[queue] = w
	}
	w.waiters++
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		w.waiters--
	}
}

// listen returns a channel that closes when a watched queue may have changed.
func (n *notifier) listen(queue string) <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.queues[queue].woken
}

func (n *notifier) wake(queue string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.queues[queue]; w != nil {
		w.wake()
	}
}

func (w *watched) wake() {
	close(w.woken)
	w.woken = make(chan struct{})
}

func (n *notifier) poll() {
	interval, shortest := firstPoll, firstPoll
	due := time.Now().Add(interval)
	for {
		select {
		case <-n.broker.life.Done():
			return
		case <-n.hurry:
			if interval = shortest; time.Until(due) > interval {
				due = time.Now().Add(interval)
			}
		case <-time.After(time.Until(due)):
			start := time.Now()
			n.compareFingerprints()
			shortest = min(max(firstPoll, searchShare*time.Since(start)), pollInterval)
			longest := pollInterval
			if n.listening.Load() {
				longest = pollWhileListening
			}
			interval = min(4*interval, longest)
			due = start.Add(max(interval, shortest))
		}
	}
}

// compareFingerprints wakes the queues that have changed since the last poll. If it cannot tell,
// it wakes all, and their claims report the error.
func (n *notifier) compareFingerprints() {
	var names []string
	n.mu.Lock()
	for name, w := range n.queues {
		if w.waiters > 0 {
			names = append(names, name)
		}
	}
	n.mu.Unlock()
	if len(names) == 0 {
		return
	}

	ctx, cancel := context.WithTimeout(n.broker.life, pollTimeout)
	defer cancel()
	var fingerprints []string
	err := n.broker.transact(ctx, func(s *session) {
		collect(s, "api_watch", args{names}, &fingerprints)
	})
	if err != nil {
		fingerprints = make([]string, len(names))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, name := range names {
		if w := n.queues[name]; err != nil || w.fingerprint != fingerprints[i] {
			w.fingerprint = fingerprints[i]
			w.wake()
		}
	}
}

var errPooler = errors.New("the connection goes through a pooler")

// receive listens on a connection of its own, and makes a new one whenever that is lost.
func (n *notifier) receive() {
	for !errors.Is(n.receiveOnce(n.broker.life), errPooler) && backoff.Sleep(n.broker.life, pollInterval) {
	}
}

// hangUp ends the connection that listens, which is then replaced.
func (n *notifier) hangUp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopReceiving != nil {
		n.stopReceiving()
	}
}

func (n *notifier) receiveOnce(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	n.mu.Lock()
	n.stopReceiving = cancel
	n.mu.Unlock()

	pooled, err := n.broker.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	direct, err := isDirect(ctx, pooled.Conn())
	if err == nil && !direct {
		err = errPooler
	}
	if err != nil {
		pooled.Release()
		return err
	}

	conn := pooled.Hijack()
	defer conn.Close(context.Background())
	if _, err := conn.Exec(ctx, `LISTEN "`+n.broker.schema+`"`); err != nil {
		return err
	}
	n.listening.Store(true)
	defer n.listening.Store(false)
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if notification != nil { // or else the application's pool has a handler of its own
			n.wake(notification.Payload)
		}
	}
}
