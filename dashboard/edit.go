package dashboard

import (
	"context"
	"errors"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/text/parse"
)

// The fields of the edit form. Each has a hidden twin with the value that it started with.
const (
	priorityField = "new-priority"
	profileField  = "new-profile"
	timeField     = "new-time"
	delayField    = "new-delay"
	wasSuffix     = "-was"
)

type editField struct {
	Name, Label, Hint, Placeholder string
	Value, Was                     string
	Err                            error
	Focus                          bool
}

// fieldErrors is what is wrong with a form, by the names of the fields.
type fieldErrors map[string]error

func (fieldErrors) Error() string { return "nothing was changed: correct what is marked above" }

// editFields returns the fields that can work on the tasks, with the values that these share. A form that has
// come back with a problem keeps what was typed.
func editFields(ctx context.Context, q *inspect.Queue, req request, form url.Values, problem error) ([]editField, error) {
	tasks, err := q.Peek(ctx, req.IDs...)
	if err != nil {
		return nil, err
	}
	var fields []editField
	add := func(name, label, hint string, current func(adapters.Task) string) {
		field := editField{Name: name, Label: label, Hint: hint, Placeholder: "Unchanged", Was: shared(tasks, current)}
		field.Value = field.Was
		if form.Has(name) {
			field.Value, field.Was = form.Get(name), form.Get(name+wasSuffix)
		}
		fields = append(fields, field)
	}
	can, blocked := editable(q.Offers(), req, tasks)
	if can.Priority {
		add(priorityField, "Priority", "Higher runs first.", func(t adapters.Task) string { return strconv.Itoa(int(t.Priority)) })
	}
	if can.Profile {
		add(profileField, "Profile", "A worker may take only certain profiles.", func(t adapters.Task) string { return t.Profile })
	}
	none := func(adapters.Task) string { return "" }
	if can.Delay && blocked {
		add(delayField, "Delay", "Such as 10m or 2h. For a task that waits for others, it starts when they have finished.", none)
	} else if can.Delay {
		add(timeField, "Run at", "Such as 2027-01-31 15:04. It is in UTC, unless it has a zone.", dueTime)
		add(delayField, "Or run in", "Such as 10m or 2h, or 0 for now.", none)
	}

	problems, _ := errors.AsType[fieldErrors](problem)
	for i := range fields {
		fields[i].Err = problems[fields[i].Name]
	}
	if len(fields) > 0 {
		fields[max(slices.IndexFunc(fields, func(f editField) bool { return f.Err != nil }), 0)].Focus = true
	}
	return fields, nil
}

// editable returns what can be set on some of the tasks or, if none are known, on those of the request's status.
// It also tells whether any waits for other tasks, and so has a delay but no time.
func editable(offers inspect.Offers, req request, tasks []adapters.Task) (can inspect.Actions, blocked bool) {
	if len(tasks) == 0 {
		return offers.ActionsFor(req.Status), false
	}
	for i := range tasks {
		own := offers.OwnActions(&tasks[i])
		can.Priority, can.Profile, can.Delay = can.Priority || own.Priority, can.Profile || own.Profile, can.Delay || own.Delay
		blocked = blocked || own.Delay && tasks[i].Waits > 0
	}
	return can, blocked
}

// shared returns the value that all the tasks have, or else "".
func shared(tasks []adapters.Task, value func(adapters.Task) string) string {
	if len(tasks) == 0 || slices.ContainsFunc(tasks, func(t adapters.Task) bool { return value(t) != value(tasks[0]) }) {
		return ""
	}
	return value(tasks[0])
}

func dueTime(task adapters.Task) string {
	if !task.DueAt.After(time.Now()) {
		return ""
	}
	return task.DueAt.UTC().Format(time.DateTime + " UTC")
}

// parseChange takes only the fields of an edit that were changed, so that it undoes nothing that has happened since
// the form was made.
func parseChange(change adapters.Change, form url.Values) (adapters.Change, error) {
	problems := fieldErrors{}
	if change.Action != adapters.Edit {
		return change, nil
	}
	read := func(field string, set func(text string) error) {
		text := strings.TrimSpace(form.Get(field))
		if text == "" || text == form.Get(field+wasSuffix) {
			return
		}
		if err := set(text); err != nil {
			problems[field] = err
		}
	}
	read(priorityField, func(text string) error {
		priority, err := parse.Integer(text)
		if err != nil || priority < math.MinInt32 || priority > math.MaxInt32 {
			return errors.New("the priority must be a whole number from -2147483648 to 2147483647")
		}
		change.Priority = new(int32(priority))
		return nil
	})
	read(profileField, func(text string) error {
		change.Profile = &text
		return inspect.CheckProfile(text)
	})
	read(timeField, func(text string) error {
		at, err := parse.Time(text, time.UTC)
		change.Delay = new(max(time.Until(at), 0))
		return err
	})
	read(delayField, func(text string) error {
		if change.Delay != nil {
			return errors.New("change the time or give a delay, not both")
		}
		delay, err := parse.Duration(text)
		change.Delay = &delay
		return err
	})

	switch {
	case len(problems) > 0:
		return change, problems
	case change == adapters.Change{Action: change.Action}:
		return change, errors.New("change at least one field")
	}
	return change, nil
}
