package worker

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/adapters"
)

// ErrReadLimit ends a read of a tree that has passed the limit of [WithReadLimit].
var ErrReadLimit = errors.New("the results are over the limit")

type readLimitKey struct{}

// WithReadLimit returns a context under which a job's reads of its tree keep no payloads, and fail once their
// results together pass a number of bytes. It is for one goroutine.
func WithReadLimit(ctx context.Context, bytes int) context.Context {
	return context.WithValue(ctx, readLimitKey{}, &bytes)
}

// ApplyReadLimit holds a page of tasks to the context's limit, if it has one.
func ApplyReadLimit(ctx context.Context, tasks []adapters.Task) error {
	left, limited := ctx.Value(readLimitKey{}).(*int)
	if !limited {
		return nil
	}
	for i := range tasks {
		tasks[i].Payload = nil
		*left -= len(tasks[i].Result)
	}
	if *left < 0 {
		return ErrReadLimit
	}
	return nil
}
