package beanstalk

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	sharedConns = 4

	// A connection that has been quiet for this long is tried before a push goes
	// into it. Otherwise a push after a restart would end in doubt.
	trustFor = 250 * time.Millisecond
)

var errClosed = errors.New("the connections to beanstalkd have been closed")

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// pool opens all connections to one server, and lends out a few that hold no jobs.
type pool struct {
	network string
	address string
	connect dialFunc
	turns   chan struct{}

	mu   sync.Mutex
	open map[*conn]bool // nil once closed
	idle []*conn
}

func newPool(network, address string, connect dialFunc) *pool {
	return &pool{
		network: network, address: address, connect: connect,
		turns: make(chan struct{}, sharedConns), open: map[*conn]bool{},
	}
}

func (p *pool) failed(kind, cause error) error {
	return fmt.Errorf("%w: beanstalkd at %s: %w", kind, p.address, cause)
}

// dial opens a connection, which the caller closes.
func (p *pool) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	socket, err := p.connect(ctx, p.network, p.address)
	if err != nil {
		return nil, p.failed(adapters.ErrNotSent, err)
	}
	c := newConn(p, socket)
	if !p.remember(c) {
		c.close()
		return nil, errClosed
	}
	defer context.AfterFunc(ctx, c.close)()
	greeting := c.call(ctx, statsServer)
	if greeting.err != nil {
		c.close()
		return nil, c.unsent(greeting.err)
	}
	c.server = greeting.stats
	return c, nil
}

// with lends a shared connection to a function that reserves nothing.
func (p *pool) with(ctx context.Context, use func(*conn) error) error {
	if err := takeTurn(ctx, p.turns); err != nil {
		return p.failed(adapters.ErrNotSent, err)
	}
	defer func() { <-p.turns }()
	c, err := p.borrow(ctx)
	if err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, c.close)
	err = use(c)
	if stop() && !c.closed() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.idle = append(p.idle, c)
	}
	return err
}

// alone gives a function a connection of its own, whose end frees what it reserved.
func (p *pool) alone(ctx context.Context, use func(*conn) error) error {
	c, err := p.dial(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	defer context.AfterFunc(ctx, c.close)()
	return use(c)
}

func (p *pool) borrow(ctx context.Context) (*conn, error) {
	c := p.takeIdle()
	if c == nil {
		return p.dial(ctx)
	}
	if time.Since(c.answered) < trustFor {
		return c, nil
	}
	defer context.AfterFunc(ctx, c.close)()
	if c.call(ctx, peek(0)).missing() {
		return c, nil
	}
	return p.dial(ctx)
}

func (p *pool) takeIdle() (c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		c, p.idle = p.idle[last], p.idle[:last]
	}
	return c
}

func (p *pool) remember(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		p.open[c] = true
	}
	return p.open != nil
}

func (p *pool) forget(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, c)
}

func (p *pool) close() {
	p.mu.Lock()
	open := slices.Collect(maps.Keys(p.open))
	p.open, p.idle = nil, nil
	p.mu.Unlock()
	for _, c := range open {
		c.close()
	}
}

// takeTurn enters a semaphore, unless the context has ended or ends first.
func takeTurn(ctx context.Context, turns chan<- struct{}) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case turns <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
