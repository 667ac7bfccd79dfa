package slmqtest_test

import (
	"context"
	"errors"
	"testing"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqtest"
)

var transfer = slmq.Define[string]("transfer", slmq.Attempts(1))

// foreignTx is a transaction whose end the harness cannot see.
type foreignTx struct{}

func (foreignTx) Scheme() string { return "postgres" }

func TestPushesTakeEffectWithTheCommit(t *testing.T) {
	var ran []string
	h := slmqtest.New(t, slmq.Handle(transfer, slmq.JobFunc[string](func(_ context.Context, name string) error {
		ran = append(ran, name)
		return nil
	})))
	push := func(tx slmq.Tx, name string) error {
		_, err := h.Pusher().InTx(tx).Queue("bank").PushTask(t.Context(), transfer.Task(name))
		return err
	}
	committed, undone := h.Begin(), h.Begin()
	expect.NoError(t, push(committed, "committed"), push(undone, "undone"), push(foreignTx{}, "foreign"))
	undone.Rollback()
	h.Drain()
	expect.Equal(t, "before the commit", ran, []string{"foreign"})

	committed.Commit()
	committed.Rollback()
	h.Drain()
	expect.Equal(t, "after it", ran, []string{"foreign", "committed"})
	expect.ErrorContains(t, push(undone, "late"), "has ended")
}

func TestJobsCompleteInTransactions(t *testing.T) {
	var h *slmqtest.Harness
	h = slmqtest.New(t, slmq.Handle(transfer, slmq.JobFunc[string](func(ctx context.Context, plan string) error {
		run, tx := slmq.Current(ctx), h.Begin()
		defer tx.Rollback()
		switch plan {
		case "commit, then fail":
			expect.NoError(t, run.Complete(ctx, tx))
			tx.Commit()
			expect.ErrorIs(t, run.Complete(ctx, h.Begin()), slmq.ErrCompleted)
			return errors.New("too late")
		case "roll back":
			return run.Complete(ctx, tx)
		case "foreign, then fail":
			return errors.Join(run.Complete(ctx, foreignTx{}), errors.New("the commit failed"))
		default:
			return run.Complete(ctx, foreignTx{})
		}
	})))
	for plan, want := range map[string]events.JobStatus{
		"commit, then fail": events.JobStatusSuccess, "roll back": events.JobStatusFailure,
		"foreign": events.JobStatusSuccess, "foreign, then fail": events.JobStatusFailure,
	} {
		_, err := h.Pusher().Queue("bank").PushTask(t.Context(), transfer.Task(plan))
		expect.NoError(t, err)
		expect.Equal(t, plan, h.RunNext("bank").Status, want)
	}
}

func TestNothingIsPushedAfterARollback(t *testing.T) {
	h := slmqtest.New(t)
	tx := h.Begin()
	if _, err := h.Pusher().InTx(tx).Queue("bank").PushTask(t.Context(), transfer.Task("rent")); err != nil {
		t.Fatal(err)
	}
	tx.Rollback()
	h.AssertNothingPushed()
}
