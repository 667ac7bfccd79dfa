package redis

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"time"
)

// slowHandshake is how long a TLS handshake takes before the port is suspected of being plain.
const slowHandshake = 500 * time.Millisecond

var errNoTLS = errors.New("the port does not speak TLS: write redis:// for rediss://, or give the server's TLS port")

// connect opens a connection to a server, which for TLS must prove to be either the
// host that was dialled or the URL's. Sentinels and Cluster nodes usually announce
// IP addresses, while their certificates hold only the service's name.
func (c config) connect(ctx context.Context, network, addr string) (net.Conn, error) {
	if c.tls == nil {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	dialled, _, _ := net.SplitHostPort(addr)
	named, _, _ := net.SplitHostPort(c.addrs[0])
	names := []string{dialled, named}
	if net.ParseIP(dialled) != nil {
		slices.Reverse(names) // the likelier one first
	}
	conn, err := c.connectTLS(ctx, addr, names[0])
	if !isForAnotherHost(err) || names[0] == names[1] {
		return conn, err
	}
	conn, secondErr := c.connectTLS(ctx, addr, names[1])
	if isForAnotherHost(secondErr) {
		return nil, err // this one lists the certificate's names
	}
	return conn, secondErr
}

func isForAnotherHost(err error) bool {
	_, mismatch := errors.AsType[x509.HostnameError](err)
	return mismatch
}

func (c config) connectTLS(ctx context.Context, addr, serverName string) (net.Conn, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A plain port takes the handshake for the start of a command, and waits for the rest.
	probe := time.AfterFunc(slowHandshake, func() {
		if answersInPlainText(ctx, addr) {
			cancel(errNoTLS)
		}
	})
	defer probe.Stop()

	config := c.tls.Clone()
	config.ServerName = serverName
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if notTLS || err != nil && errors.Is(context.Cause(ctx), errNoTLS) {
		return nil, errNoTLS
	}
	return conn, err
}

// answersInPlainText sends a PING, and nothing secret, on a connection of its own.
func answersInPlainText(ctx context.Context, addr string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := conn.Write([]byte("PING\r\n")); err != nil {
		return false
	}
	var first [1]byte
	_, err = conn.Read(first[:])
	return err == nil && (first[0] == '+' || first[0] == '-')
}
