package backoff_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/internal/support/backoff"
)

func TestDelayGrowsWithJitterUpToItsMax(t *testing.T) {
	curve := backoff.Curve{First: 5 * time.Second, Max: 6 * time.Hour, Factor: 3}
	for n, least := range map[int]time.Duration{1: 5 * time.Second, 2: 15 * time.Second, 4: 135 * time.Second, 9: 5 * time.Hour, math.MaxInt: 5 * time.Hour} {
		low, high := time.Duration(math.MaxInt64), time.Duration(0)
		for range 200 {
			delay := curve.Delay(n)
			low, high = min(low, delay), max(high, delay)
		}
		if low < least || high > least*6/5 || high-low < least/10 {
			t.Errorf("wait %d lies between %v and %v, want it spread from %v to a fifth more", n, low, high, least)
		}
	}
}

func TestDelayStaysInBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		curve := backoff.Curve{
			First:  time.Duration(rapid.Int64Min(0).Draw(t, "first")),
			Max:    time.Duration(rapid.Int64Min(0).Draw(t, "max")),
			Factor: rapid.Float64Range(1, 100).Draw(t, "factor"),
		}
		// A first wait that someone chose is kept even if it is over the maximum.
		if got := curve.Delay(rapid.IntMin(0).Draw(t, "n")); got < curve.First || got > max(curve.First, curve.Max) {
			t.Fatalf("%+v gives %v", curve, got)
		}
	})
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		if !backoff.Sleep(ctx, time.Minute) || time.Since(start) != time.Minute {
			t.Errorf("the first sleep was cut short, or ended after %v", time.Since(start))
		}
		if backoff.Sleep(ctx, time.Minute) || time.Since(start) != 90*time.Second {
			t.Errorf("the second sleep was not cut short, or ended after %v", time.Since(start))
		}
	})
}
