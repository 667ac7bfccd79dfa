package dashboard

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"hash/fnv"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A client may give freeGuesses wrong passwords, and then one each guessInterval.
	freeGuesses   = 10
	guessInterval = 5 * time.Second

	// guessBuckets is how many allowances all addresses share. That bounds memory,
	// and also the guesses of someone who has any number of addresses.
	guessBuckets = 64

	knownBrowserCookie = "slmq-known-browser"
)

// login asks for the password, and slows down guessing.
type login struct {
	password string

	// knownBrowser is the cookie of those who have given the password. Their requests
	// are not slowed, so that a guesser behind the same proxy cannot lock them out.
	knownBrowser string

	mu      sync.Mutex
	guesses [guessBuckets]*rate.Limiter
}

func newLogin(password string) *login {
	l := &login{password: password, knownBrowser: rand.Text()}
	for i := range l.guesses {
		l.guesses[i] = rate.NewLimiter(rate.Every(guessInterval), freeGuesses)
	}
	return l
}

// admit answers a request that may not go on, and tells whether it may.
func (l *login) admit(w http.ResponseWriter, r *http.Request) bool {
	_, password, given := r.BasicAuth()
	right := sameSecret(password, l.password)
	cookie, err := r.Cookie(knownBrowserCookie)
	known := err == nil && sameSecret(cookie.Value, l.knownBrowser)

	switch {
	case given && !known && !l.allowGuess(r.RemoteAddr, right):
		w.Header().Set("Retry-After", strconv.Itoa(int(guessInterval.Seconds())))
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

// allowGuess tells whether a client may learn if its password is right, and charges
// it for a wrong one. A client with no guess left is refused even the right one: if
// only wrong ones were held up, a guesser would not need to wait for the answer.
func (l *login) allowGuess(remoteAddr string, right bool) bool {
	guesses := l.guesses[bucketOf(remoteAddr)]
	l.mu.Lock()
	defer l.mu.Unlock()
	if right {
		return guesses.Tokens() >= 1
	}
	return guesses.Allow()
}

// bucketOf counts an IPv6 client by its /64, all of which one machine may hold.
func bucketOf(remoteAddr string) uint32 {
	address, _ := netip.ParseAddr(hostname(remoteAddr)) // clients with no address share a bucket
	network := address.Unmap().AsSlice()
	hash := fnv.New32a()
	hash.Write(network[:min(len(network), 8)])
	return hash.Sum32() % guessBuckets
}

// sameSecret takes a time that tells nothing of the secret, not even its length.
func sameSecret(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}
