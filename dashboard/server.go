package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/slmq/go-slmq/inspect"
)

// DefaultAddress is on loopback.
const DefaultAddress = "127.0.0.1:8077"

// ErrNoPassword refuses to serve other machines without a password.
var ErrNoPassword = errors.New("a dashboard that other machines can reach needs a password")

// Server is a dashboard with a port of its own.
type Server struct {
	listener net.Listener
	handler  http.Handler
	url      string
}

// Listen opens the address, such as [DefaultAddress]. One that is not on loopback
// needs a password, and without it is never opened. [Options.Hosts] need a password
// too, or [Options.BehindLogin].
func Listen(address string, inspector *inspect.Inspector, options Options) (*Server, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w; write an address such as %s", err, DefaultAddress)
	}
	if options.Password == "" && !isLocal(address) {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, ErrNoPassword)
	}
	for _, name := range options.Hosts {
		if !options.guarded() && !isLocal(name) {
			return nil, fmt.Errorf("cannot answer to the host %q: %w", name, ErrNoPassword)
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host = "localhost"
	}
	own := net.JoinHostPort(host, strconv.Itoa(bound.Port))
	options.Hosts = append(slices.Clip(options.Hosts), own)
	return &Server{listener: listener, handler: New(inspector, options), url: "http://" + own + "/"}, nil
}

// URL returns the address to open in a browser.
func (s *Server) URL() string { return s.url }

// Serve answers requests until the context ends, which is no error. It closes the port.
func (s *Server) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler:           s.handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports what matters
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
