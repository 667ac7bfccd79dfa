package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// Each confirmation has a count of its own, which may read a whole queue.
const (
	maxRunningPreviews = 3
	maxPreviews        = 100
)

type confirmPage struct {
	frame
	request
	Preview  inspect.Preview
	Counting bool
	Recount  string // the address of a new confirmation, if the count of this one was stopped
	Token    string // tells this confirmation from another of the same action
	Edit     []editField
	Err      error
}

// Nothing tells whether the action is known to change no task.
func (p confirmPage) Nothing() bool {
	return p.Preview.Tasks == 0 && !p.Preview.Partial && !p.Preview.Estimated
}

// Bound returns the time after which tasks are not part of the count, and so not of the action.
func (p confirmPage) Bound() string {
	if !p.All || p.Preview.Until.IsZero() {
		return ""
	}
	return p.Preview.Until.UTC().Format(time.RFC3339Nano)
}

// confirmation is the address from which a confirmation updates its count.
func (d *dashboard) confirmation(w http.ResponseWriter, r *http.Request) error {
	q, req, err := d.readRequest(r, r.URL.Query())
	if err != nil {
		return err
	}
	return d.confirm(w, r, q, req, nil)
}

// confirm asks before an action, and takes the values of an edit. A long count goes on while the page is open.
func (d *dashboard) confirm(w http.ResponseWriter, r *http.Request, q *inspect.Queue, req request, problem error) error {
	page := confirmPage{request: req, Err: problem}
	page.Token = cmp.Or(r.FormValue("confirmed"), rand.Text())
	fields := req.form()
	fields.Set("confirmed", page.Token)

	once := func(counted[inspect.Preview]) bool { return false }
	count := d.previews.get(fields.Encode(), once, func(ctx context.Context, progress func(inspect.Preview)) (inspect.Preview, error) {
		change := req.change()
		if req.All {
			return q.PreviewAll(ctx, change, req.Filter, progress)
		}
		return q.PreviewTasks(ctx, change, req.IDs...)
	})
	if count.Err != nil {
		return count.Err
	}
	page.Preview, page.Counting = count.Value, count.Counting
	page.Preview.Partial = page.Preview.Partial || count.Counting || count.Stopped
	if count.Stopped {
		page.Recount = req.again()
	}

	if req.Action == adapters.Edit {
		var err error
		if page.Edit, err = editFields(r.Context(), q, req, r.PostForm, problem); err != nil {
			return err
		}
	}

	heading := req.verb(page.Preview.Count())
	if page.Nothing() {
		heading = "No task to " + strings.ToLower(req.label())
	}
	page.frame = d.frame(r, "tasks", heading)
	if problem != nil {
		return d.render(w, http.StatusBadRequest, "confirm.html", page)
	}
	page.Self, page.Reloadable, page.Still = address("confirm", fields), true, "counted once"
	return d.render(w, http.StatusOK, "confirm.html", page)
}

// label names the action as its button does.
func (req request) label() string { return actionLabel(req.Action, req.Status) }

// verb puts the tasks into the action's name, as in "Run 3 tasks now".
func (req request) verb(tasks string) string {
	verb, rest, _ := strings.Cut(req.label(), " ")
	return strings.TrimSpace(verb + " " + tasks + " " + rest)
}

func actionLabel(action adapters.Action, status adapters.Status) string {
	if action == adapters.Retry && status == adapters.Pending {
		return "Run now"
	}
	return title(action)
}
