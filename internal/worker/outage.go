package worker

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

// outage paces the calls to a failing broker, and logs a line a minute about it.
type outage struct {
	log *zap.Logger

	mu       sync.Mutex
	failures int
	since    time.Time
	last     time.Time
	logged   time.Time
}

// note records how a call went.
func (o *outage) note(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil {
		if o.failures > 0 && !o.logged.Before(o.since) {
			o.log.Info("the broker is back", zap.Duration("after", time.Since(o.since).Round(time.Millisecond)))
		}
		o.failures = 0
		return
	}
	o.last = time.Now()
	if o.failures++; o.failures == 1 {
		o.since = o.last
	}
	if o.last.Sub(o.logged) >= time.Minute {
		o.logged = o.last
		o.log.Warn("the broker is failing; the worker keeps trying", zap.Error(err))
	}
}

func (o *outage) pause() (wait time.Duration, last time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failures == 0 {
		return 0, o.last
	}
	return backoff.Reconnect(o.failures), o.last
}

func (o *outage) backOff(ctx context.Context) {
	wait, _ := o.pause()
	backoff.Sleep(ctx, wait)
}

// retryDue tells whether the broker has had its pause, or one of the given length.
func (o *outage) retryDue(now time.Time, longest time.Duration) bool {
	wait, last := o.pause()
	return wait == 0 || now.Sub(last) >= min(wait, longest)
}
