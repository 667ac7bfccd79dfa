package dashboard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"path"

	"github.com/dustin/go-humanize"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/jsonview"
)

//go:embed assets templates
var files embed.FS

func parseTemplates() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"text":     visible,
		"line":     firstLine,
		"link":     link,
		"number":   humanize.Comma,
		"plural":   plural,
		"when":     when,
		"span":     span,
		"relative": relative,
		"percent":  percent,
		"title":    title,
		"comma":    func(n int) string { return humanize.Comma(int64(n)) },
		"summary":  summary,
		"attempt":  jsonview.Attempt,
		"count":    count,
		"id":       elementID,
		"assets":   assetNames,
		"sections": sections,

		"escapeFields": escapeFields,
	}).ParseFS(files, "templates/*.html"))
}

// section is an entry of the menu.
type section struct {
	Name string
	Page string
	Key  string // pressed after g, it opens the page
}

func sections() []section {
	return []section{
		{"overview", "", "o"},
		{"tasks", "tasks", "t"},
		{"failures", "failures", "f"},
		{"jobs", "jobs", "j"},
		{"keys", "keys", "k"},
		{"workers", "workers", "w"},
		{"schedules", "schedules", "s"},
	}
}

// frame is what every page has around its content. A page that holds an element with the attribute data-live keeps
// itself up to date, as assets/live.js describes.
type frame struct {
	Title      string
	Section    string // the entry of the menu to mark
	ReadOnly   bool
	Notice     string // what the last action did
	Self       string // the page's address, for an action to come back to
	Reloadable bool   // the page is not the answer to a form
	Still      string // why the page is not live, if it is not, in a few words
}

func (d *dashboard) frame(r *http.Request, section, title string) frame {
	_, name := path.Split(r.URL.Path)
	query := r.URL.Query()
	query.Del(noticeField)
	return frame{
		Title: title, Section: section, ReadOnly: d.ReadOnly, Notice: readNotice(r), Self: address(name, query),
		Reloadable: r.Method != http.MethodPost, Still: "reload to update",
	}
}

// isUpdate tells a page that updates itself from a person who opens it.
func isUpdate(r *http.Request) bool { return r.Header.Get("Slmq-Update") != "" }

// elementID returns an id for a row, by which an update finds the row again. The names may be any text.
func elementID(kind string, names ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", names))
	return fmt.Sprintf("%s-%x", kind, sum[:8])
}

// render writes nothing if the template fails.
func (d *dashboard) render(w http.ResponseWriter, status int, name string, page any) error {
	var out bytes.Buffer
	if err := d.templates.ExecuteTemplate(&out, name, page); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = out.WriteTo(w) // nothing can be done for a client that has left
	return nil
}

var errReadOnly = errors.New("this dashboard is read-only")

func badRequest(format string, args ...any) error {
	return fmt.Errorf("%w: %s", inspect.ErrInvalid, fmt.Sprintf(format, args...))
}

type errorPage struct {
	frame
	Err     error
	Back    string
	MayPass bool // asking again may succeed

	// These are for an action that has lost its broker.
	Effect effect
	Again  string
}

func (d *dashboard) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, heading := http.StatusInternalServerError, "Something went wrong"
	switch {
	case errors.Is(err, errReadOnly):
		status, heading = http.StatusForbidden, "Not allowed"
	case errors.Is(err, errUnknownOperation):
		status, heading = http.StatusNotFound, "Stopped"
	case errors.Is(err, adapters.ErrNotFound):
		status, heading = http.StatusNotFound, "Not found"
	case errors.Is(err, adapters.ErrWrongStatus), errors.Is(err, adapters.ErrDuplicate):
		status, heading = http.StatusConflict, "Nothing was changed"
	case errors.Is(err, inspect.ErrInvalid), errors.Is(err, errors.ErrUnsupported):
		status, heading = http.StatusBadRequest, "That cannot be done"
	case errors.Is(err, adapters.ErrUnreachable), errors.Is(err, context.DeadlineExceeded):
		status, heading = http.StatusServiceUnavailable, "The broker does not answer"
	}
	page := errorPage{frame: d.frame(r, "", heading), Err: err, Back: backTo(r.PostForm.Get("back"), nil)}
	page.MayPass = page.Reloadable && status != http.StatusBadRequest
	if r.Method == http.MethodPost && status == http.StatusServiceUnavailable {
		// The page gets a badge, but is not live: it would replace what it says before anyone had read that.
		page.Effect, page.Again = explain(err)
		page.Reloadable = true
	}
	if d.render(w, status, "error.html", page) != nil {
		http.Error(w, err.Error(), status)
	}
}

// link returns the address of a page, from keys and values. It leaves out empty values.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return address(page, query)
}

func address(page string, query url.Values) string {
	if len(query) == 0 {
		return "./" + page
	}
	return "./" + page + "?" + query.Encode()
}
