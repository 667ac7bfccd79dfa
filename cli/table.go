package cli

import (
	"strings"

	"github.com/rivo/uniseg"
)

// maxRows is how many rows a table holds back to find its widths.
const maxRows = 1000

// table prints aligned columns of users' text. Its columns only ever widen, so it
// can go on after a flush.
type table struct {
	out    *output
	header []string // printed with the first row
	rows   [][]string
	widths []int
}

func (o *output) table(header ...string) *table { return &table{out: o, header: header} }

// result prints the object, or adds a row.
func (t *table) result(object any, cells ...string) error {
	if t.out.json {
		return t.out.object(object)
	}
	if t.add(cells...); len(t.rows) >= maxRows {
		return t.flush()
	}
	return nil
}

func (t *table) add(cells ...string) {
	if header := t.header; header != nil {
		t.header = nil
		t.add(header...)
	}
	for i, cell := range cells {
		if cells[i] = plain(cell); i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(cells[i]))
	}
	t.rows = append(t.rows, cells)
}

func (t *table) flush() error {
	for _, cells := range t.rows {
		var line strings.Builder
		for i, cell := range cells {
			line.WriteString(cell + strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)+2))
		}
		_, _ = t.out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	t.rows = t.rows[:0]
	return t.out.Flush()
}
