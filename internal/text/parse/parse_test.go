package parse_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/text/parse"
)

func check[T any](t *testing.T, read func(string) (T, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		value, err := read(text)
		if got := fmt.Sprint(value); (err != nil) != (want == "refused") || err == nil && got != want {
			t.Errorf("%q: got %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestValues(t *testing.T) {
	check(t, parse.Duration, map[string]string{
		"90s": "1m30s", "1h30m": "1h30m0s", " 10 Min ": "10m0s", "2 days": "48h0m0s", "1 hour, 5 minutes": "1h5m0s", "1.5h": "1h30m0s", "0": "0s",
		"30": "refused", "": "refused", "-1s": "refused", "1,5h": "refused", "1 month": "refused", "9999999d": "refused",
	})
	check(t, parse.Size, map[string]string{"512MiB": "536870912", "1.5 gb": "1500000000", "1,5GB": "refused", "lots": "refused"})
	check(t, parse.Integer, map[string]string{"100,000": "100000", "1_000": "1000", "-7": "-7", "010": "10", "1,5": "refused", "1.0": "refused"})
	check(t, parse.Bool, map[string]string{"Yes": "true", "OFF": "false", "maybe": "refused"})
	check(t, func(text string) (string, error) {
		count, period, err := parse.Rate(text)
		return fmt.Sprint(count, period), err
	}, map[string]string{"100/m": "100 1m0s", "5 / 10s": "5 10s", "20 Per Hour": "20 1h0m0s", "100": "refused", "0/s": "refused"})
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"1h30m", "2 days", ".5s", "1ns"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parse.Duration(text)
		if got < 0 {
			t.Fatalf("got %v", got)
		}
		if want, stdErr := time.ParseDuration(text); err == nil && stdErr == nil && (got-want).Abs() > want/1e12+time.Duration(len(text)) {
			t.Fatalf("got %v, and Go reads %v", got, want)
		}
	})
}
