package redis

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

// notifier wakes the claims that wait, over one subscription for all queues. It
// subscribes when the first claim waits, so a producer never does.
type notifier struct {
	server    server
	channel   string
	life      context.Context
	stop      context.CancelFunc
	listening sync.WaitGroup

	mu      sync.Mutex
	waiters map[string]chan struct{} // by the prefix of a queue's keys
}

func newNotifier(server server, channel string) *notifier {
	life, stop := context.WithCancel(context.Background())
	return &notifier{server: server, channel: channel, life: life, stop: stop}
}

// next returns a channel that closes when the queue may have new work.
func (n *notifier) next(queue string) <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.life.Err() != nil {
		return nil
	}
	if n.waiters == nil {
		n.waiters = map[string]chan struct{}{}
		n.listening.Go(func() { listen(n.life, n.server, n.channel, n.notify) })
	}
	if n.waiters[queue] == nil {
		n.waiters[queue] = make(chan struct{})
	}
	return n.waiters[queue]
}

// notify wakes the claims of one queue or, if that is empty, of all.
func (n *notifier) notify(queue string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for name, waiter := range n.waiters {
		if name == queue || queue == "" {
			close(waiter)
			delete(n.waiters, name)
		}
	}
}

func (n *notifier) close() {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	n.listening.Wait()
}

// listen passes on the messages of a channel until the context ends. Each time
// that it subscribes it passes an empty one, since some may have been missed.
func listen(ctx context.Context, server server, channel string, heard func(message string)) {
	waits := backoff.Curve{First: 100 * time.Millisecond, Max: 10 * time.Second, Factor: 2}
	for failures := 1; ; failures++ {
		subscribe(ctx, server, channel, func(message string) {
			failures = 1
			heard(message)
		})
		if !backoff.Sleep(ctx, waits.Delay(failures)) {
			return
		}
	}
}

// subscribe listens until its connection fails, or leaves a ping unanswered.
func subscribe(ctx context.Context, server server, channel string, heard func(message string)) {
	const silence = 15 * time.Second
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	client, err := server.client(ctx)
	if err != nil {
		return
	}
	subscription := client.Subscribe(owning(ctx), channel)
	defer subscription.Close()
	context.AfterFunc(ctx, func() { _ = subscription.Close() })

	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(owning(ctx), silence)
		if err != nil && (pinged || !errors.Is(err, os.ErrDeadlineExceeded) || subscription.Ping(owning(ctx)) != nil) {
			return
		}
		pinged = err != nil
		switch received := received.(type) {
		case *goredis.Subscription:
			heard("")
		case *goredis.Message:
			heard(received.Payload)
		}
	}
}
