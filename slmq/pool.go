package slmq

import (
	"context"

	"go.uber.org/zap"
)

// Pool is implemented by a [Job] whose runs each borrow something that is slow to start, such as the
// warm processes of package jobs/command. The wait for it then uses none of the job's timeout.
//
// A job that wraps such a job embeds it, or else passes these calls on.
type Pool interface {
	// OpenPool is called as a worker starts. The job's tasks wait for it, and so does the first claim if all the
	// worker's jobs are pools. The context ends if the worker stops.
	// The worker calls closePool when its last job has ended. A pool may be open several times at once.
	OpenPool(ctx context.Context, log *zap.Logger) (closePool func())

	// Reserve is called before each run, and before the timeout starts. The job gets a context derived from
	// reserved, which must derive from ctx, and release is called when the run is over. An error counts as
	// the job's own, so [Release] uses no attempt. An offline queue calls Reserve without OpenPool.
	Reserve(ctx context.Context) (reserved context.Context, release func(), err error)
}
