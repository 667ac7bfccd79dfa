package httpguard

import (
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
	// A client may give freeGuesses wrong secrets, and then one each guessInterval.
	freeGuesses   = 10
	guessInterval = 5 * time.Second

	// guessBuckets is how many allowances all addresses share. That bounds memory,
	// and also the guesses of someone who has any number of addresses.
	guessBuckets = 64
)

// SameSecret takes a time that tells nothing of the secret, not even its length.
func SameSecret(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// Guesses slows down the guessing of a secret.
type Guesses struct {
	mu      sync.Mutex
	buckets [guessBuckets]*rate.Limiter
}

// NewGuesses gives every client its full allowance.
func NewGuesses() *Guesses {
	g := &Guesses{}
	for i := range g.buckets {
		g.buckets[i] = rate.NewLimiter(rate.Every(guessInterval), freeGuesses)
	}
	return g
}

// Allow tells whether a client may learn if its secret is right, and charges it for
// a wrong one. If it may not, Allow sets Retry-After.
//
// A client with no guess left is refused even the right secret: if only wrong ones
// were held up, a guesser would not need to wait for the answer.
func (g *Guesses) Allow(w http.ResponseWriter, r *http.Request, right bool) bool {
	bucket := g.buckets[bucketOf(r.RemoteAddr)]
	g.mu.Lock()
	defer g.mu.Unlock()
	if right && bucket.Tokens() >= 1 || !right && bucket.Allow() {
		return true
	}
	w.Header().Set("Retry-After", strconv.Itoa(int(guessInterval.Seconds())))
	return false
}

// bucketOf counts an IPv6 client by its /64, all of which one machine may hold.
func bucketOf(remoteAddr string) uint32 {
	address, _ := netip.ParseAddr(hostname(remoteAddr)) // clients with no address share a bucket
	network := address.Unmap().AsSlice()
	hash := fnv.New32a()
	hash.Write(network[:min(len(network), 8)])
	return hash.Sum32() % guessBuckets
}
