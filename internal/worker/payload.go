package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
)

// loadRetry is how long a task waits when its blob store or its key cannot be had.
const loadRetry = 5 * time.Second

// load fetches and decrypts the payload. It also gets the key for the result, so that an outage of a KMS
// puts the task back before its job has had any effect.
func (l *loop) load(run *Run) error {
	if run.Load == nil && l.Keyring == nil {
		run.payload = run.Payload
		return nil
	}
	return run.guard(run.ctx, func(ctx context.Context) error {
		payload, err := l.fetchPayload(ctx, run)
		if err == nil && l.Keyring != nil && l.can.Records {
			run.resultKey, err = l.Keyring.DataKey(ctx)
		}
		switch {
		case err == nil:
			run.payload = payload
			return nil
		case errors.Is(err, encryption.ErrNoKey): // whatever its KMS has called the cause
			return PutBack(err)
		case errors.Is(err, adapters.ErrNotFound), errors.Is(err, encryption.ErrDamaged):
			return &events.BuryError{Err: err}
		}
		return PutBack(err)
	})
}

func (l *loop) fetchPayload(ctx context.Context, run *Run) (payload []byte, err error) {
	payload = run.Payload
	if run.Load != nil {
		payload, err = run.Load(ctx)
	}
	if err != nil || !run.Sealed {
		return payload, err
	}
	if payload, err = l.Keyring.Open(ctx, payload); err != nil {
		return nil, fmt.Errorf("decrypting the payload: %w", err)
	}
	return payload, nil
}

// PutBack returns an error that uses no attempt, for a task that lacks something through no fault of its own.
func PutBack(err error) error { return &events.ReleaseError{Delay: loadRetry, Err: err} }
