// Package sealing applies the keys of each task's own queue to messages, trees and tasks.
package sealing

import (
	"context"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/support/dag"
)

// Keyrings returns the keyring of a queue, or nil if it is not encrypted.
type Keyrings func(queue string) *encryption.Keyring

// SealTree seals the payloads of a task and its descendants. It changes none of the memory that the node refers to.
func (keyrings Keyrings) SealTree(ctx context.Context, root *adapters.Node) error {
	return dag.Rewrite(root, func(node *adapters.Node) error {
		keyring := keyrings(node.Queue)
		if keyring == nil || node.Job == adapters.GraphJob {
			return nil
		}
		key, err := keyring.DataKey(ctx)
		if err != nil {
			return fmt.Errorf("encrypting the payload: %w", err)
		}
		node.Payload, node.Sealed = key.Seal(node.Payload), true
		return nil
	})
}

// OpenTree undoes [Keyrings.SealTree].
func (keyrings Keyrings) OpenTree(ctx context.Context, root *adapters.Node) error {
	return dag.Rewrite(root, func(node *adapters.Node) (err error) {
		if !node.Sealed {
			return nil
		}
		if node.Payload, err = keyrings(node.Queue).Open(ctx, node.Payload); err != nil {
			return fmt.Errorf("decrypting the payload: %w", err)
		}
		node.Sealed = false
		return nil
	})
}

// OpenTask opens the payload and the result of a task that was read from a queue, as far as it has them.
// After an error the task has neither, and is Sealed.
func (keyrings Keyrings) OpenTask(ctx context.Context, queue string, task *adapters.Task) (err error) {
	if task.Queue != "" {
		queue = task.Queue
	}
	if task.Sealed && len(task.Payload) > 0 {
		task.Payload, err = keyrings(queue).Open(ctx, task.Payload)
	}
	if err == nil && encryption.IsSealed(task.Result) {
		task.Result, err = keyrings(queue).Open(ctx, task.Result)
	}
	task.Sealed = err != nil
	if err != nil {
		task.Payload, task.Result = nil, nil
		return fmt.Errorf("decrypting task %s: %w", task.ID, err)
	}
	return nil
}
