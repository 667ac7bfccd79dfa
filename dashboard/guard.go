package dashboard

import (
	"crypto/sha256"
	"crypto/subtle"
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
	case !d.guarded() && !isLoopback(hostname(r.RemoteAddr)):
		http.Error(w, "This dashboard has no password, so it serves only its own machine.", http.StatusForbidden)
	case !d.serves(hostname(r.Host)):
		http.Error(w, "This dashboard does not answer to that host name. Add the name with --host, or to Options.Hosts.", http.StatusForbidden)
	case d.origins.Check(r) != nil:
		http.Error(w, "The request came from another site.", http.StatusForbidden)
	case !d.knowsPassword(r):
		header.Set("WWW-Authenticate", `Basic realm="slmq", charset="UTF-8"`)
		http.Error(w, "Give the dashboard's password, with any user name.", http.StatusUnauthorized)
	default:
		return true
	}
	return false
}

func (o Options) guarded() bool { return o.Password != "" || o.BehindLogin }

// serves keeps out a site that points its own name at this machine. No site can
// do that with a bare address.
func (d *dashboard) serves(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil && d.guarded() {
		return true
	}
	return host == "localhost" || isLoopback(host) || slices.ContainsFunc(d.Hosts, func(own string) bool { return hostname(own) == host })
}

func (d *dashboard) knowsPassword(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	given, wanted := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(d.Password))
	return d.Password == "" || subtle.ConstantTimeCompare(given[:], wanted[:]) == 1
}

// hostname returns a host without its port, in one spelling.
func hostname(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}
