package tasks

import (
	"context"
	"slices"

	"github.com/slmq/go-slmq/adapters"
)

// walk visits rows depth first, each before its children.
type walk struct {
	driver *Driver
	chunk  int // how many rows to read at once

	followUps bool // they are visited too, and so are read ahead

	// rest is a stack of the rows still to visit. It is as small as the tree is deep, so
	// it can serve as a cursor.
	rest []span

	// A read that has room left also takes children of the rows that were read before,
	// or a tree with many small families would cost a call for each.
	ahead []span
	read  map[address]adapters.Row
}

func (d *Driver) newWalk(chunk int, spans ...span) *walk {
	w := &walk{driver: d, chunk: chunk, read: map[address]adapters.Row{}}
	w.push(spans)
	return w
}

// push puts rows, in their order, before all else.
func (w *walk) push(spans []span) {
	for _, s := range slices.Backward(spans) {
		w.rest = append(w.rest, s)
	}
}

// next takes a step in a walk that has not ended. The row has no state if it is gone.
func (w *walk) next(ctx context.Context) (adapters.Row, error) {
	top := &w.rest[len(w.rest)-1]
	at := address{top.Table, top.Prefix, top.First}
	if _, ok := w.read[at]; !ok {
		if err := w.fill(ctx, *top); err != nil {
			return adapters.Row{}, err
		}
	}
	row := w.read[at]
	delete(w.read, at)
	if top.First++; top.First > top.Last {
		w.rest = w.rest[:len(w.rest)-1]
	}
	return row, nil
}

func (w *walk) fill(ctx context.Context, first span) error {
	var addresses []address
	for s := first; ; s, w.ahead = w.ahead[0], w.ahead[1:] {
		for number := s.First; number <= s.Last && len(addresses) < w.chunk; number++ {
			addresses = append(addresses, address{s.Table, s.Prefix, number})
		}
		if len(addresses) == w.chunk || len(w.ahead) == 0 || len(w.read) > 4*w.chunk {
			break
		}
		if w.ahead[0] == first {
			w.ahead[0].Last = -1 // it is being read already
		}
	}
	rows, err := w.driver.read(ctx, addresses)
	for i := 0; i < len(rows) && err == nil; i++ {
		w.read[addresses[i]] = rows[i]
		w.ahead = append(w.ahead, childrenOf(&rows[i])...)
		if w.followUps {
			w.ahead = append(w.ahead, followUpsOf(&rows[i])...)
		}
	}
	return err
}

// Descendants calls visit with the rows below one, each before its children, which are
// left out if it returns false.
func (d *Driver) Descendants(ctx context.Context, row *adapters.Row, visit func(*adapters.Row) (descend bool)) error {
	for w := d.newWalk(adapters.MaxPage, childrenOf(row)...); len(w.rest) > 0; {
		row, err := w.next(ctx)
		if err != nil {
			return err
		}
		if row.State != 0 && visit(&row) {
			w.push(childrenOf(&row))
		}
	}
	return nil
}
