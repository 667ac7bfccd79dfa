// Package serve is slmq's HTTP API, through which programs in any language push tasks, wait for them and
// cancel them, and an autoscaler reads the depths of queues. The file openapi.yaml describes it.
//
// To mount the handler below a path, strip that with [net/http.StripPrefix].
package serve

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/slmq/go-slmq/internal/support/httpguard"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/queuemanager"
)

// The defaults of [Options].
const (
	DefaultMaxBody        = 16 << 20
	DefaultIdempotencyFor = 24 * time.Hour
)

// Options says who may use the API, and within which bounds. The zero value serves every queue, to this
// machine alone.
type Options struct {
	// Token is asked of every client, as "Authorization: Bearer TOKEN".
	Token string

	// BehindLogin admits other machines without a token, because the application
	// lets only its own clients reach the handler.
	BehindLogin bool

	// Hosts are the names, besides localhost, under which clients reach the API. A
	// request for any other is refused. They take effect only with Token or BehindLogin.
	Hosts []string

	// Queues are the only queues that a request may name. By default, all that the manager has.
	Queues []string

	// MaxBody is the size of the largest push, in bytes, up to 1 GiB. The large bodies
	// that are in memory at once add up to four times as much at most.
	MaxBody int64

	// IdempotencyFor is how long an Idempotency-Key holds, from a millisecond to 365 days.
	IdempotencyFor time.Duration

	// Logger is told of cancellations, and of failures that are not the client's.
	Logger *zap.Logger
}

// complete fills in the defaults, and refuses values that are out of range.
func (o *Options) complete() error {
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	o.MaxBody = cmp.Or(o.MaxBody, DefaultMaxBody)
	o.IdempotencyFor = cmp.Or(o.IdempotencyFor, DefaultIdempotencyFor)
	switch {
	case o.MaxBody < 0 || o.MaxBody > 1<<30:
		return fmt.Errorf("serve: MaxBody is %d; it must be from 1 byte to 1 GiB, or 0 for the default", o.MaxBody)
	case o.IdempotencyFor < time.Millisecond || o.IdempotencyFor > 365*24*time.Hour:
		return fmt.Errorf("serve: IdempotencyFor is %v; it must be from 1ms to 365 days, or 0 for the default", o.IdempotencyFor)
	}
	return nil
}

type api struct {
	Options
	manager *queuemanager.Manager
	queues  openQueues
	mux     http.ServeMux
	guesses *httpguard.Guesses
	bodies  *semaphore.Weighted // the bytes that large bodies may take

	logFailure rate.Sometimes // an outage fails every request
}

// New returns the API as a handler. The manager stays the caller's to close.
func New(manager *queuemanager.Manager, options Options) (http.Handler, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	return newAPI(manager, options), nil
}

func newAPI(manager *queuemanager.Manager, options Options) *api {
	a := &api{Options: options, manager: manager, guesses: httpguard.NewGuesses()}
	a.bodies = semaphore.NewWeighted(roomFor * options.MaxBody)
	a.logFailure.Interval = time.Second
	for _, route := range routes {
		a.mux.HandleFunc(route.path, func(w http.ResponseWriter, r *http.Request) { a.fail(w, r, route.serve(a, w, r)) })
	}
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		a.fail(w, r, notFound.errorf("there is no path %.200q; /openapi.yaml lists them", r.URL.Path))
	})
	return a
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := a.admit(w, r); err != nil {
		a.fail(w, r, err)
		return
	}
	a.mux.ServeHTTP(w, r)
}

// route is an operation of the API. Its handler answers, or returns an error.
type route struct {
	method, path string
	parameters   []string // of the query
	handle       func(a *api, w http.ResponseWriter, r *http.Request, query url.Values) error
}

var routes = []route{
	{http.MethodPost, "/queues/{queue}/tasks", []string{"keep-result"}, (*api).push},
	{http.MethodGet, "/queues/{queue}/tasks/{id}", []string{"wait"}, (*api).show},
	{http.MethodPost, "/queues/{queue}/tasks/{id}/cancel", nil, (*api).cancel},
	{http.MethodGet, "/queues/{queue}/stats", nil, (*api).stats},
	{http.MethodGet, "/metrics", []string{"queue"}, (*api).metrics},
	{http.MethodGet, "/openapi.yaml", nil, (*api).describe},
}

func (route *route) serve(a *api, w http.ResponseWriter, r *http.Request) error {
	if r.Method != route.method && (r.Method != http.MethodHead || route.method != http.MethodGet) {
		w.Header().Set("Allow", route.method)
		return wrongMethod.errorf("this path takes only %s", route.method)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid.errorf("the query: %w", err)
	}
	for name := range query {
		if !slices.Contains(route.parameters, name) {
			return invalid.wrap(parse.Unknown("parameter", name, route.parameters))
		}
	}
	return route.handle(a, w, r, query)
}

//go:embed openapi.yaml
var openAPI []byte

func (*api) describe(w http.ResponseWriter, _ *http.Request, _ url.Values) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // only a client that has gone fails this
	return nil
}

// answer writes a value that is known to encode.
func answer(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // only a client that has gone fails this
}
