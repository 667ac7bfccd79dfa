package sqs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/support/listing"
)

// maxKeptBytes bounds the bodies that a pass has in memory.
const maxKeptBytes = 512 << 20

// pass is a scan that lasts for a whole [listing.Session], so that a change to many
// tasks receives each message once. It reads a window of messages, lists them oldest
// first, and then reads the next. Deleting a window uncovers the rest of its FIFO groups.
type pass struct {
	mu sync.Mutex
	finder
	ownership ownership
	window    []*receipt // received, and not listed yet
}

// passKey lets the queues of a tree share a pass, if they share a dead-letter queue.
type passKey struct {
	session *listing.Session
	deadURL string
}

// passOf returns the pass that holds the dead-letter queue for a call's session, or nil.
func (d *driver) passOf(ctx context.Context) *pass {
	session := listing.From(ctx)
	if session == nil {
		return nil
	}
	dead, err := d.deadQueue(ctx)
	if err != nil {
		return nil // a new scan meets the same error
	}
	found, _ := d.broker.passes.Load(passKey{session, dead.url})
	p, _ := found.(*pass)
	return p
}

// listInSession returns the next page of the session's pass, which its first call opens.
func (d *driver) listInSession(ctx context.Context, session *listing.Session, query adapters.Query) (adapters.Page, error) {
	if p := d.passOf(ctx); p != nil {
		return p.list(ctx, query)
	}
	s, err := d.scanDead(ctx)
	if err != nil {
		return adapters.Page{}, err
	}
	if s.from == nil {
		s.close(ctx)
		return adapters.Page{}, nil
	}
	p := &pass{ownership: ownership{d: d, dead: s.from}}
	p.finder = finder{scan: s, byTask: map[string][]*receipt{}, read: p.readRound}
	key := passKey{session, s.from.url}
	d.broker.passes.Store(key, p)
	session.Hold(func() {
		d.broker.passes.Delete(key)
		s.close(ctx)
	})
	return p.list(ctx, query)
}

// readRound keeps even the tasks that the listing leaves out: a change to a tree
// reaches other tasks than the listed one, in other queues too.
func (p *pass) readRound(ctx context.Context) error {
	if p.bytes >= maxKeptBytes {
		return errHeldTooMuch
	}
	fresh, err := p.next(ctx)
	for _, r := range fresh {
		task, _ := p.d.buriedTask(r)
		p.add(task.ID, r)
		if !p.isLate(r) && p.ownership.owns(ctx, r) {
			p.window = append(p.window, r)
		}
	}
	return err
}

func (p *pass) fillWindow(ctx context.Context) error {
	p.ended = false
	for !p.ended && len(p.window) < maxScan {
		err := p.readRound(ctx)
		if errors.Is(err, errHeldTooMuch) && len(p.window) > 0 {
			break // changing these makes room
		}
		if err != nil {
			return err
		}
	}
	slices.SortStableFunc(p.window, func(a, b *receipt) int { return a.sent().Compare(b.sent()) })
	return nil
}

// list returns the next page. The last one is empty.
func (p *pass) list(ctx context.Context, query adapters.Query) (adapters.Page, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.window) == 0 {
		if err := p.fillWindow(ctx); err != nil {
			return adapters.Page{}, err
		}
	}
	if len(p.window) == 0 {
		return adapters.Page{}, cmp.Or(p.ownership.passedOver(), p.checkComplete())
	}

	page := adapters.Page{Next: "more"}
	length := min(max(query.Limit, 1), len(p.window))
	for _, r := range p.window[:length] {
		task, selected := p.d.listedTask(r, query)
		if selected && p.held[r.id()] != nil {
			page.Tasks = append(page.Tasks, task)
		}
	}
	p.window = slices.Delete(p.window, 0, length)
	return page, nil
}
