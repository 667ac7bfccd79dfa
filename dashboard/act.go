package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/parse"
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
	switch {
	case pastTense(req.Action) == "":
		return req, badRequest("there is no action %.40q", req.Action)
	case req.Action != pause && req.Action != resume && req.All == (len(req.IDs) > 0):
		return req, badRequest("select some tasks first")
	case req.Action == adapters.Retry && req.All && req.Status == "":
		req.Status = adapters.Failed
	}
	return req, nil
}

func (d *dashboard) act(w http.ResponseWriter, r *http.Request) error {
	if d.ReadOnly {
		return errReadOnly
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxForm)
	if err := r.ParseForm(); err != nil {
		return badRequest("%v", err)
	}
	req, err := parseRequest(r.PostForm)
	if err != nil {
		return err
	}
	q, err := d.queue(r.Context(), req.Queue)
	if err != nil {
		return err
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
	// A retry of chosen tasks is the only action that needs no second look.
	if !r.PostForm.Has("confirmed") && (req.All || req.Action != adapters.Retry) {
		return d.confirm(w, r, q, req, nil)
	}
	change, err := parseChange(req.Action, r.PostForm)
	if err != nil {
		return d.confirm(w, r, q, req, err)
	}
	return d.perform(w, r, q, req, change)
}

func parseChange(action adapters.Action, form url.Values) (adapters.Change, error) {
	change := adapters.Change{Action: action}
	if text := strings.TrimSpace(form.Get("new-priority")); text != "" {
		priority, err := parse.Integer(text)
		if err != nil || priority < math.MinInt32 || priority > math.MaxInt32 {
			return change, errors.New("the priority must be a whole number from -2147483648 to 2147483647")
		}
		change.Priority = new(int32(priority))
	}
	if text := strings.TrimSpace(form.Get("new-profile")); text != "" {
		change.Profile = &text
	}
	if text := strings.TrimSpace(form.Get("new-delay")); text != "" {
		delay, err := parse.Duration(text)
		if err != nil {
			return change, err
		}
		change.Delay = &delay
	}
	if action == adapters.Edit && change == (adapters.Change{Action: action}) {
		return change, errors.New("fill in at least one field")
	}
	return change, nil
}

// changeSome passes over tasks that have moved on, unless all of them have.
func changeSome(ctx context.Context, q *inspect.Queue, change adapters.Change, ids []string) (inspect.Outcome, error) {
	var outcome inspect.Outcome
	errs := q.Change(ctx, change, ids...)
	if err := outcome.Add(ids, errs); err != nil || outcome.Changed > 0 {
		return outcome, err
	}
	return outcome, batch.First(errs)
}

type confirmPage struct {
	frame
	request
	Offers  inspect.Offers
	Subject string
	Token   string // tells this confirmation from another of the same action
	Form    url.Values
	Err     error
}

// confirm asks before an action, and takes the values of an edit.
func (d *dashboard) confirm(w http.ResponseWriter, r *http.Request, q *inspect.Queue, req request, problem error) error {
	page := confirmPage{request: req, Offers: q.Offers(), Subject: plural(len(req.IDs), "task"), Form: r.PostForm, Err: problem}
	page.Token = rand.Text()
	if req.All {
		page.Subject = strings.Join(strings.Fields("all "+string(req.Status)+" tasks"), " ")
		if req.Narrowed() {
			page.Subject += " that match"
		}
	}
	page.frame = d.frame(r, "tasks", title(req.Action)+" "+page.Subject)
	if problem != nil {
		return d.render(w, http.StatusBadRequest, "confirm.html", page)
	}
	return d.render(w, http.StatusOK, "confirm.html", page)
}

// record logs an action. To an error it adds what was done before it.
func (d *dashboard) record(client string, req request, outcome inspect.Outcome, err error) error {
	d.Logger.Info("action from the dashboard", zap.String("action", string(req.Action)), zap.String("queue", req.Queue),
		zap.Strings("ids", req.IDs), zap.Int("changed", outcome.Changed), zap.String("client", client), zap.Error(err))
	if err != nil && outcome.Changed > 0 {
		return fmt.Errorf("%s Then: %w", req.notice(outcome), err)
	}
	return err
}
