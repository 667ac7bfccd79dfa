package dashboard

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
)

// searchTimeout is how long a page looks for tasks before it shows what it has.
const searchTimeout = 60 * time.Millisecond

// selection is some tasks of a queue, as an address or a form names them.
type selection struct {
	Queue string
	inspect.Filter
}

func parseSelection(form url.Values) (s selection, err error) {
	s.Queue, s.Cause, s.Payloads = form.Get("queue"), form.Get("cause"), form.Get("payloads") != ""
	s.Job, s.Profile, s.Search = form.Get("job"), form.Get("profile"), strings.TrimSpace(form.Get("search"))
	s.Key, s.Group = form.Get("key"), form.Get("group")
	s.Status, err = inspect.ParseStatus(form.Get("status"))
	return s, err
}

// Fields is the reverse of parseSelection.
func (s selection) Fields() url.Values {
	fields := url.Values{}
	for key, value := range map[string]string{
		"queue": s.Queue, "status": string(s.Status), "job": s.Job, "profile": s.Profile, "key": s.Key, "group": s.Group,
		"cause": s.Cause, "search": s.Search,
	} {
		if value != "" {
			fields.Set(key, value)
		}
	}
	if s.Payloads {
		fields.Set("payloads", "on")
	}
	return fields
}

// Address returns that of the list of the tasks.
func (s selection) Address() string { return address("tasks", s.Fields()) }

// Narrowed tells whether there is a condition besides the status.
func (s selection) Narrowed() bool {
	return s.Job != "" || s.Profile != "" || s.Key != "" || s.Group != "" || s.Cause != "" || s.Search != ""
}

type tasksPage struct {
	frame
	queueMenu
	selection
	inspect.Matches
	Order  inspect.Order
	Cursor string
	Offers inspect.Offers
	State  queueState
	Lacks  error // why a part of the state is unknown

	actions []inspect.Actions // for each task

	// First means that no earlier page had a task, although there may be a cursor.
	First bool
}

// ForQueue is for the menu of queues.
func (p tasksPage) ForQueue(queue string) string {
	return link("tasks", "queue", queue, "search", p.Search, "job", p.Job)
}

// Live tells whether a look is cheap enough to be repeated.
func (p tasksPage) Live() bool { return p.Offers.Lists("") && !p.Narrowed() }

// Onward returns the address of the next page. A search that has found nothing yet takes its findings along.
func (p tasksPage) Onward() string {
	next := p.With("cursor", p.Next)
	if len(p.Tasks) > 0 {
		return next
	}
	return next + "&" + url.Values{
		"first":     {strconv.FormatBool(p.First)},
		"encrypted": {strconv.Itoa(p.Unsearched.Encrypted)},
		"offloaded": {strconv.Itoa(p.Unsearched.Offloaded)},
	}.Encode()
}

// With returns the address of the first page of this listing, with one field changed.
func (p tasksPage) With(key, value string) string {
	fields := p.Fields()
	if p.Order != inspect.Newest {
		fields.Set("order", string(p.Order))
	}
	if fields.Set(key, value); value == "" {
		fields.Del(key)
	}
	return address("tasks", fields)
}

// Actions returns what can be done to the tasks of this listing.
func (p tasksPage) Actions() []adapters.Action { return p.allowed(p.Offers.ActionsFor(p.Status)) }

// ActionsOn returns what may work on the task in a row.
func (p tasksPage) ActionsOn(row int) []adapters.Action {
	actions := p.actions[row]
	actions.RunNow = actions.RunNow && p.Status == adapters.Pending // elsewhere the button says "Retry"
	return p.allowed(actions)
}

func (p tasksPage) allowed(actions inspect.Actions) []adapters.Action {
	all := []adapters.Action{adapters.Retry, adapters.Edit, adapters.Cancel, adapters.Delete}
	return slices.DeleteFunc(all, func(action adapters.Action) bool { return p.ReadOnly || !actions.Allows(action) })
}

// Label returns the text of an action's button.
func (p tasksPage) Label(action adapters.Action) string { return actionLabel(action, p.Status) }

func (d *dashboard) tasks(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, form := r.Context(), r.URL.Query()
	page := tasksPage{frame: d.frame(r, "tasks", "Tasks"), Order: inspect.Newest, Cursor: form.Get("cursor")}
	if form.Get("order") == string(inspect.Oldest) {
		page.Order = inspect.Oldest
	}
	if page.selection, err = parseSelection(form); err != nil {
		return err
	}
	if page.Queue, page.queueMenu, err = d.chooseQueue(r, &page.frame); err != nil {
		return err
	}
	if page.Queue == "" {
		return d.render(w, http.StatusOK, "tasks.html", page)
	}
	q, err := d.queue(ctx, page.Queue)
	if err != nil {
		return err
	}
	if page.Search != "" && page.Cursor == "" {
		if task, err := q.Task(ctx, page.Search); err == nil && d.checkShown(ctx, q, task.ID) == nil {
			redirect(w, link("task", "queue", page.Queue, "id", task.ID))
			return nil
		}
	}
	if err := page.read(ctx, q); err != nil {
		return err
	}
	page.recall(form)
	return d.render(w, http.StatusOK, "tasks.html", page)
}

// recall adds what [tasksPage.Onward] took along.
func (p *tasksPage) recall(form url.Values) {
	encrypted, _ := strconv.Atoi(form.Get("encrypted")) // anything else counts as none
	offloaded, _ := strconv.Atoi(form.Get("offloaded"))
	p.Unsearched = p.Unsearched.Plus(inspect.Unsearched{Encrypted: encrypted, Offloaded: offloaded})
	p.First = p.Cursor == "" || form.Get("first") == "true"
}

func (p *tasksPage) read(ctx context.Context, q *inspect.Queue) (err error) {
	p.Title, p.Offers = p.Queue, q.Offers()
	if p.Status == "" && !p.Offers.Lists("") && len(p.Offers.Statuses) > 0 {
		p.Status = p.Offers.Statuses[0]
	}
	p.Still = "a search runs once"
	if !p.Narrowed() {
		p.Still = "this broker is costly to list"
	}

	counting, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	if p.Narrowed() { // a search may take many requests, and has no use for the backlog
		p.State.Stats, err = q.Stats(counting)
	} else {
		p.State, err = readState(counting, q)
	}
	switch {
	case p.State.Counts != nil:
		p.Lacks = err
	case errors.Is(err, adapters.ErrNotFound):
		return nil // the queue is configured, and nothing has used it yet
	case err != nil:
		return err
	}
	p.Matches, err = q.Search(ctx, inspect.Query{Filter: p.Filter, Order: p.Order, Cursor: p.Cursor, Patience: searchTimeout})
	if err != nil {
		return err
	}
	p.actions, err = q.ActionsForListed(ctx, p.Tasks...)
	return err
}
