// Package expect has the assertions that slmq's tests share. Each ends the test if it does not hold.
package expect

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"
)

// T is what an assertion needs of a test, a benchmark or a property test.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// NoError expects every error to be nil.
func NoError(t T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatalf("%v", err)
	}
}

// ErrorIs expects an error that wraps want.
func ErrorIs(t T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

// ErrorContains expects an error whose message has this text.
func ErrorContains(t T, got error, text string) {
	t.Helper()
	if got == nil || !strings.Contains(got.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", got, text)
	}
}

// Equal expects two values to be deeply equal.
func Equal[V any](t T, what string, got, want V) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

// Eventually waits until the condition holds, for a minute at most.
func Eventually(t T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}
