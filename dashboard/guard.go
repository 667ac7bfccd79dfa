package dashboard

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// admit answers a request that may not go on, and tells whether it may.
func (d *dashboard) admit(w http.ResponseWriter, r *http.Request) bool {
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	switch {
	case !d.guarded() && !fromThisMachine(r):
		http.Error(w, "This dashboard has no password, so it serves only its own machine, as localhost and with no proxy. "+
			"Set SLMQ_DASHBOARD_PASSWORD, or Options.Password or Options.BehindLogin.", http.StatusForbidden)
	case !d.serves(hostname(r.Host)):
		http.Error(w, "This dashboard does not answer to that host name. Add the name with --host, or to Options.Hosts.", http.StatusForbidden)
	case d.origins.Check(r) != nil:
		http.Error(w, "The request came from another site.", http.StatusForbidden)
	default:
		return d.login == nil || d.login.admit(w, r)
	}
	return false
}

func (o Options) guarded() bool { return o.Password != "" || o.BehindLogin }

// proxyHeaders are those that proxies add to the requests that they pass on.
var proxyHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Via"}

// fromThisMachine tells a local client from a remote one, and from a local proxy
// that speaks for a remote one. A proxy shows by its headers, or by the host that
// it asks for.
func fromThisMachine(r *http.Request) bool {
	proxied := slices.ContainsFunc(proxyHeaders, func(name string) bool { return len(r.Header.Values(name)) > 0 })
	return !proxied && isLoopback(hostname(r.RemoteAddr)) && isLocal(r.Host)
}

// serves keeps out a site that points its own name at this machine. No site can
// do that with a bare address.
func (d *dashboard) serves(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	return host == "localhost" || slices.ContainsFunc(d.Hosts, func(own string) bool { return hostname(own) == host })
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
