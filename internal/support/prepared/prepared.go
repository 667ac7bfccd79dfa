// Package prepared lets slmq's own packages push a task that slmq.Queue.Prepare has turned into a message.
package prepared

import "github.com/slmq/go-slmq/adapters"

// Task is a payload that stands for the whole of its slmq.Task. If it has an id, the
// push keeps it, so that a repeat of the push changes nothing.
type Task adapters.Node

// MarshalJSON returns an error. A push encodes this payload only if it is a child's or a follow-up's.
func (Task) MarshalJSON() ([]byte, error) {
	return nil, adapters.Unsupported("the task of a stored schedule cannot join a tree; make it anew")
}
