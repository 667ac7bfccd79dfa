package dashboard

import (
	"errors"

	"github.com/slmq/go-slmq/adapters"
)

// effect tells a person what an action that has failed has changed.
type effect string

const (
	noEffect      effect = "Nothing was changed."
	partialEffect effect = "What was done stays done."
	unknownEffect effect = "The action may have taken effect, wholly or in part."
)

// actionError is an error of an action whose effect the error alone does not tell.
type actionError struct {
	error
	effect effect
	again  string // the address of a new confirmation, if the action has one
}

func (e actionError) Unwrap() error { return e.error }

// failed returns nil for no error.
func (req request) failed(err error, effect effect) error {
	if err == nil {
		return nil
	}
	return actionError{err, effect, req.again()}
}

// again returns the address of a confirmation that counts afresh, or "" for an action on a whole queue.
func (req request) again() string {
	if req.Action == pause || req.Action == resume {
		return ""
	}
	return address("confirm", req.form())
}

// explain takes an error that is no [actionError] to come from an action of one write.
func explain(err error) (effect effect, again string) {
	if known, ok := errors.AsType[actionError](err); ok {
		return known.effect, known.again
	}
	if errors.Is(err, adapters.ErrNotSent) {
		return noEffect, ""
	}
	return unknownEffect, ""
}

// Effect is for an operation that has failed. The outcome counts the writes that a lost broker did not answer, but
// not those of a purge in one call, or those that failed in another way.
func (s operationState) Effect() effect {
	switch {
	case s.Changed > 0:
		return partialEffect
	case s.Unconfirmed == 0 && !s.Estimated && errors.Is(s.Err, adapters.ErrUnreachable):
		return noEffect
	}
	return unknownEffect
}
