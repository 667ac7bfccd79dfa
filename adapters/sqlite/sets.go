package sqlite

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// set is some tasks, by their numbers. A statement that works on a set says "seq IN ()",
// and numbers its other parameters from ?3 on.
type set struct {
	first, last int64
	list        string // a JSON array, unless the numbers are consecutive
	size        int
}

// setOf sorts the numbers. Tasks mostly travel in the order of their push, so a set
// is mostly a range, which is quicker.
func setOf(seqs []int64) set {
	if len(seqs) == 0 {
		return set{}
	}
	slices.Sort(seqs)
	s := set{first: seqs[0], last: seqs[len(seqs)-1], size: len(seqs)}
	if s.last-s.first+1 == int64(len(seqs)) {
		return s
	}
	list := append(make([]byte, 0, 8*len(seqs)), '[')
	for _, seq := range seqs {
		list = append(strconv.AppendInt(list, seq, 10), ',')
	}
	list[len(list)-1] = ']'
	s.list = string(list)
	return s
}

func (s set) bind(sql string, args []any) (string, []any) {
	if s.list == "" {
		return strings.ReplaceAll(sql, "IN ()", "BETWEEN ?1 AND ?2"), append([]any{s.first, s.last}, args...)
	}
	return strings.ReplaceAll(sql, "IN ()", "IN (SELECT value FROM json_each(?1))"), append([]any{s.list, nil}, args...)
}

// execOn is exec for a set, and does nothing for an empty one.
func (c *conn) execOn(s set, sql string, args ...any) int64 {
	if s.size == 0 {
		return 0
	}
	sql, args = s.bind(sql, args)
	return c.exec(sql, args...)
}

func (c *conn) queryOn(s set, sql string, args ...any) iter.Seq[*row] {
	sql, args = s.bind(sql, args)
	return c.query(sql, args...)
}

// textList returns a JSON array, for json_each. Unlike encoding/json it keeps bytes
// that are not UTF-8, which another producer's ids may have.
func textList(texts []string) string {
	list := append(make([]byte, 0, 32*len(texts)), '[')
	for i, text := range texts {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, '"')
		for _, b := range []byte(text) {
			if b < ' ' || b == '"' || b == '\\' {
				list = fmt.Appendf(list, `\u%04x`, b)
			} else {
				list = append(list, b)
			}
		}
		list = append(list, '"')
	}
	return string(append(list, ']'))
}

// runs cuts items wherever one does not go together with the next.
func runs[T any](items []T, together func(a, b *T) bool) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		start := 0
		for i := range items {
			if i+1 == len(items) || !together(&items[i], &items[i+1]) {
				if !yield(items[start : i+1]) {
					return
				}
				start = i + 1
			}
		}
	}
}
