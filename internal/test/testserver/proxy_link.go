package testserver

import (
	"bytes"
	"net"
	"sync/atomic"
	"time"
)

// link is one client's connection through a [Proxy].
type link struct {
	client, server *net.TCPConn
	stalled        atomic.Bool
}

// chunk is data on its way.
type chunk struct {
	data []byte
	due  time.Time
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}

// forward carries one direction until it ends. For each chunk, pass says how
// long to hold it, or that the link is to be closed instead.
func (l *link) forward(from, to *net.TCPConn, pass func([]byte) (time.Duration, bool)) {
	chunks := make(chan chunk, 256)
	go l.read(from, chunks, pass)
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			l.close()
		}
	}
	if !l.stalled.Load() {
		_ = to.CloseWrite() // the other direction may have more to say
	}
}

func (l *link) read(from *net.TCPConn, chunks chan<- chunk, pass func([]byte) (time.Duration, bool)) {
	defer close(chunks)
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if l.stalled.Load() {
			continue
		}
		delay, ok := pass(buffer[:n])
		if !ok {
			l.close()
			return
		}
		chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
