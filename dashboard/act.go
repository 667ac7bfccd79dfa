package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

const maxForm = 1 << 20

// The actions on a whole queue, beside those on tasks.
const (
	pause  adapters.Action = "pause"
	resume adapters.Action = "resume"
)

// request is what a form asks for: an action on the tasks with the ids or, with
// All, on every task of the selection.
type request struct {
	selection
	Action adapters.Action
	IDs    []string
	All    bool
	Back   string
}

func parseRequest(form url.Values) (req request, err error) {
	req = request{Action: adapters.Action(form.Get("action")), IDs: form["id"], All: form.Has("all"), Back: backTo(form.Get("back"), nil)}
	if req.selection, err = parseSelection(form); err != nil {
		return req, err
	}
	if until := form.Get("until"); until != "" {
		if req.Until, err = time.Parse(time.RFC3339Nano, until); err != nil {
			return req, badRequest("%.40q is not a time", until)
		}
	}
	switch {
	case pastTense(req.Action) == "":
		return req, badRequest("there is no action %.40q", req.Action)
	case req.Action != pause && req.Action != resume && req.All == (len(req.IDs) > 0):
		return req, badRequest("select some tasks first")
	case req.All:
		req.Filter = req.For(req.Action)
	}
	return req, nil
}

// form is the reverse of parseRequest, but for the bound in time.
func (req request) form() url.Values {
	form := req.Fields()
	form["action"], form["id"], form["back"] = []string{string(req.Action)}, req.IDs, []string{req.Back}
	if req.All {
		form.Set("all", "")
	}
	return form
}

func (d *dashboard) readRequest(r *http.Request, form url.Values) (*inspect.Queue, request, error) {
	if d.ReadOnly {
		return nil, request{}, errReadOnly
	}
	req, err := parseRequest(form)
	if err != nil {
		return nil, req, err
	}
	q, err := d.queue(r.Context(), req.Queue)
	if err != nil {
		return nil, req, err
	}
	return q, req, d.checkShown(r.Context(), q, req.IDs...)
}

// readForm reads the form of an action, unless the dashboard takes none.
func (d *dashboard) readForm(w http.ResponseWriter, r *http.Request) error {
	if d.ReadOnly {
		return errReadOnly
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		return badRequest("%v", err)
	}
	return nil
}

func (d *dashboard) act(w http.ResponseWriter, r *http.Request) error {
	if err := d.readForm(w, r); err != nil {
		return err
	}
	q, req, err := d.readRequest(r, r.PostForm)
	if err != nil {
		return req.failed(err, noEffect)
	}
	if req.Action == pause || req.Action == resume {
		set := q.Pause
		if req.Action == resume {
			set = q.Resume
		}
		if err := d.record(r.RemoteAddr, req, inspect.Outcome{}, set(r.Context())); err != nil {
			return err
		}
		redirectWithNotice(w, req.Back, req.notice(inspect.Outcome{}))
		return nil
	}
	if !r.PostForm.Has("confirmed") && needsConfirmation(r.Context(), q, req) {
		return req.failed(d.confirm(w, r, q, req, nil), noEffect)
	}
	change, err := parseChange(req.Action, r.PostForm)
	if err != nil {
		return req.failed(d.confirm(w, r, q, req, err), noEffect)
	}
	return d.perform(w, r, q, req, change)
}

// needsConfirmation is false only for the retry of one task. One id may stand for many: all that has failed below it.
func needsConfirmation(ctx context.Context, q *inspect.Queue, req request) bool {
	if len(req.IDs) != 1 || req.Action != adapters.Retry {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	preview, err := q.PreviewTasks(ctx, adapters.Change{Action: req.Action}, req.IDs...)
	return err != nil || preview.Tasks > 1
}

// record logs an action. To an error it adds what was done before it.
func (d *dashboard) record(client string, req request, outcome inspect.Outcome, err error) error {
	d.Logger.Info("action from the dashboard", zap.String("action", string(req.Action)), zap.String("queue", req.Queue),
		zap.Strings("ids", req.IDs), zap.Int("changed", outcome.Changed), zap.String("client", client), zap.Error(err))
	if err != nil && outcome.Changed+outcome.Unconfirmed > 0 {
		return fmt.Errorf("%s Then: %w", req.notice(outcome), err)
	}
	return err
}
