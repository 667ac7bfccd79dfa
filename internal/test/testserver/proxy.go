package testserver

import (
	"bytes"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy stands between a client and a server, and misbehaves on request.
type Proxy struct {
	Addr string // host:port

	target      string
	latency     atomic.Int64 // of a round trip
	dropReplies atomic.Bool
	announced   atomic.Pointer[strings.Replacer]
	connections atomic.Int64
	running     sync.WaitGroup

	mu       sync.Mutex
	refusing bool
	links    map[*link]struct{}
	requests map[*link][]byte // nil unless it records
}

// NewProxy forwards a loopback port to the target until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target, links: map[*link]struct{}{}}
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.connections.Add(1)
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse()
		p.running.Wait()
	})
	return p
}

// Cut closes the open connections. New ones work.
func (p *Proxy) Cut() { p.eachLink((*link).close) }

// Stall makes the open connections swallow everything from now on, as a lost
// route does: neither side even learns that the other has closed. New ones work.
func (p *Proxy) Stall() { p.eachLink(func(l *link) { l.stalled.Store(true) }) }

// Refuse cuts the open connections, and resets new ones until [Proxy.Resume].
func (p *Proxy) Refuse() {
	p.mu.Lock()
	p.refusing = true
	p.mu.Unlock()
	p.Cut()
}

// DropReplies passes requests on, but closes a connection in place of its next
// reply, until [Proxy.Resume]. A new connection thus fails in its handshake, if
// the protocol has one.
func (p *Proxy) DropReplies() { p.dropReplies.Store(true) }

// Resume ends [Proxy.Refuse] and [Proxy.DropReplies].
func (p *Proxy) Resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusing = false
	p.dropReplies.Store(false)
}

// SetLatency lengthens every round trip. Pipelined requests wait together.
func (p *Proxy) SetLatency(roundTrip time.Duration) { p.latency.Store(int64(roundTrip)) }

// HideRedisGroup makes a client of a Cluster or of sentinels stay behind its proxies, one for each server.
// Where a reply gives the address of a server, they put that of its proxy.
func HideRedisGroup(proxies ...*Proxy) {
	var pairs []string
	for _, p := range proxies {
		host, serverPort, _ := net.SplitHostPort(p.target)
		_, proxyPort, _ := net.SplitHostPort(p.Addr)
		for _, beforePort := range []string{"\r\n:", "\r\n$5\r\n"} { // as a number and as text; both have five digits
			pairs = append(pairs, host+beforePort+serverPort, host+beforePort+proxyPort)
		}
	}
	replacer := strings.NewReplacer(pairs...)
	for _, p := range proxies {
		p.announced.Store(replacer)
	}
}

// Connections returns how many connections clients have made, refused ones too.
func (p *Proxy) Connections() int { return int(p.connections.Load()) }

// Record has the proxy keep what clients send from now on, for [Proxy.Requests].
func (p *Proxy) Record() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = map[*link][]byte{}
}

// Requests returns what has been recorded, one connection after another.
func (p *Proxy) Requests() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(p.requests))...)
}

func (p *Proxy) record(l *link, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requests != nil {
		p.requests[l] = append(p.requests[l], data...)
	}
}

func (p *Proxy) eachLink(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

func (p *Proxy) serve(client net.Conn) {
	l := p.connect(client)
	if l == nil {
		_ = client.(*net.TCPConn).SetLinger(0) // a reset is the nearest thing to a refusal
		_ = client.Close()
		return
	}
	var directions sync.WaitGroup
	directions.Go(func() {
		l.forward(l.client, l.server, func(data []byte) (time.Duration, bool) {
			p.record(l, data)
			return p.passRequest()
		})
	})
	directions.Go(func() { l.forward(l.server, l.client, p.passReply) })
	directions.Wait()
	l.close()

	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

// connect returns nil if the proxy or the target refuses.
func (p *Proxy) connect(client net.Conn) *link {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing {
		return nil
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return nil
	}
	l := &link{client: client.(*net.TCPConn), server: server.(*net.TCPConn)}
	p.links[l] = struct{}{}
	return l
}

func (p *Proxy) passRequest() (time.Duration, bool) { return 0, true }

// Replies bear all of the latency, since each timer adds an error of its own.
func (p *Proxy) passReply(data []byte) (time.Duration, bool) {
	if replacer := p.announced.Load(); replacer != nil && bytes.Contains(data, []byte("127.0.0.1")) {
		copy(data, replacer.Replace(string(data)))
	}
	return time.Duration(p.latency.Load()), !p.dropReplies.Load()
}
