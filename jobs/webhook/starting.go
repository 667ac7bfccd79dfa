package webhook

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/backoff"
)

const (
	defaultStartTimeout = time.Minute

	// A refused task keeps its slot for a time between these, which grows with the wait for the server.
	// If it went back at once, the worker would race through the queue.
	minHold, maxHold = 100 * time.Millisecond, 5 * time.Second

	// refusedOnWindows is WSAECONNREFUSED, which syscall.ECONNREFUSED does not match there.
	refusedOnWindows = syscall.Errno(10061)
)

// excuseRefusal makes the error of a request use no attempt, if the server may still be starting.
func (j *Job) excuseRefusal(ctx context.Context, err error) error {
	if !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, refusedOnWindows) {
		// A server may take a request and die without a response. Its next start gets the whole time again.
		j.refusedSince.Store(nil)
		return err
	}
	waited := j.noteRefusal()
	if waited >= cmp.Or(j.StartTimeout, defaultStartTimeout) {
		return err
	}
	backoff.Sleep(ctx, min(max(waited/2, minHold), maxHold))
	return &events.ReleaseError{Err: err}
}

// noteRefusal returns the time since the first of the refusals in a row.
func (j *Job) noteRefusal() time.Duration {
	now := time.Now()
	j.refusedSince.CompareAndSwap(nil, &now)
	return now.Sub(*cmp.Or(j.refusedSince.Load(), &now))
}
