package dashboard

import (
	"errors"
	"net/http"

	"github.com/slmq/go-slmq/internal/support/httpguard"
)

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func (o Options) guard() httpguard.Guard {
	return httpguard.Guard{HasSecret: o.Password != "", BehindLogin: o.BehindLogin, Hosts: o.Hosts}
}

// admit answers a request that may not go on, and tells whether it may.
func (d *dashboard) admit(w http.ResponseWriter, r *http.Request) bool {
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("Referrer-Policy", "same-origin")

	var refusal string
	switch err := d.guard().Check(w, r); {
	case err == nil:
		return d.login == nil || d.login.admit(w, r)
	case errors.Is(err, httpguard.ErrNotLocal):
		refusal = "This dashboard has no password, so it serves only its own machine, as localhost and with no proxy. " +
			"Set SLMQ_DASHBOARD_PASSWORD, or Options.Password or Options.BehindLogin."
	case errors.Is(err, httpguard.ErrUnknownHost):
		refusal = "This dashboard does not answer to that host name. Add the name with --host, or to Options.Hosts."
	default:
		refusal = "The request came from another site."
	}
	http.Error(w, refusal, http.StatusForbidden)
	return false
}
