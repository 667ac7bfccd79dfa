package batch_test

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestSplitGivesEachEntryTheAnswerOfItsCall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOf(rapid.IntRange(0, 11)).Draw(t, "entries")
		answer := func(parity, n int) error {
			if n%3 == 0 {
				return fmt.Errorf("%d in call %d", n, parity)
			}
			return nil
		}
		call := func(parity int) func([]int) []error {
			return func(part []int) (errs []error) {
				if len(part) == 0 {
					t.Error("a call got no entries")
				}
				for i, n := range part {
					errs = batch.Set(errs, len(part), i, answer(parity, n))
				}
				return errs
			}
		}

		errs := batch.Split(entries, func(n *int) bool { return *n%2 == 0 }, call(0), call(1))
		for i, n := range entries {
			expect.Equal(t, "the answer", fmt.Sprint(batch.At(errs, i)), fmt.Sprint(answer(n%2, n)))
		}
		expect.Equal(t, "whether the result is nil", errs == nil, batch.First(errs) == nil)
	})
}
