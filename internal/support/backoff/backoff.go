// Package backoff computes growing, jittered waits.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Curve is a wait that grows by a factor with each failure.
type Curve struct {
	First, Max time.Duration
	Factor     float64
}

// Delay returns the wait after the nth failure, counted from 1. Jitter moves it
// up by as much as a fifth, but not past Max, so that what failed together does
// not come back together.
func (c Curve) Delay(n int) time.Duration {
	wait := min(float64(c.First)*math.Pow(c.Factor, float64(min(n, 100)-1)), float64(c.Max)/1.2)
	return max(time.Duration(wait*(1+rand.Float64()/5)), c.First)
}

// Sleep waits for d, and tells whether it got to the end before the context did.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Reconnect returns the wait after the nth failed call in a row to a broker.
func Reconnect(n int) time.Duration {
	return Curve{First: 50 * time.Millisecond, Max: 5 * time.Second, Factor: 2}.Delay(n)
}
