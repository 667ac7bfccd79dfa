// Package nowait keeps a write that several pushes share from waiting for one of them.
//
// A unique key that an open transaction has taken is neither free nor held until that
// transaction ends, and a group that it has pushed to takes no other push.
// A store waits for that, unless the context says otherwise.
package nowait

import (
	"context"
	"errors"
)

// ErrWouldWait means that a task was not sent, and is to be sent again by itself.
var ErrWouldWait = errors.New("an open transaction has taken the unique key or pushed to the group")

type key struct{}

// With returns a context under which a store returns [ErrWouldWait] rather than wait.
func With(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Asked tells whether a context comes from [With].
func Asked(ctx context.Context) bool { return ctx.Value(key{}) != nil }
