package spool_test

import (
	"context"
	"errors"
	"testing"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/decorator/spool"
)

// failing is a driver that answers every send with one error.
type failing struct {
	adapters.Driver
	err error
}

func (f failing) Send(_ context.Context, messages []adapters.Message) []error {
	return batch.Fail(len(messages), f.err)
}

func TestAPushSaysThatNothingWasSentOnlyIfThatHoldsForTheBrokerAndTheSpool(t *testing.T) {
	for _, test := range []struct {
		broker, spool error
		notSent       bool
	}{
		{adapters.ErrNotSent, adapters.ErrNotSent, true},
		{adapters.ErrNotSent, &adapters.TooLargeError{}, true},
		{adapters.ErrUnreachable, adapters.ErrNotSent, false},
		{adapters.ErrNotSent, adapters.ErrUnreachable, false},
		{adapters.ErrUnreachable, &adapters.TooLargeError{}, false},
	} {
		driver := spool.Wrap(failing{err: test.broker}, failing{err: test.spool}, zap.NewNop())
		err := batch.First(driver.Send(t.Context(), []adapters.Message{{ID: "a", Job: "job"}}))
		if !errors.Is(err, adapters.ErrUnreachable) || errors.Is(err, adapters.ErrNotSent) != test.notSent {
			t.Errorf("%+v: got %v", test, err)
		}
	}
}
