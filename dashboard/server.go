package dashboard

import (
	"context"
	"errors"

	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/support/httpguard"
)

// DefaultAddress is on loopback.
const DefaultAddress = "127.0.0.1:8077"

// ErrNoPassword refuses to serve other machines without a password.
var ErrNoPassword = errors.New("a dashboard that other machines can reach needs a password")

// Server is a dashboard with a port of its own.
type Server struct {
	port    *httpguard.Port
	handler *dashboard
}

// Listen opens the address, such as [DefaultAddress]. One that is not on loopback
// needs a password, and without it is never opened. [Options.Hosts] need a password
// too, or [Options.BehindLogin].
func Listen(address string, inspector *inspect.Inspector, options Options) (*Server, error) {
	port, err := options.guard().Listen(address, ErrNoPassword)
	if err != nil {
		return nil, err
	}
	options.Hosts = port.Hosts
	return &Server{port: port, handler: newDashboard(inspector, options)}, nil
}

// URL returns the address to open in a browser.
func (s *Server) URL() string { return s.port.URL }

// Serve answers requests until the context ends, which is no error. It closes the port, and stops the actions that
// are under way, each of which logs how far it came.
func (s *Server) Serve(ctx context.Context) error {
	defer s.handler.failureCounts.reset()
	defer s.handler.keyCounts.reset()
	defer s.handler.previews.reset()
	defer s.handler.trees.reset()
	defer s.handler.operations.stopAll()
	return s.port.Serve(ctx, s.handler, 0)
}
