package events_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/slmqtest"
)

func TrackErrors(report func(job string, err error, stack []byte)) events.Strategy {
	return events.NewStrategy("errors", func(bus *events.Bus) {
		bus.JobProcessed.On(func(_ context.Context, e *events.JobProcessed) {
			if panicked, ok := errors.AsType[*events.PanicError](e.Err); ok {
				report(e.Job, e.Err, panicked.Stack)
			} else if e.Status == events.JobStatusFailure {
				report(e.Job, e.Err, nil)
			}
		})
	})
}

func TestTheErrorTrackerHearsOfPanicsAndFinalFailures(t *testing.T) {
	for name, c := range map[string]struct {
		option slmq.Option
		run    func() error
		want   []string
	}{
		"success":  {slmq.Attempts(2), func() error { return nil }, nil},
		"attempts": {slmq.Attempts(2), func() error { return errors.New("timeout") }, []string{"mail: no stack"}},
		"deadline": {slmq.RetryFor(time.Minute), func() error { return errors.New("timeout") }, []string{"mail: no stack"}},
		"burial":   {slmq.Attempts(2), func() error { return slmq.Bury(errors.New("no such user")) }, []string{"mail: no stack"}},
		"panic":    {slmq.Attempts(2), func() error { panic("nil map") }, []string{"mail: a stack", "mail: a stack"}},
	} {
		t.Run(name, func(t *testing.T) {
			var reports []string
			tracker := TrackErrors(func(job string, _ error, stack []byte) {
				reports = append(reports, fmt.Sprint(job, map[bool]string{false: ": no stack", true: ": a stack"}[len(stack) > 0]))
			})
			mail := slmq.Define[int]("mail")
			h := slmqtest.App(t, slmqfx.Module, slmqfx.Strategy(tracker), slmqfx.Job(mail, func() slmq.JobFunc[int] {
				return func(context.Context, int) error { return c.run() }
			}))
			_, err := h.Pusher().Queue("q").PushTask(t.Context(), mail.Task(1, c.option))
			expect.NoError(t, err)
			for range 3 {
				h.Drain()
				h.Advance(time.Hour)
			}
			expect.Equal(t, "the reports", reports, c.want)
		})
	}
}
