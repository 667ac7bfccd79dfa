package dashboard

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/internal/test/expect"
)

// countTo counts one a second, and notes each step.
func countTo(end int, steps *atomic.Int64) countFunc[int] {
	return func(ctx context.Context, progress func(int)) (int, error) {
		for n := range end {
			progress(n)
			select {
			case <-ctx.Done():
				return n, ctx.Err()
			case <-time.After(time.Second):
				steps.Add(1)
			}
		}
		return end, nil
	}
}

func never(counted[int]) bool  { return false }
func always(counted[int]) bool { return true }

func TestACountIsSharedAndItsResultStaysDuringTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counter[int]
		var steps atomic.Int64
		defer c.reset()
		c.get("mail", always, countTo(5, &steps))
		time.Sleep(3 * time.Second)
		expect.Equal(t, "under way", c.get("mail", always, countTo(5, &steps)), counted[int]{Value: 3, Counting: true})
		time.Sleep(10 * time.Second)
		whole := c.get("mail", never, countTo(5, &steps))
		expect.Equal(t, "ended", whole.Value == 5 && !whole.Counting && steps.Load() == 5, true)

		c.get("mail", always, countTo(9, &steps))
		time.Sleep(2 * time.Second)
		whole.Counting = true
		expect.Equal(t, "during the next", c.get("mail", always, countTo(9, &steps)), whole)
	})
}

func TestACountThatNobodyAsksForStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counter[int]
		var steps atomic.Int64
		c.get("mail", never, countTo(1000, &steps))
		time.Sleep(time.Hour)
		synctest.Wait()
		expect.Equal(t, "it stopped in time", steps.Load() <= int64(countIdle/time.Second), true)
		c.mu.Lock()
		defer c.mu.Unlock()
		expect.Equal(t, "counts kept", len(c.counts), 0)
	})
}

func TestAFailedCountIsMadeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c counter[int]
		defer c.reset()
		down := errors.New("down")
		expect.ErrorIs(t, c.get("mail", never, func(context.Context, func(int)) (int, error) { return 0, down }).Err, down)
		expect.NoError(t, c.get("mail", never, countTo(0, nil)).Err)
	})
}

func TestAFurtherCountStopsTheOneThatWasAskedForLongestAgo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := counter[int]{maxRunning: 2}
		defer c.reset()
		var steps [3]atomic.Int64
		get := func(i int) counted[int] { return c.get(strconv.Itoa(i), never, countTo(30, &steps[i])) }
		for _, i := range []int{0, 1, 0, 2} {
			get(i)
			time.Sleep(time.Second)
		}
		time.Sleep(40 * time.Second)
		stopped := get(1)
		expect.Equal(t, "it says how far it got, and does not start again", stopped.Stopped && stopped.Value == 2 && !stopped.Counting, true)
		expect.Equal(t, "the steps", [3]int64{steps[0].Load(), steps[1].Load(), steps[2].Load()}, [3]int64{30, 2, 30})
	})
}
