package serve

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/queuemanager"
)

// kind is a class of errors: its code in an answer, and the answer's status.
type kind struct {
	code   string
	status int
}

var (
	invalid        = kind{"invalid", http.StatusBadRequest}
	unsupported    = kind{"unsupported", http.StatusBadRequest}
	unauthorized   = kind{"unauthorized", http.StatusUnauthorized}
	forbidden      = kind{"forbidden", http.StatusForbidden}
	refused        = kind{"refused", http.StatusForbidden}
	notFound       = kind{"not_found", http.StatusNotFound}
	wrongMethod    = kind{"wrong_method", http.StatusMethodNotAllowed}
	wrongStatus    = kind{"wrong_status", http.StatusConflict}
	tooLarge       = kind{"too_large", http.StatusRequestEntityTooLarge}
	keyReused      = kind{"key_reused", http.StatusUnprocessableEntity}
	tooManyGuesses = kind{"too_many_guesses", http.StatusTooManyRequests}
	internal       = kind{"internal", http.StatusInternalServerError}
	unavailable    = kind{"unavailable", http.StatusServiceUnavailable}
)

// kindError is an error whose kind is known.
type kindError struct {
	error
	kind kind
}

func (e kindError) Unwrap() error { return e.error }

func (k kind) wrap(err error) error { return kindError{err, k} }

func (k kind) errorf(format string, args ...any) error { return k.wrap(fmt.Errorf(format, args...)) }

// kindOf returns an error's kind, or the fallback if nothing in the error tells.
func kindOf(err error, fallback kind) kind {
	known, isKnown := errors.AsType[kindError](err)
	_, isTooLarge := errors.AsType[*adapters.TooLargeError](err)
	switch {
	case isKnown:
		return known.kind
	case errors.Is(err, events.ErrRefused):
		return refused
	case isTooLarge:
		return tooLarge
	case errors.Is(err, adapters.ErrUnreachable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return unavailable
	case errors.Is(err, queuemanager.ErrConfig):
		return internal
	case errors.Is(err, adapters.ErrNotFound):
		return notFound
	case errors.Is(err, adapters.ErrWrongStatus):
		return wrongStatus
	case errors.Is(err, errors.ErrUnsupported):
		return unsupported
	}
	return fallback
}

// lineError is the error of one line of a push. Its text names the line.
type lineError struct {
	error
	line int
}

func (e lineError) Unwrap() error { return e.error }

func atLine(line int, err error) error { return lineError{fmt.Errorf("line %d: %w", line, err), line} }

// failure is an error in JSON.
type failure struct {
	Error string `json:"error"`
	Code  string `json:"code"`
	Line  int    `json:"line,omitempty"`

	status int
}

func newFailure(err error) failure {
	kind := kindOf(err, internal)
	inLine, _ := errors.AsType[lineError](err)
	return failure{Error: err.Error(), Code: kind.code, Line: inLine.line, status: kind.status}
}

// fail answers with the error, if there is one.
func (a *api) fail(w http.ResponseWriter, r *http.Request, err error) {
	if err != nil {
		f := newFailure(err)
		a.answerFailure(w, r, f, f)
	}
}

// answerFailure answers with a body that tells of the failure.
func (a *api) answerFailure(w http.ResponseWriter, r *http.Request, f failure, body any) {
	if f.status == unavailable.status {
		w.Header().Set("Retry-After", "1")
	}
	if f.status >= internal.status && r.Context().Err() == nil {
		a.logFailure.Do(func() {
			a.Logger.Error("a request failed", zap.String("path", r.URL.EscapedPath()), zap.String("error", f.Error))
		})
	}
	answer(w, f.status, body)
}
