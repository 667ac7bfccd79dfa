package tracking

import "slices"

// readAhead is how many siblings a walk reads at a time.
const readAhead = 128

// span is the nodes numbered from From up to, but without, To.
type span struct{ From, To int }

func only(number int) span { return span{number, number + 1} }

// first returns at most limit of the span's numbers.
func (s span) first(limit int) []int {
	numbers := make([]int, min(s.To-s.From, limit))
	for i := range numbers {
		numbers[i] = s.From + i
	}
	return numbers
}

// walk is a place in a tour of nodes: a stack of those still to visit. It is as
// small as the tree is deep, so it can be stored, and the tour resumed.
type walk []span

// push puts the spans, in their order, before all else.
func (w *walk) push(spans ...span) {
	for _, s := range slices.Backward(spans) {
		if top := len(*w) - 1; top >= 0 && (*w)[top].From == s.To {
			(*w)[top].From = s.From
		} else {
			*w = append(*w, s)
		}
	}
}

// next takes a step in a walk that has not ended, and returns nil if that node
// is gone. A descending walk goes on with the node's children.
func (t *tree) next(w *walk, descend bool) *node {
	top := &(*w)[len(*w)-1]
	number := top.From
	t.preload(top.first(readAhead))
	if top.From++; top.From == top.To {
		*w = (*w)[:len(*w)-1]
	}
	n := t.task(number)
	if n != nil && descend {
		w.push(n.Children...)
	}
	return n
}
