// Package dashboard serves web pages that show what is in queues and mend it.
//
// The pages are rendered on the server, and ask nothing of any other site. All
// their links are relative, so the handler mounts under any path that ends with
// a slash, whether or not that prefix is stripped.
package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// Options says who may use a dashboard, and for what. The zero value allows
// everything, to this machine alone.
type Options struct {
	// Password is asked of every client, with any user name. A client that
	// keeps giving wrong ones is slowed down.
	Password string

	// BehindLogin admits other machines without a password, because the
	// application lets only its operators reach the handler.
	BehindLogin bool

	// Hosts are the names, besides localhost, under which people reach the
	// dashboard. A request for any other is refused. They take effect only with
	// Password or BehindLogin.
	Hosts []string

	// ReadOnly offers no action, and refuses them all.
	ReadOnly bool

	// Queues are the only queues to show. By default, all that the inspector finds.
	Queues []string

	// Logger is told of each action.
	Logger *zap.Logger
}

type dashboard struct {
	Options
	inspector     *inspect.Inspector
	templates     *template.Template
	operations    operations
	failureCounts counter[inspect.Failures]
	keyCounts     counter[inspect.KeyReport]
	previews      counter[inspect.Preview]
	cursors       cursors
	trees         counter[*tree]
	login         *login // nil without a password
}

// New returns the dashboard as a handler.
func New(inspector *inspect.Inspector, options Options) http.Handler {
	return newDashboard(inspector, options)
}

func newDashboard(inspector *inspect.Inspector, options Options) *dashboard {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	d := &dashboard{Options: options, inspector: inspector, templates: parseTemplates()}
	d.cursors = newCursors(len(options.Queues) > 0)
	d.trees.limit, d.trees.patience = maxLargeTrees, largeTreePatience
	d.previews.limit, d.previews.maxRunning = maxPreviews, maxRunningPreviews
	if options.Password != "" {
		d.login = newLogin(options.Password)
	}
	return d
}

// handler answers a request, or returns an error for the error page.
type handler func(w http.ResponseWriter, r *http.Request) error

// route returns the handler of the last part of a path, and the method that it takes.
func (d *dashboard) route(name string) (handler, string) {
	switch name {
	case "":
		return d.overview, http.MethodGet
	case "tasks":
		return d.tasks, http.MethodGet
	case "task":
		return d.task, http.MethodGet
	case "download":
		return d.download, http.MethodGet
	case "failures":
		return d.failures, http.MethodGet
	case "keys":
		return d.keys, http.MethodGet
	case "key":
		return d.pauseKey, http.MethodPost
	case "workers":
		return d.workers, http.MethodGet
	case "jobs":
		return d.jobs, http.MethodGet
	case "new-schedule":
		return d.newSchedule, http.MethodGet
	case "add-schedule":
		return d.addSchedule, http.MethodPost
	case "change-schedule":
		return d.changeSchedule, http.MethodPost
	case "schedules":
		return d.schedules, http.MethodGet
	case "confirm":
		return d.confirmation, http.MethodGet
	case "progress":
		return d.progress, http.MethodGet
	case "stop":
		return d.stop, http.MethodPost
	case "act":
		return d.act, http.MethodPost
	}
	if _, ok := assets()[name]; ok {
		return serveAsset, http.MethodGet
	}
	return nil, ""
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !d.admit(w, r) {
		return
	}
	_, name := path.Split(r.URL.Path)
	handle, method := d.route(name)
	switch {
	case r.URL.Path == "": // a prefix was stripped, and relative links need the slash after it
		prefix, _, _ := strings.Cut(r.RequestURI, "?")
		redirect(w, "./"+path.Base(prefix)+"/")
	case handle == nil:
		http.Error(w, "There is no such page. The dashboard's own address ends with a slash.", http.StatusNotFound)
	case r.Method != method && (r.Method != http.MethodHead || method != http.MethodGet):
		w.Header().Set("Allow", method)
		http.Error(w, "This address takes only "+method+".", http.StatusMethodNotAllowed)
	default:
		if err := handle(w, r); err != nil {
			d.fail(w, r, err)
		}
	}
}

// redirect keeps the address relative, which [http.Redirect] does not.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}

// queueNames finds no queues, rather than an error, before there is a database. With an error it returns the names
// that it could find.
func (d *dashboard) queueNames(ctx context.Context) ([]string, error) {
	if len(d.Queues) > 0 {
		return d.Queues, nil
	}
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	names, err := d.inspector.Queues(ctx)
	if errors.Is(err, adapters.ErrNotFound) {
		return names, nil
	}
	return names, err
}

// queue opens only a queue that is shown, since a manager keeps what it opens.
func (d *dashboard) queue(ctx context.Context, name string) (*inspect.Queue, error) {
	names, err := d.queueNames(ctx)
	if !slices.Contains(names, name) {
		return nil, cmp.Or(err, fmt.Errorf("queue %.200q %w", name, adapters.ErrNotFound))
	}
	return d.inspector.Queue(name)
}

// reading is what one queue gave to a page about all of them. A queue that fails
// does not take the others with it.
type reading[T any] struct {
	Queue  string
	Offers inspect.Offers
	Value  T
	Err    error
}

// Unused tells whether the error means only that the queue has nothing to show: it
// has yet to be created, or runs its jobs inside the push.
func (r reading[T]) Unused() bool {
	return errors.Is(r.Err, adapters.ErrNotFound) || errors.Is(r.Err, errors.ErrUnsupported)
}

// readAll reads from every queue, several at a time. Its error says why there may be more queues than these.
func readAll[T any](ctx context.Context, d *dashboard, read func(context.Context, *inspect.Queue) (T, error)) ([]reading[T], error) {
	names, err := d.queueNames(ctx)
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	readings, turns := make([]reading[T], len(names)), make(chan struct{}, 64)
	var readers sync.WaitGroup
	for i, name := range names {
		turns <- struct{}{}
		readers.Go(func() {
			defer func() { <-turns }()
			r := reading[T]{Queue: name}
			var q *inspect.Queue
			if q, r.Err = d.inspector.Queue(name); r.Err == nil {
				r.Offers = q.Offers()
				r.Value, r.Err = read(ctx, q)
			}
			readings[i] = r
		})
	}
	readers.Wait()
	return readings, err
}
