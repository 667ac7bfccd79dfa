package slmq

import (
	"context"
	"errors"
	"fmt"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// A parcel is sent once it holds this much.
const (
	parcelTasks = 1000
	parcelBytes = 8 << 20
)

var errEarlierPart = fmt.Errorf("%w: an earlier part of the batch failed", adapters.ErrNotSent)

// shipment is one call of PushTasks. It gathers a parcel for each queue, and
// fills the next while one is on its way.
type shipment struct {
	pusher *Pusher
	ctx    context.Context
	ids    []string
	errs   []error

	routes   []*route // in the order of their first task
	open     map[*route]*parcel
	underWay *parcel
}

// parcel is the tasks that go to one queue in one write.
type parcel struct {
	route    *route
	messages []adapters.Message
	entries  []int // the place of each in the shipment
	bytes    int
	down     bool // the broker did not answer for an earlier parcel
	results  chan []error
}

func (s *shipment) add(entry int, r *route, m adapters.Message) {
	p := s.open[r]
	if p == nil {
		if s.open == nil {
			s.open = map[*route]*parcel{}
		}
		p = &parcel{route: r}
		s.open[r], s.routes = p, append(s.routes, r)
	}
	p.messages, p.entries, p.bytes = append(p.messages, m), append(p.entries, entry), p.bytes+len(m.Payload)
	if len(p.messages) == parcelTasks || p.bytes >= parcelBytes {
		s.dispatch(p)
	}
}

// dispatch sends an open parcel once the one before it has arrived.
func (s *shipment) dispatch(p *parcel) {
	s.await()
	size := min(len(p.messages), len(s.ids)-1-p.entries[len(p.entries)-1])
	s.open[p.route] = &parcel{route: p.route, down: p.down, messages: make([]adapters.Message, 0, size), entries: make([]int, 0, size)}
	s.underWay, p.results = p, make(chan []error, 1)
	switch {
	case p.down:
		p.results <- batch.Fail(len(p.messages), errEarlierPart)
	case size == 0 || p.route.can.Inline || p.route.Offline != nil: // jobs run on the caller's goroutine
		p.results <- p.route.send(s.ctx, p.messages)
	default:
		go func() { p.results <- p.route.send(s.ctx, p.messages) }()
	}
}

func (s *shipment) await() {
	p := s.underWay
	if p == nil {
		return
	}
	results := <-p.results
	for i, entry := range p.entries {
		id, err := s.pusher.pushed(s.ctx, p.route, &p.messages[i], batch.At(results, i))
		s.record(entry, id, err)
	}
	// The rest do not each wait for a broker that is down, unless they can run offline.
	if errors.Is(batch.At(results, len(p.entries)-1), ErrUnreachable) && p.route.Offline == nil && !p.route.can.Inline {
		s.open[p.route].down = true
	}
	s.underWay = nil
}

func (s *shipment) record(entry int, id string, err error) {
	s.ids[entry], s.errs = id, batch.Set(s.errs, len(s.ids), entry, err)
}

func (s *shipment) finish() {
	for _, r := range s.routes {
		if p := s.open[r]; len(p.messages) > 0 {
			s.dispatch(p)
		}
	}
	s.await()
}
