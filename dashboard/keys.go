package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/parse"
)

type keysPage struct {
	frame
	queueMenu
	inspect.KeyReport
	Queue  string
	Offers inspect.Offers

	Exact    bool      // every task is to be read
	Counting bool      // that is under way, and the report is a quick one meanwhile
	AsOf     time.Time // when the count of every task ended
}

// keysTable is the keys or the groups of a page.
type keysTable struct {
	keysPage
	Field string // "key" or "group", as the list of tasks takes it
	Rows  []inspect.KeyBacklog
	More  int
}

// ForQueue is for the menu of queues.
func (keysPage) ForQueue(queue string) string { return link("keys", "queue", queue) }

// Fields returns those of the form that pauses or resumes a key.
func (p keysPage) Fields(key string) url.Values {
	return url.Values{"queue": {p.Queue}, "key": {key}, "back": {p.Self}}
}

// Tables returns those that have rows.
func (p keysPage) Tables() (tables []keysTable) {
	for _, table := range []keysTable{{p, "key", p.Keys, p.MoreKeys}, {p, "group", p.Groups, p.MoreGroups}} {
		if len(table.Rows) > 0 {
			tables = append(tables, table)
		}
	}
	return tables
}

// Pauses tells whether the table's rows can be paused.
func (t keysTable) Pauses() bool { return t.Field == "key" && t.Fair && !t.ReadOnly }

// CanReadMore tells whether a count of every task would add to the report.
func (p keysPage) CanReadMore() bool { return p.Read < p.Tasks-p.InBroker }

func (d *dashboard) keys(w http.ResponseWriter, r *http.Request) (err error) {
	page := keysPage{frame: d.frame(r, "keys", "Keys"), Exact: r.FormValue("exact") != ""}
	page.Queue, page.queueMenu, err = d.chooseQueue(r, &page.frame)
	if page.Queue != "" {
		err = d.readKeys(r, &page)
	}
	if err != nil {
		return err
	}
	return d.render(w, http.StatusOK, "keys.html", page)
}

func (d *dashboard) readKeys(r *http.Request, page *keysPage) error {
	ctx, cancel := context.WithTimeout(r.Context(), liveTimeout)
	defer cancel()
	q, err := d.queue(ctx, page.Queue)
	if err != nil {
		return err
	}
	if page.Offers = q.Offers(); !page.Offers.Keys {
		return nil
	}
	if page.Exact {
		outdated := func(last counted[inspect.KeyReport]) bool { return time.Since(last.Ended) > restFactor*last.Took }
		count := d.keyCounts.get(q.Name(), outdated, func(ctx context.Context, _ func(inspect.KeyReport)) (inspect.KeyReport, error) {
			return q.Keys(ctx, inspect.KeysQuery{Exact: true})
		})
		page.KeyReport, page.AsOf, page.Counting, err = count.Value, count.Ended, count.Ended.IsZero(), count.Err
	}
	if !page.Exact || page.Counting {
		page.KeyReport, err = q.Keys(ctx, inspect.KeysQuery{})
	}
	if errors.Is(err, adapters.ErrNotFound) {
		return nil // the queue is configured, and nothing has used it yet
	}
	return err
}

// pauseKey pauses a key for the form's length or, without one, resumes it.
func (d *dashboard) pauseKey(w http.ResponseWriter, r *http.Request) error {
	if err := d.readForm(w, r); err != nil {
		return err
	}
	form := r.PostForm
	if !form.Has("key") {
		return badRequest("the form names no key")
	}
	q, err := d.queue(r.Context(), form.Get("queue"))
	if err != nil {
		return err
	}
	notice, err := switchKey(r.Context(), q, adapters.Action(form.Get("action")), form.Get("key"), form.Get("for"))
	d.Logger.Info("action from the dashboard", zap.String("action", form.Get("action")), zap.String("queue", q.Name()),
		zap.String("key", form.Get("key")), zap.String("client", r.RemoteAddr), zap.Error(err))
	if err != nil {
		return err
	}
	d.keyCounts.reset()
	redirectWithNotice(w, form.Get("back"), notice)
	return nil
}

// switchKey says what has really changed, since a job or another person may have come first.
func switchKey(ctx context.Context, q *inspect.Queue, action adapters.Action, key, lengthText string) (notice string, err error) {
	left, err := q.KeyPause(ctx, key)
	if err != nil {
		return "", err
	}
	tasks := fmt.Sprintf("tasks with the key %q in %s", key, q.Name())
	if key == "" {
		tasks = "tasks without a key in " + q.Name()
	}
	switch {
	case action == resume && left == 0:
		return "Nothing was changed: the " + tasks + " were not paused.", nil
	case action == resume:
		return "Resumed the " + tasks + ".", q.ResumeKey(ctx, key)
	case action != pause:
		return "", badRequest("a key cannot be given the action %.40q", action)
	}
	length, err := parse.Duration(lengthText)
	switch {
	case err != nil || length <= 0:
		return "", badRequest("%.40q is not the length of a pause", lengthText)
	case left > length:
		return "Nothing was changed: the " + tasks + " are paused for another " + span(left) + " already.", nil
	}
	return "Paused the " + tasks + " for " + span(length) + ".", q.PauseKey(ctx, key, length)
}
