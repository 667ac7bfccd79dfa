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
	case req.All || req.Action == adapters.Retry:
		req.Filter = req.For(req.Action)
	}
	return req, nil
}

// change returns the action without the values of an edit. The broker has one action for "Retry" and "Run now", so
// that takes the status too: neither button may do the other's work on a task that has moved on.
func (req request) change() adapters.Change {
	if req.Action == adapters.Retry {
		return adapters.Change{Action: req.Action, Status: req.Status}
	}
	return adapters.Change{Action: req.Action}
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
	change, err := parseChange(req.change(), r.PostForm)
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
	if start, err := q.Outline(ctx, req.IDs[0], smallTree); err == nil && start.Unread > 0 {
		return true // a large tree is counted in the background
	}
	preview, err := q.PreviewTasks(ctx, req.change(), req.IDs...)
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
