package httpguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// Port is an open TCP port.
type Port struct {
	// URL is where a client on this machine finds the port.
	URL string

	// Hosts are those of the guard, and the name under which the port was opened.
	Hosts []string

	listener net.Listener
}

// Listen opens an address. One that is not on loopback needs a secret, and without
// it is never opened. A host name needs a secret too, or a login in front. The error
// for either wraps errNoSecret.
func (g Guard) Listen(address string, errNoSecret error) (*Port, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("%w; write HOST:PORT, such as 127.0.0.1:9000", err)
	}
	if !g.HasSecret && !isLocal(address) {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, errNoSecret)
	}
	for _, name := range g.Hosts {
		if !g.admitsOthers() && !isLocal(name) {
			return nil, fmt.Errorf("cannot answer to the host %q: %w", name, errNoSecret)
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
	return &Port{URL: "http://" + own + "/", Hosts: append(slices.Clip(g.Hosts), own), listener: listener}, nil
}

// Serve answers requests until the context ends, which is no error, and closes the
// port. The contexts of the requests end with it, and their handlers have the grace
// period in which to answer.
func (p *Port) Serve(ctx context.Context, handler http.Handler, grace time.Duration) error {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       time.Minute,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	closed := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		defer close(closed)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close() // Serve reports what matters
		}
	})()
	if err := server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	<-closed
	return nil
}
