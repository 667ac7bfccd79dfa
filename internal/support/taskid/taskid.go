// Package taskid lets slmq's own packages choose the id of a task that they push, so
// that a repeat of the push changes nothing.
package taskid

import "context"

type key struct{}

// With returns a context under which slmq.Queue.PushTask gives its task that id.
func With(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, key{}, id)
}

// Take returns the id that a context carries, if any, and the context without it: a
// listener may push other tasks under that.
func Take(ctx context.Context) (context.Context, string) {
	id, _ := ctx.Value(key{}).(string)
	if id == "" {
		return ctx, ""
	}
	return With(ctx, ""), id
}
