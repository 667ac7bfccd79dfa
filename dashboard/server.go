package dashboard

import (
	"context"
	"errors"
	"net/http"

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
	handler http.Handler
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
	return &Server{port: port, handler: New(inspector, options)}, nil
}

// URL returns the address to open in a browser.
func (s *Server) URL() string { return s.port.URL }

// Serve answers requests until the context ends, which is no error. It closes the port.
func (s *Server) Serve(ctx context.Context) error { return s.port.Serve(ctx, s.handler, 0) }
