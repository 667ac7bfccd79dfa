package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
)

// pushFailed makes n failed tasks, whose errors come from their places.
func pushFailed(t *testing.T, r *rig.Rig, n int, errorOf func(i int) string) {
	for first := 0; first < n; first += adapters.MaxPage {
		size := min(adapters.MaxPage, n-first)
		r.Push("q", size)
		reply, err := r.Driver("q").Exchange(t.Context(), nil, adapters.Claim{Max: size, Lease: time.Hour})
		expect.NoError(t, err)
		expect.Equal(t, "claimed", len(reply.Deliveries), size)
		settles := make([]adapters.Settle, size)
		for i, d := range reply.Deliveries {
			settles[i] = adapters.Settle{Delivery: d, Verb: adapters.Bury, Error: errorOf(first + i)}
		}
		reply, err = r.Driver("q").Exchange(t.Context(), settles, adapters.Claim{})
		expect.NoError(t, errors.Join(append(reply.Errors, err)...))
	}
}

// word spells a number in letters, so that it is no id.
func word(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'p' }, strconv.Itoa(n))
}

// The largest group is the oldest, behind more groups than are kept.
func TestACountGoesOnUntilItIsWhole(t *testing.T) {
	onEveryStore(t, func(t *testing.T, r *rig.Rig, q *inspect.Queue) {
		n := 12_000
		if os.Getenv("SLMQ_TEST_LONG") != "" {
			n = 1_000_000
		} else if strings.HasSuffix(t.Name(), "SQLite") {
			n = 4_200 // SQLite is slow under the race detector
		}
		pushFailed(t, r, n, func(i int) string {
			if i < n/2 {
				return traceback(fmt.Sprint("LookupError: no order ", i))
			}
			return "no " + word(i)
		})
		start, counter := time.Now(), q.CountFailures()
		failures, err := counter.Continue(t.Context(), time.Nanosecond)
		expect.NoError(t, err)
		expect.Equal(t, "the first step", fmt.Sprint(failures.Partial, failures.More, failures.Tasks, failures.Total), fmt.Sprint(true, true, 1000, n))

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		failures, err = counter.Continue(cancelled, 0)
		expect.Equal(t, "a step that fails keeps the count", err != nil && failures.More && failures.Tasks == 1000, true)

		failures, err = counter.Continue(t.Context(), 0)
		expect.NoError(t, err)
		t.Logf("counted %d tasks in %v", n, time.Since(start))
		expect.Equal(t, "the end", fmt.Sprint(failures.Partial, failures.More, failures.Tasks, failures.Total), fmt.Sprint(false, false, n, n))
		largest := failures.Groups[0]
		expect.Equal(t, "the largest group", fmt.Sprint(largest.Count, " ", largest.Cause), fmt.Sprint(n/2, " exit status 1: LookupError: no order #"))
		expect.Equal(t, "groups, and the other tasks", fmt.Sprint(len(failures.Groups), failures.Others), fmt.Sprint(1000, n/2-999))
	})
}

func TestAGroupWithoutAJobSelectsNoOtherJob(t *testing.T) {
	t.Parallel()
	r, q := open(t, rig.SQLite(t))
	pushFailed(t, r, 2, func(int) string { return "boom" })
	failures, err := q.Failures(t.Context(), 0)
	expect.NoError(t, err)
	expect.Equal(t, "by its id", len(all(t, q, inspect.Filter{Cause: failures.Groups[0].ID}, inspect.Oldest)), 2)
	unreadable := inspect.FailureGroup{ID: "another", Cause: "boom"}
	expect.Equal(t, "without a job", len(all(t, q, unreadable.Filter(), inspect.Oldest)), 0)
}
