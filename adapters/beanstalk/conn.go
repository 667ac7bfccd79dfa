package beanstalk

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	client "github.com/beanstalkd/go-beanstalk"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// roundTimeout bounds a round trip whose context has no deadline.
	roundTimeout = 30 * time.Second

	// smallWrite fits any socket's buffer. A larger write can block until
	// replies are read, since the server reads no further before it has answered.
	smallWrite = 8 << 10

	bufferSize = 64 << 10
)

// conn pipelines commands: all that are asked go out in one write. Apart from
// close and closed, it is for one goroutine at a time.
//
// The client has no batches, and each of its calls writes and then waits. So a
// command is run on two clients: one that only writes, into a buffer, and
// later one that only reads.
type conn struct {
	pool   *pool
	socket net.Conn
	shut   atomic.Bool

	server stats // as it was when the connection opened

	writer, reader *client.Conn
	out            bytes.Buffer
	in             socketReader

	asked    []request
	failure  error
	cause    error // of a failure that may pass
	answered time.Time
}

type request struct {
	command command
	then    func(answer)
}

// oneWay is the connection that a client sees.
type oneWay struct {
	io.Reader
	io.Writer
}

func (oneWay) Close() error { return nil }

// socketReader remembers a failure, which the client reports as it does a
// refusal, and can mask with a line that was cut short.
type socketReader struct {
	io.Reader
	err error
}

func (r *socketReader) Read(p []byte) (n int, err error) {
	if n, err = r.Reader.Read(p); err != nil {
		r.err = err
	}
	return n, err
}

func newConn(p *pool, socket net.Conn) *conn {
	c := &conn{pool: p, socket: socket, in: socketReader{Reader: socket}}
	c.writer = client.NewConn(oneWay{bytes.NewReader(nil), &c.out})
	c.reader = client.NewConn(oneWay{bufio.NewReaderSize(&c.in, bufferSize), io.Discard})
	return c
}

// ask adds a command to the next round trip. Then, if not nil, gets its answer
// or the connection's failure, and may ask more.
func (c *conn) ask(cmd command, then func(answer)) {
	c.asked = append(c.asked, request{cmd, then})
}

// flush makes round trips until nothing more is asked. After an error the
// connection is closed.
func (c *conn) flush(ctx context.Context) error {
	for len(c.asked) > 0 {
		round := c.asked
		c.asked = nil
		c.roundTrip(ctx, round)
	}
	return c.failure
}

// call flushes with one more command, and returns its answer.
func (c *conn) call(ctx context.Context, cmd command) (result answer) {
	c.ask(cmd, func(a answer) { result = a })
	if err := c.flush(ctx); err != nil {
		return answer{err: err}
	}
	return result
}

func (c *conn) roundTrip(ctx context.Context, round []request) {
	var writing sync.WaitGroup
	if c.failure == nil {
		c.write(ctx, round, &writing)
	}
	for _, r := range round {
		if a := c.read(r.command); r.then != nil {
			r.then(a)
		}
	}
	writing.Wait()
	if c.out.Reset(); c.out.Cap() > 16*bufferSize {
		c.out = bytes.Buffer{}
	}
	c.answered = time.Now()
}

func (c *conn) write(ctx context.Context, round []request, writing *sync.WaitGroup) {
	for _, r := range round {
		r.command(c.writer)
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(roundTimeout)
	}
	_ = c.socket.SetDeadline(deadline) // fails only on a closed socket, as the write then does
	send := func() {
		if _, err := c.socket.Write(c.out.Bytes()); err != nil {
			c.close() // the read reports it
		}
	}
	if c.out.Len() <= smallWrite {
		send()
	} else {
		writing.Go(send)
	}
}

func (c *conn) read(cmd command) answer {
	if c.failure != nil {
		return answer{err: c.failure}
	}
	a := cmd(c.reader)
	switch {
	case c.in.err != nil || a.isServerTrouble():
		// Going on would take a reply that is missing for an empty tube. It may also
		// have been the reply to a "watch" that the client sent ahead of the command.
		c.cause = cmp.Or(c.in.err, a.err)
		c.failure = c.pool.failed(adapters.ErrUnreachable, c.cause)
	case a.put && buriedOnArrival(a.err) != 0:
		c.ask(remove(buriedOnArrival(a.err)), nil) // it would never run
		return answer{err: client.ConnError{Op: "put", Err: client.ErrOOM}}
	case !a.inStep():
		c.failure = fmt.Errorf("%s does not answer as beanstalkd does: %.200q", c.pool.address, a.err.Error())
	default:
		return a
	}
	c.close()
	return answer{err: c.failure}
}

// close makes the server free every job that the connection holds.
func (c *conn) close() {
	if !c.shut.Swap(true) {
		_ = c.socket.Close() // nothing is left to flush
		c.pool.forget(c)
	}
}

func (c *conn) closed() bool { return c.shut.Load() }
