package redis

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/internal/backoff"
)

// alarms wakes the claims that wait, over one subscription for all queues. It
// subscribes when the first claim waits, so a producer never does.
type alarms struct {
	server    server
	channel   string
	life      context.Context
	stop      context.CancelFunc
	listening sync.WaitGroup

	mu    sync.Mutex
	bells map[string]chan struct{} // by the prefix of a queue's keys
}

func newAlarms(server server, channel string) *alarms {
	life, stop := context.WithCancel(context.Background())
	return &alarms{server: server, channel: channel, life: life, stop: stop}
}

// next returns a channel that closes when the queue may have new work.
func (a *alarms) next(queue string) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.life.Err() != nil {
		return nil
	}
	if a.bells == nil {
		a.bells = map[string]chan struct{}{}
		a.listening.Go(func() { listen(a.life, a.server, a.channel, a.ring) })
	}
	if a.bells[queue] == nil {
		a.bells[queue] = make(chan struct{})
	}
	return a.bells[queue]
}

// ring wakes the claims of one queue or, if that is empty, of all.
func (a *alarms) ring(queue string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name, bell := range a.bells {
		if name == queue || queue == "" {
			close(bell)
			delete(a.bells, name)
		}
	}
}

func (a *alarms) close() {
	a.mu.Lock()
	a.stop()
	a.mu.Unlock()
	a.listening.Wait()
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
