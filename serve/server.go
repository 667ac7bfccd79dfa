package serve

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/slmq/go-slmq/internal/support/httpguard"
	"github.com/slmq/go-slmq/queuemanager"
)

// DefaultAddress is on loopback.
const DefaultAddress = "127.0.0.1:8078"

// grace is how long a server that is stopping waits for the pushes that are under way.
const grace = 20 * time.Second

// ErrNoToken refuses to serve other machines without a token.
var ErrNoToken = errors.New("an API that other machines can reach needs a token")

// Server is the API with a port of its own.
type Server struct {
	port    *httpguard.Port
	handler http.Handler
}

// Listen opens the address, such as [DefaultAddress]. One that is not on loopback needs a token, and without
// it is never opened. [Options.Hosts] need a token too, or [Options.BehindLogin].
func Listen(address string, manager *queuemanager.Manager, options Options) (*Server, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	port, err := options.guard().Listen(address, ErrNoToken)
	if err != nil {
		return nil, err
	}
	options.Hosts = port.Hosts
	return &Server{port: port, handler: newAPI(manager, options)}, nil
}

// URL returns the API's address, with a slash at its end.
func (s *Server) URL() string { return s.port.URL }

// Serve answers requests until the context ends, which is no error. It then closes the port, ends the waits
// for tasks, and gives the pushes that are under way 20 seconds.
func (s *Server) Serve(ctx context.Context) error { return s.port.Serve(ctx, s.handler, grace) }
