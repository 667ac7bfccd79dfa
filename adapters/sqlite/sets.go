package sqlite

import (
	"encoding/hex"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// set is some tasks, by their numbers. A statement that works on a set says "seq IN ()",
// and numbers its other parameters from ?3 on.
type set struct {
	ranges []seqRange // in order
	list   string     // a JSON array, in place of too many ranges
}

// seqRange is the numbers from first to last.
type seqRange struct{ first, last int64 }

// tasksPerStatement is about how many tasks a range must have to be quicker than a list.
const tasksPerStatement = 8

// setOf sorts the numbers. Tasks mostly travel in the order of their push, so a set
// is mostly a few ranges.
func setOf(seqs []int64) set {
	slices.Sort(seqs)
	var ranges []seqRange
	for run := range runs(seqs, func(a, b *int64) bool { return *a+1 == *b }) {
		ranges = append(ranges, seqRange{run[0], run[len(run)-1]})
	}
	if len(ranges) <= 1+len(seqs)/tasksPerStatement {
		return set{ranges: ranges}
	}
	return set{list: numberList(seqs)}
}

// numberList returns a JSON array, for json_each.
func numberList(numbers []int64) string {
	list := append(make([]byte, 0, 8*len(numbers)), '[')
	for i, n := range numbers {
		if i > 0 {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, n, 10)
	}
	return string(append(list, ']'))
}

// statements yields those that cover the set, each with its arguments.
func (s set) statements(sql string, args []any) iter.Seq2[string, []any] {
	return func(yield func(string, []any) bool) {
		if s.list == "" && len(s.ranges) == 0 {
			return
		}
		args = append([]any{s.list, nil}, args...)
		if s.list != "" {
			yield(strings.ReplaceAll(sql, "IN ()", "IN (SELECT value FROM json_each(?1))"), args)
			return
		}
		sql = strings.ReplaceAll(sql, "IN ()", "BETWEEN ?1 AND ?2")
		for _, r := range s.ranges {
			args[0], args[1] = r.first, r.last
			if !yield(sql, args) {
				return
			}
		}
	}
}

// execOn is exec for a set.
func (c *conn) execOn(s set, sql string, args ...any) {
	for sql, args := range s.statements(sql, args) {
		c.exec(sql, args...)
	}
}

// queryOn is query for a set. An aggregate may yield several rows, each for a part of it.
func (c *conn) queryOn(s set, sql string, args ...any) iter.Seq[*row] {
	return func(yield func(*row) bool) {
		for sql, args := range s.statements(sql, args) {
			for r := range c.query(sql, args...) {
				if !yield(r) {
					return
				}
			}
		}
	}
}

// textList returns a JSON array, for json_each. Unlike encoding/json it keeps bytes
// that are not UTF-8, which another producer's ids may have.
func textList(texts []string) string {
	list := append(make([]byte, 0, 32*len(texts)), '[')
	for i, text := range texts {
		if i > 0 {
			list = append(list, ',')
		}
		list = appendText(list, text)
	}
	return string(append(list, ']'))
}

func appendText(json []byte, text string) []byte {
	json = append(json, '"')
	for _, b := range []byte(text) {
		switch {
		case b == '"' || b == '\\':
			json = append(json, '\\', b)
		case b < ' ':
			json = hex.AppendEncode(append(json, `\u00`...), []byte{b})
		default:
			json = append(json, b)
		}
	}
	return append(json, '"')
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
