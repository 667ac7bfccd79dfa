package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// longOperation is how long a change to all that match may take before it gets a page of progress.
const longOperation = time.Second

var errUnknownOperation = errors.New("this dashboard does not know the action. If it was restarted, the action " +
	"stopped with it, and what was done stays done")

// perform makes a change. A confirmation that is sent twice acts once, and both answers tell the same result.
func (d *dashboard) perform(w http.ResponseWriter, r *http.Request, q *inspect.Queue, req request, change adapters.Change) error {
	key, client := rand.Text(), r.RemoteAddr
	if r.PostForm.Get("confirmed") != "" {
		form := maps.Clone(r.PostForm)
		form.Del("until") // it appears when the count ends, which may be between two clicks
		key = elementID("action", form.Encode())
	}
	run := func(ctx context.Context, progress func(inspect.Outcome)) (outcome inspect.Outcome, err error) {
		if req.All {
			outcome, err = q.ChangeAll(ctx, change, req.Filter, progress)
		} else {
			outcome, err = q.ChangeTasks(ctx, change, req.IDs...)
		}
		d.failureCounts.reset()
		return outcome, d.record(client, req, outcome, err)
	}
	o := d.operations.start(r.Context(), key, req, run)

	var long <-chan time.Time
	if req.All {
		long = time.After(longOperation)
	}
	select {
	case <-long:
		redirect(w, link("progress", "id", key))
		return nil
	case <-o.done:
	}
	state := o.current()
	if state.Err == nil {
		redirectWithNotice(w, req.after(), req.notice(state.Outcome))
	}
	return req.failed(state.Err, state.Effect())
}

type progressPage struct {
	frame
	operationState
	Key, Back string
	Done      string // what has been done so far
	Again     string // the address of a new confirmation
	Stopped   bool   // by a person
}

// progress shows a running operation, or why it ended early. After a success it leads back.
func (d *dashboard) progress(w http.ResponseWriter, r *http.Request) error {
	key := r.FormValue("id")
	o := d.operations.find(key)
	if o == nil {
		return errUnknownOperation
	}
	state := o.current()
	if !state.Ended.IsZero() && state.Err == nil {
		redirectWithNotice(w, o.after(), o.notice(state.Outcome))
		return nil
	}
	page := progressPage{
		frame: d.frame(r, "tasks", "Working"), operationState: state, Key: key, Back: o.Back, Again: o.again(),
		Done: o.notice(state.Outcome), Stopped: errors.Is(state.Err, context.Canceled),
	}
	if state.Err != nil {
		page.Title, page.Still = "Stopped", "the action has ended"
	}
	return d.render(w, http.StatusOK, "progress.html", page)
}

func (d *dashboard) stop(w http.ResponseWriter, r *http.Request) error {
	key := r.URL.Query().Get("id")
	o := d.operations.find(key)
	if o == nil {
		return errUnknownOperation
	}
	o.stop()
	<-o.done
	redirect(w, link("progress", "id", key))
	return nil
}
