package adaptertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

const (
	// testTimeout bounds the wait for what must happen.
	testTimeout = time.Minute

	// clockSlack allows for a broker that keeps time in milliseconds.
	clockSlack = 5 * time.Millisecond
)

// checker adds the suite's assertions to a test.
type checker struct{ *testing.T }

// ctx returns the context for one call.
func (c checker) ctx() context.Context { return c.within(testTimeout) }

func (c checker) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), limit)
	c.Cleanup(cancel)
	return ctx
}

func (c checker) needs(has bool, what string) {
	c.Helper()
	if !has {
		c.Skip("needs " + what)
	}
}

func (c checker) ok(what string, errs ...error) {
	c.Helper()
	if err := errors.Join(errs...); err != nil {
		c.Fatalf("%s: %v", what, err)
	}
}

func (c checker) is(what string, got, want error) {
	c.Helper()
	if !errors.Is(got, want) {
		c.Fatalf("%s: got the error %v, want %v", what, got, want)
	}
}

// each checks the result of a batch: nil if all succeed, else one error for each.
func (c checker) each(what string, got []error, want ...error) {
	c.Helper()
	if len(got) != len(want) {
		c.Fatalf("%s: got the errors %v, want %v", what, got, want)
	}
	for i := range want {
		c.is(fmt.Sprintf("%s, entry %d", what, i), got[i], want[i])
	}
}

func (c checker) equal(what string, got, want any) {
	c.Helper()
	if !reflect.DeepEqual(got, want) {
		c.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func (c checker) notBefore(what string, earliest time.Time) {
	c.Helper()
	if early := time.Until(earliest); early > clockSlack {
		c.Fatalf("%s came %v early", what, early)
	}
}

func (c checker) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(testTimeout); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

func uniqueName() string { return "suite-" + strings.ToLower(rand.Text()[:12]) }

func everyByte() []byte {
	data := make([]byte, 256)
	for i := range data {
		data[i] = byte(i)
	}
	return data
}
