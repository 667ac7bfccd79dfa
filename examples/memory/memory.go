// Package memory is the smallest adapter that passes the suite, and a start for your own:
// it has delays and leases, but no listing, priorities or profiles. It imports only public
// packages. slmq's own tests use it too, since it works under testing/synctest.
package memory

import (
	"errors"
	"strings"
	"sync"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
)

// Adapter serves the URL "memory:".
type Adapter struct {
	// Server, if set, is shared by every connection. Otherwise each has its own.
	Server *Server
}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{"memory"} }

// Connect implements [adapters.Adapter].
func (a Adapter) Connect(url string, _ adapters.ConnectOptions) (adapters.Broker, error) {
	if !strings.HasPrefix(url, "memory:") {
		return nil, errors.New(`the URL does not start with "memory:"`)
	}
	if a.Server == nil {
		return &Server{}, nil
	}
	return a.Server, nil
}

// Server holds queues. Its zero value is ready for use.
type Server struct {
	mu     sync.Mutex
	queues map[string]*queue
}

// Open implements [adapters.Broker].
func (s *Server) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	return &driver{queue: s.queue(spec.Name), format: envelope.Or(spec.Format)}, nil
}

// Close implements [adapters.Broker]. The tasks stay.
func (*Server) Close() error { return nil }

// Put adds a body to a queue, as another program would.
func (s *Server) Put(name string, body []byte) {
	q := s.queue(name)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(body, 0)
}

func (s *Server) queue(name string) *queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queues == nil {
		s.queues = map[string]*queue{}
	}
	if s.queues[name] == nil {
		s.queues[name] = &queue{changed: make(chan struct{})}
	}
	return s.queues[name]
}
