package slmq

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/internal/support/sealing"
	"github.com/slmq/go-slmq/internal/worker"
)

// Payloads are sealed here, above every driver, so nothing below sees one in the clear.

func (p *Pusher) keyrings() sealing.Keyrings { return Keyrings(p.config.Queues) }

// sendSealed gives send the messages with their payloads sealed, and leaves the originals as they are.
func (p *Pusher) sendSealed(
	ctx context.Context, r *route, messages []adapters.Message, send func([]adapters.Message) []error,
) []error {
	if !p.encrypts.Load() {
		return send(messages)
	}
	sealed, keyrings := make([]adapters.Message, len(messages)), p.keyrings()
	var node adapters.Node
	for i := range messages {
		node = adapters.Node{Queue: r.name, Message: messages[i]}
		if err := keyrings.SealTree(ctx, &node); err != nil {
			return batch.Fail(len(messages), err) // all of them, so that none overtakes this one
		}
		sealed[i] = node.Message
	}
	return send(sealed)
}

func (r *Run) sealChildren(ctx context.Context, children []adapters.Node) error {
	if !r.pusher.encrypts.Load() || r.run.ListInline != nil {
		return nil
	}
	for i := range children {
		if err := r.pusher.keyrings().SealTree(ctx, &children[i]); err != nil {
			return putBackIfNoKey(err)
		}
	}
	return nil
}

func (r *Run) openTasks(ctx context.Context, tasks []adapters.Task) error {
	for i := range tasks {
		if err := r.pusher.keyrings().OpenTask(ctx, r.route.name, &tasks[i]); err != nil {
			return putBackIfNoKey(err)
		}
	}
	return nil
}

// putBackIfNoKey keeps a job that returns the error from using an attempt.
func putBackIfNoKey(err error) error {
	if errors.Is(err, encryption.ErrNoKey) {
		return worker.PutBack(err)
	}
	return err
}

// buryUnreadable ends a task whose payload does not fit its job. The cause may quote
// the payload, so for an encrypted one it is logged and not stored.
func (r *Run) buryUnreadable(cause error) error {
	if !r.run.Sealed {
		return Bury(cause)
	}
	r.Logger().Error("the encrypted payload does not fit the job", zap.Error(cause))
	return Bury(errors.New("the encrypted payload does not fit the job; the worker's log says why"))
}
