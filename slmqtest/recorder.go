package slmqtest

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/slmq"
)

// recorder is a resolver that notes the queues in use and what is pushed to them.
type recorder struct {
	queues  slmq.Resolver
	forward bool // without it, nothing reaches a queue

	mu     sync.Mutex
	names  []string
	pushed []adapters.Node
}

func (r *recorder) Resolve(queue string) (*slmq.Backend, error) {
	backend, err := r.queues.Resolve(queue)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names = append(r.names, queue)
	tapped := *backend
	t := &tap{Driver: backend.Driver, Inspector: adapters.Inspect(backend.Driver), recorder: r, queue: queue}
	tapped.Driver, tapped.InTx = t, t.inTx
	return &tapped, nil
}

func (r *recorder) snapshot() (queues []string, pushed []adapters.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.names), slices.Clone(r.pushed)
}

type tap struct {
	adapters.Driver
	adapters.Inspector
	recorder *recorder
	queue    string
}

func (t *tap) Send(ctx context.Context, messages []adapters.Message) (errs []error) {
	if t.recorder.forward {
		errs = t.Driver.Send(ctx, messages)
	}
	t.recorder.mu.Lock()
	defer t.recorder.mu.Unlock()
	for i, m := range messages {
		err := batch.At(errs, i)
		if replaced, ok := errors.AsType[*adapters.ReplacedError](err); ok {
			m.ID, err = replaced.ID, nil
		}
		if err == nil {
			t.recorder.pushed = append(t.recorder.pushed, adapters.Node{Queue: t.queue, Message: m})
		}
	}
	return errs
}
