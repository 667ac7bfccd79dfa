package slmqtest

import (
	"context"
	"errors"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/slmq"
)

// Tx is a [slmq.Tx] that needs no database. What is pushed or completed in it takes effect when
// it commits. Unique keys are decided then, as in an outbox, so a duplicate is dropped with no error.
//
// The harness takes any other transaction too, but cannot see how it ends. A push in one takes
// effect at once, and a job that completes its task in one succeeds if it returns nil.
type Tx struct {
	h *Harness

	mu    sync.Mutex
	sends []func() []error
	ended bool
}

var errEnded = errors.New("the transaction has ended")

// Begin starts a transaction.
func (h *Harness) Begin() *Tx { return &Tx{h: h} }

// Scheme implements [slmq.Tx].
func (*Tx) Scheme() string { return "slmqtest" }

// Commit makes what was done in the transaction take effect. It fails the test if the transaction has ended.
func (tx *Tx) Commit() {
	tx.h.t.Helper()
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended {
		tx.h.t.Errorf("slmqtest: commit: %v", errEnded)
		return
	}
	tx.ended = true
	for _, send := range tx.sends {
		for _, err := range send() {
			_, replaced := errors.AsType[*adapters.ReplacedError](err)
			if err != nil && !replaced && !errors.Is(err, slmq.ErrDuplicate) {
				tx.h.t.Errorf("slmqtest: commit: %v", err)
			}
		}
	}
}

// Rollback undoes what was done in the transaction. After a commit it does nothing, so it may be deferred.
func (tx *Tx) Rollback() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.ended = true
}

// onCommit keeps a send for the commit.
func (tx *Tx) onCommit(send func() []error) error {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended {
		return errEnded
	}
	tx.sends = append(tx.sends, send)
	return nil
}

func (t *tap) inTx(tx slmq.Tx) adapters.Driver {
	if own, ok := tx.(*Tx); ok {
		return txTap{t, own}
	}
	return t
}

type txTap struct {
	*tap
	tx *Tx
}

func (t txTap) Send(ctx context.Context, messages []adapters.Message) []error {
	ctx = context.WithoutCancel(ctx)
	return batch.Fail(len(messages), t.tx.onCommit(func() []error { return t.tap.Send(ctx, messages) }))
}

// Exchange lets jobs complete their tasks in transactions.
func (t *tap) Exchange(ctx context.Context, settles []adapters.Settle, claim adapters.Claim) (adapters.Reply, error) {
	reply, err := t.Driver.Exchange(ctx, settles, claim)
	for _, d := range reply.Deliveries {
		d.Completer = new(completer)
	}
	return reply, err
}

// completer is that of one delivery.
type completer struct {
	mu                 sync.Mutex
	completed, unknown bool
}

func (c *completer) CompleteInTx(_ context.Context, tx adapters.Tx, _ adapters.Settle) error {
	own, ok := tx.(*Tx)
	c.mu.Lock()
	completed := c.completed
	c.unknown = c.unknown || !ok
	c.mu.Unlock()
	switch {
	case completed:
		return slmq.ErrCompleted
	case !ok:
		return nil
	}
	return own.onCommit(func() []error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.completed = true
		return nil
	})
}

func (c *completer) Completed(context.Context, *adapters.Delivery) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unknown {
		return false, errors.ErrUnsupported
	}
	return c.completed, nil
}
