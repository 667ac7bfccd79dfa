package dashboard

import (
	"crypto/rand"
	"net/http"

	"github.com/slmq/go-slmq/internal/support/httpguard"
)

const knownBrowserCookie = "slmq-known-browser"

// login asks for the password, and slows down guessing.
type login struct {
	password string
	guesses  *httpguard.Guesses

	// knownBrowser is the cookie of those who have given the password. Their requests
	// are not slowed, so that a guesser behind the same proxy cannot lock them out.
	knownBrowser string
}

func newLogin(password string) *login {
	return &login{password: password, guesses: httpguard.NewGuesses(), knownBrowser: rand.Text()}
}

// admit answers a request that may not go on, and tells whether it may.
func (l *login) admit(w http.ResponseWriter, r *http.Request) bool {
	_, password, given := r.BasicAuth()
	right := httpguard.SameSecret(password, l.password)
	cookie, err := r.Cookie(knownBrowserCookie)
	known := err == nil && httpguard.SameSecret(cookie.Value, l.knownBrowser)

	switch {
	case given && !known && !l.guesses.Allow(w, r, right):
		http.Error(w, "There were too many wrong passwords. Try again in a few seconds.", http.StatusTooManyRequests)
		return false
	case !right:
		w.Header().Set("WWW-Authenticate", `Basic realm="slmq", charset="UTF-8"`)
		http.Error(w, "Give the dashboard's password, with any user name.", http.StatusUnauthorized)
		return false
	}
	if !known {
		http.SetCookie(w, &http.Cookie{
			Name: knownBrowserCookie, Value: l.knownBrowser, HttpOnly: true, SameSite: http.SameSiteLaxMode,
		})
	}
	return true
}
