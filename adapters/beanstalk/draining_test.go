//go:build unix

package beanstalk_test

import (
	"syscall"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestLosesNothingWhileTheServerDrains(t *testing.T) {
	q, other := start(t)
	want := q.fill(1)[0]
	held := q.next()
	other.server.Signal(syscall.SIGUSR1)
	expect.Eventually(t, "it drains", func() bool {
		report, err := q.Check(t.Context())
		return err == nil && len(report.Warnings) == 2
	})

	expect.ErrorIs(t, q.send(message()), adapters.ErrNotSent)
	_, err := q.Stats(t.Context())
	expect.NoError(t, err)
	expect.NoError(t, q.settle(adapters.Settle{Delivery: held, Verb: adapters.Release, Tally: adapters.Tally{Attempts: 1}, Error: "down"}))
	expect.NoError(t, q.settle(adapters.Settle{Delivery: q.next(), Verb: adapters.Bury, Error: "down"}))
	if q.Change(t.Context(), adapters.Change{Action: adapters.Retry}, []string{want.ID}) == nil {
		t.Error("a retry claims to have put a job")
	}
	_, err = q.Find(t.Context(), want.ID)
	expect.NoError(t, err)
}
