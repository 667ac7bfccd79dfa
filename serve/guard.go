package serve

import (
	"errors"
	"net/http"
	"strings"

	"github.com/slmq/go-slmq/internal/support/httpguard"
)

// longToken is the length from which a token is taken to be past guessing. Wrong ones are then not slowed
// down, or one client with an old token would lock out the others at its address.
const longToken = 20

func (o *Options) guard() httpguard.Guard {
	return httpguard.Guard{HasSecret: o.Token != "", BehindLogin: o.BehindLogin, Hosts: o.Hosts}
}

// admit returns why a request may not go on.
func (a *api) admit(w http.ResponseWriter, r *http.Request) error {
	switch err := a.guard().Check(w, r); {
	case errors.Is(err, httpguard.ErrNotLocal):
		return forbidden.errorf("%w, and this server has no token; set SLMQ_SERVE_TOKEN, or Options.Token or "+
			"Options.BehindLogin", err)
	case errors.Is(err, httpguard.ErrUnknownHost):
		return forbidden.errorf("%w, %.200q; add it with --host, or to Options.Hosts", err, r.Host)
	case err != nil:
		return forbidden.wrap(err)
	case a.Token == "":
		return nil
	}

	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := strings.EqualFold(scheme, "Bearer")
	right := given && httpguard.SameSecret(strings.TrimSpace(token), a.Token)
	switch {
	case given && len(a.Token) < longToken && !a.guesses.Allow(w, r, right):
		return tooManyGuesses.errorf("there were too many wrong tokens; try again in a few seconds")
	case !right:
		w.Header().Set("WWW-Authenticate", `Bearer realm="slmq"`)
		return unauthorized.errorf(`send the server's token, as "Authorization: Bearer TOKEN"`)
	}
	return nil
}
