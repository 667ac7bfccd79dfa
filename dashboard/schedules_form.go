package dashboard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

type scheduleFormPage struct {
	frame
	queueMenu
	Token  string // tells this form from another with the same values
	Form   url.Values
	Errors map[string]error // by the name of the field; under "form" if it is no field's
}

// formField is what a template needs of one field.
type formField struct {
	Name, Value string
	Err         error
}

// Field returns the field of a name.
func (p scheduleFormPage) Field(name string) formField {
	return formField{name, p.Form.Get(name), p.Errors[name]}
}

// canSchedule also asks whether the queue's store exists, since a manager that only inspects creates none.
func (d *dashboard) canSchedule(ctx context.Context, queue string) bool {
	q, err := d.inspector.Queue(queue)
	if err != nil || !d.inspector.CanSchedule(queue) {
		return false
	}
	_, err = q.Throughput(ctx, time.Minute) // a small read from the store alone
	return !errors.Is(err, adapters.ErrNotFound)
}

// schedulableQueues fails if it finds none.
func (d *dashboard) schedulableQueues(ctx context.Context) (queueMenu, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	names, err := d.queueNames(ctx)
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !d.canSchedule(ctx, name) })
	if len(names) == 0 {
		return queueMenu{}, cmp.Or(err, badRequest("a schedule needs a queue whose store a push or a worker has created, "+
			"and the keys of one that is encrypted"))
	}
	return queueMenu{names, err}, nil
}

func (d *dashboard) scheduleForm(r *http.Request) (scheduleFormPage, error) {
	page := scheduleFormPage{frame: d.frame(r, "schedules", "Add a schedule"), Token: rand.Text(), Form: r.PostForm}
	page.Still = "this is a form"
	var err error
	page.queueMenu, err = d.schedulableQueues(r.Context())
	return page, err
}

func (d *dashboard) newSchedule(w http.ResponseWriter, r *http.Request) error {
	if d.ReadOnly {
		return errReadOnly
	}
	page, err := d.scheduleForm(r)
	if err != nil {
		return err
	}
	return d.render(w, http.StatusOK, "schedule_form.html", page)
}

// addSchedule shows the form again after any error, so that nothing has to be typed twice.
func (d *dashboard) addSchedule(w http.ResponseWriter, r *http.Request) error {
	if err := d.readForm(w, r); err != nil {
		return err
	}
	scheduler, err := d.inspector.Scheduler()
	if err != nil {
		return err
	}
	page, err := d.scheduleForm(r)
	schedule, errs := parseSchedule(r.PostForm)
	switch {
	case err != nil:
		page.Queues, errs["form"] = []string{schedule.Queue}, err
	case !slices.Contains(page.Queues, schedule.Queue):
		errs["queue"] = errors.New("choose one of the queues")
	case len(errs) == 0:
		err := d.actOnSchedule(r, "add", schedule.Name, func(ctx context.Context) error { return scheduler.Add(ctx, schedule) })
		if err == nil {
			redirectWithNotice(w, pageOfSchedule(r.Context(), scheduler, schedule.Name), "Added the schedule "+schedule.Name+".")
			return nil
		}
		field, cause := fieldOf(err)
		errs[field] = cause
	}
	page.Errors = errs
	return d.render(w, http.StatusBadRequest, "schedule_form.html", page)
}

// pageOfSchedule returns the first page if that has the name, and else a search for it.
func pageOfSchedule(ctx context.Context, scheduler *schedules.Scheduler, name string) string {
	first, _ := scheduler.List(ctx, schedules.Query{Limit: schedulesPerPage}) // the page itself tells of an error
	if first.Next == "" || name <= first.Next {
		return link("schedules")
	}
	return link("schedules", "prefix", name)
}

// fieldOf returns the field of the form that an error belongs beside, and what to say there.
func fieldOf(err error) (field string, cause error) {
	bad, ok := errors.AsType[*schedules.FieldError](err)
	switch {
	case !ok:
		return "form", err
	case bad.Field == "Cron" || bad.Field == "Every":
		return "when", bad.Err
	}
	return strings.ToLower(bad.Field), bad.Err
}

// parseSchedule returns the errors that it can see by itself, by field.
func parseSchedule(form url.Values) (schedules.Schedule, map[string]error) {
	errs := map[string]error{}
	get := func(field string) string { return strings.TrimSpace(form.Get(field)) }
	for _, field := range []string{"name", "when", "job"} {
		if get(field) == "" {
			errs[field] = errors.New("fill this in")
		}
	}
	schedule := schedules.Schedule{Name: get("name"), Zone: get("zone"), Queue: form.Get("queue")}
	if form.Has("overlap") {
		schedule.Overlap = schedules.OverlapSkip
	}
	if err := parseWhen(get("when"), &schedule); err != nil {
		errs["when"] = err
	}

	var options []slmq.Option
	if key := get("key"); key != "" {
		options = append(options, slmq.Key(key))
	}
	if group := get("group"); group != "" {
		options = append(options, slmq.Group(group))
	}
	schedule.Task = slmq.NewTask(get("job"), nil, options...)
	if text := get("payload"); text != "" {
		var payload json.RawMessage
		if err := json.Unmarshal([]byte(text), &payload); err != nil {
			errs["payload"] = fmt.Errorf("this is not JSON: %w; a text goes in double quotes", err)
		}
		schedule.Task = slmq.NewTask(get("job"), payload, options...)
	}
	return schedule, errs
}

// parseWhen reads a cron expression, or an interval such as "every 5m".
func parseWhen(text string, schedule *schedules.Schedule) error {
	rest, saysEvery := strings.CutPrefix(strings.ToLower(text), "every")
	every, err := parse.Duration(strings.TrimSpace(rest))
	switch {
	case err != nil && !saysEvery:
		schedule.Cron = text
	case err != nil:
		return err
	case every == 0:
		return errors.New("the interval must be above zero")
	default:
		schedule.Every = every
	}
	return nil
}
