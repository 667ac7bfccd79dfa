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
		return err
	}
	waited := j.noteRefusal()
	if waited >= cmp.Or(j.StartTimeout, defaultStartTimeout) {
		return err
	}
	backoff.Sleep(ctx, min(max(waited/2, minHold), maxHold))
	return &events.ReleaseError{Err: err}
}

// noteRefusal returns the time since the first refusal that no response has followed.
func (j *Job) noteRefusal() time.Duration {
	now := time.Now()
	j.refusedSince.CompareAndSwap(nil, &now)
	return now.Sub(*cmp.Or(j.refusedSince.Load(), &now))
}
