package combiner_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/support/combiner"
	"github.com/slmq/go-slmq/internal/test/expect"
)

// refusal is the error for a negative item.
type refusal int

func (refusal) Error() string { return "refused" }

func refusals(items []int) (errs []error) {
	for i, item := range items {
		if item < 0 {
			errs = batch.Set(errs, len(items), i, refusal(item))
		}
	}
	return errs
}

// sink takes a second for each write.
type sink struct {
	mu         sync.Mutex
	writes     [][]int
	overlapped bool
}

func (s *sink) write(ctx context.Context, items []int) []error {
	if !s.mu.TryLock() {
		s.overlapped = true
		return nil
	}
	defer s.mu.Unlock()
	select {
	case <-time.After(time.Second):
		s.writes = append(s.writes, slices.Clone(items))
		return refusals(items)
	case <-ctx.Done():
		return batch.Fail(len(items), ctx.Err())
	}
}

// start makes a call, and returns once that is blocked.
func start(ctx context.Context, c *combiner.Combiner[int], items ...int) <-chan []error {
	result := make(chan []error, 1)
	go func() { result <- c.Do(ctx, items) }()
	synctest.Wait()
	return result
}

func TestALoneCallWaitsForNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := combiner.New(10, new(sink).write), time.Now()
		expect.Equal(t, "the first result", c.Do(t.Context(), []int{1}), nil)
		expect.Equal(t, "the second result", c.Do(t.Context(), []int{2, -3}), []error{nil, refusal(-3)})
		expect.Equal(t, "the time", time.Since(began), 2*time.Second)
	})
}

func TestCallsShareWritesUpToTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sink
		c := combiner.New(3, s.write)
		var last <-chan []error
		for _, items := range [][]int{{1}, {2}, {3, 4}, {5}, {6, 7, 8, 9}, {10}} {
			last = start(t.Context(), c, items...)
		}
		<-last
		expect.Equal(t, "the writes", s.writes, [][]int{{1}, {2, 3, 4}, {5}, {6, 7, 8, 9}, {10}})
	})
}

func TestTheLeaderDoesNotWaitForItsFollowers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, began := combiner.New(10, new(sink).write), time.Now()
		leader, follower := start(t.Context(), c, 1), start(t.Context(), c, 2)
		<-leader
		expect.Equal(t, "the leader's time", time.Since(began), time.Second)
		<-follower
	})
}

func TestABusyWriterLingersBriefly(t *testing.T) {
	const step = 50 * time.Microsecond
	for name, c := range map[string]struct {
		writeTime     time.Duration
		first, second int // calls that share a write, and calls that then come a step apart
		size          int // of the write that starts next
		after         time.Duration
	}{
		"until as many calls wait":        {time.Second, 10, 20, 10, 10 * step},
		"or enough":                       {time.Second, 60, 35, 32, 32 * step},
		"for two milliseconds at most":    {time.Second, 10, 3, 3, 2 * time.Millisecond},
		"and no longer than three writes": {2*step + 1, 10, 20, 6, 6*step + 3},
		"but not after a few calls":       {time.Second, 7, 3, 1, step},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var sizes []int
				var starts []time.Time
				writer := combiner.New(100, func(_ context.Context, items []int) []error {
					sizes, starts = append(sizes, len(items)), append(starts, time.Now())
					time.Sleep(c.writeTime)
					return nil
				})
				var last <-chan []error
				for range 1 + c.first {
					last = start(t.Context(), writer, 0)
				}
				<-last
				ended := time.Now()
				for range c.second {
					time.Sleep(step)
					last = start(t.Context(), writer, 0)
				}
				<-last
				expect.Equal(t, "the sizes", sizes[:3], []int{1, c.first, c.size})
				expect.Equal(t, "the wait", starts[2].Sub(ended), c.after)
				time.Sleep(time.Second) // for the last linger
			})
		})
	}
}

func TestACancelledCallFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sink
		c, began := combiner.New(10, s.write), time.Now()
		ctx, cancel := context.WithCancel(t.Context())
		following, withdraw := context.WithCancel(t.Context())
		leader, follower, bystander := start(ctx, c, 1), start(following, c, 2, 3), start(t.Context(), c, 4)
		withdraw()
		expect.Equal(t, "the follower's result", <-follower, []error{context.Canceled, context.Canceled})
		cancel()
		expect.Equal(t, "the leader's result", <-leader, []error{context.Canceled})
		expect.Equal(t, "a late call's result", c.Do(ctx, []int{5}), []error{context.Canceled})
		expect.Equal(t, "their time", time.Since(began), 0)
		expect.Equal(t, "the bystander's result", <-bystander, nil)
		expect.Equal(t, "the writes", s.writes, [][]int{{4}})
	})
}

func TestEachCallerGetsItsOwnResult(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		calls := rapid.SliceOf(rapid.SliceOfN(rapid.IntRange(-20, 100), 1, 6)).Draw(t, "calls")
		arrivals := rapid.SliceOfN(rapid.IntRange(0, 8), len(calls), len(calls)).Draw(t, "arrivals")
		var s sink
		c := combiner.New(rapid.IntRange(1, 12).Draw(t, "limit"), s.write)
		results := make([][]error, len(calls))
		rapid.SyncTest(t, func(*rapid.T) {
			var callers sync.WaitGroup
			for i, items := range calls {
				callers.Go(func() {
					time.Sleep(time.Duration(arrivals[i]) * time.Second / 2)
					results[i] = c.Do(context.Background(), items)
				})
			}
			callers.Wait()
		})

		for i, items := range calls {
			if !reflect.DeepEqual(results[i], refusals(items)) {
				t.Fatalf("%v got the result %v", items, results[i])
			}
		}
		written, given := slices.Concat(s.writes...), slices.Concat(calls...)
		slices.Sort(written)
		slices.Sort(given)
		if s.overlapped || !slices.Equal(written, given) {
			t.Fatalf("wrote %v (overlapping: %v), want each of %v once", s.writes, s.overlapped, given)
		}
	})
}

func TestResults(t *testing.T) {
	failure := errors.New("failure")
	expect.Equal(t, "Fail without an error", batch.Fail(2, nil), nil)
	expect.Equal(t, "Fail", batch.Fail(2, failure), []error{failure, failure})
	expect.Equal(t, "Set without an error", batch.Set(nil, 3, 1, nil), nil)

	errs := batch.Set(nil, 3, 1, failure)
	expect.Equal(t, "Set", errs, []error{nil, failure, nil})
	expect.Equal(t, "At", []error{batch.At(nil, 5), batch.At(errs, 0), batch.At(errs, 1)}, []error{nil, nil, failure})
	expect.Equal(t, "First", []error{batch.First(nil), batch.First(errs)}, []error{nil, failure})
	expect.Equal(t, "a part that succeeded", batch.Part(errs, 2, 1), nil)
	expect.Equal(t, "a part that was appended to", append(batch.Part(errs, 0, 2), failure), []error{nil, failure, failure})
	expect.Equal(t, "the entry after that part", errs[2], nil)
}
