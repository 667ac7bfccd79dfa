// Package httpguard holds what keeps strangers out of slmq's HTTP servers: the
// checks of a request's host and origin, the check of a secret, and a server that
// listens beyond loopback only if it has one.
package httpguard

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// The reasons for which [Guard.Check] refuses a request.
var (
	ErrNotLocal    = errors.New("the request came from another machine, or through a proxy")
	ErrUnknownHost = errors.New("the request names an unknown host")
	ErrCrossOrigin = errors.New("the request came from another site")
)

// Guard says which requests may reach a handler.
type Guard struct {
	// HasSecret and BehindLogin each admit other machines: the handler asks for a
	// secret, or the application has identified the client.
	HasSecret, BehindLogin bool

	// Hosts are the names, besides localhost, to which the handler answers.
	Hosts []string
}

// Check sets the headers that every answer needs, and returns why the request may
// not go on. The caller checks the secret.
func (g Guard) Check(w http.ResponseWriter, r *http.Request) error {
	header := w.Header()
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	var origins http.CrossOriginProtection
	switch {
	case !g.admitsOthers() && !fromThisMachine(r):
		return ErrNotLocal
	case !g.serves(hostname(r.Host)):
		return ErrUnknownHost
	case origins.Check(r) != nil:
		return ErrCrossOrigin
	}
	return nil
}

func (g Guard) admitsOthers() bool { return g.HasSecret || g.BehindLogin }

// proxyHeaders are those that proxies add to the requests that they pass on.
var proxyHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Via"}

// fromThisMachine tells a local client from a remote one, and from a local proxy
// that speaks for a remote one. A proxy shows by its headers, or by the host that
// it asks for.
func fromThisMachine(r *http.Request) bool {
	proxied := slices.ContainsFunc(proxyHeaders, func(name string) bool { return len(r.Header[name]) > 0 })
	return !proxied && isLoopback(hostname(r.RemoteAddr)) && isLocal(r.Host)
}

// serves keeps out a site that points its own name at this machine. No site can
// do that with a bare address.
func (g Guard) serves(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host == "localhost" || slices.ContainsFunc(g.Hosts, func(own string) bool { return hostname(own) == host })
}

// hostname returns a host without its port, in one spelling.
func hostname(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// isLocal tells whether a host, with or without a port, means this machine to every client.
func isLocal(host string) bool {
	name := hostname(host)
	return name == "localhost" || isLoopback(name)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}
