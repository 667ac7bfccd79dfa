// Package batch builds and reads the result of a call that takes many entries: nil if
// every entry succeeded, else one error for each entry.
package batch

import "slices"

// Fail returns the result of n entries that share one outcome.
func Fail(n int, err error) []error {
	if err == nil {
		return nil
	}
	return slices.Repeat([]error{err}, n)
}

// At returns the error of entry i.
func At(errs []error, i int) error {
	if errs == nil {
		return nil
	}
	return errs[i]
}

// Set records the outcome of entry i out of n, and returns the result.
func Set(errs []error, n, i int, err error) []error {
	if errs == nil {
		if err == nil {
			return nil
		}
		errs = make([]error, n)
	}
	errs[i] = err
	return errs
}

// First returns the first error, or nil.
func First(errs []error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// Part returns the result of the n entries from first on.
func Part(errs []error, first, n int) []error {
	if errs == nil || First(errs[first:first+n]) == nil {
		return nil
	}
	return errs[first : first+n : first+n]
}

// Merge returns the result of a batch of which only the entries without an error in
// first went on, with rest as their result.
func Merge(first, rest []error) []error {
	if first == nil {
		return rest
	}
	n := 0
	for i := range first {
		if first[i] == nil {
			first[i] = At(rest, n)
			n++
		}
	}
	return first
}

// Pick returns the entries at these positions.
func Pick[T any](entries []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, position := range positions {
		picked[i] = entries[position]
	}
	return picked
}

// Split gives the entries that match to one call and then the others to another, each in their
// order, and returns the result of them all. A call that would get no entries is not made.
func Split[T any](entries []T, matches func(*T) bool, first, second func([]T) []error) (errs []error) {
	var matching, others []int
	for i := range entries {
		if matches(&entries[i]) {
			matching = append(matching, i)
		} else {
			others = append(others, i)
		}
	}
	call := func(do func([]T) []error, positions []int) {
		switch len(positions) {
		case 0:
		case len(entries):
			errs = do(entries)
		default:
			for n, err := range do(Pick(entries, positions)) {
				errs = Set(errs, len(entries), positions[n], err)
			}
		}
	}
	call(first, matching)
	call(second, others)
	return errs
}
