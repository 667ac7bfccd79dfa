package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	sweepDelay   = 10 * time.Second
	sweepChunk   = 10_000
	sweepTimeout = time.Minute
)

// sweeper deletes what has expired, a while after each write that may have left some. It has
// a goroutine of its own, so that it stands in the path of no push and no renewal.
type sweeper struct {
	broker *broker
	armed  atomic.Bool
}

func (w *sweeper) arm() {
	if !w.armed.Load() && !w.armed.Swap(true) {
		w.broker.start(w.sweep)
	}
}

func (w *sweeper) sweep() {
	defer w.armed.Store(false)
	if !backoff.Sleep(w.broker.life, sweepDelay) {
		return
	}
	ctx, cancel := context.WithTimeout(w.broker.life, sweepTimeout)
	defer cancel()
	for more := true; more; {
		if w.broker.transact(ctx, func(s *session) { s.scan("api_sweep", args{int32(sweepChunk)}, &more) }) != nil {
			return // the next write brings another try
		}
	}
}
