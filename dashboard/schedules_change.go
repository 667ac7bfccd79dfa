package dashboard

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/schedules"
)

// scheduleAction is what a button in a schedule's row does.
type scheduleAction struct {
	do     func(*schedules.Scheduler, context.Context, string) error
	notice string // has a place for the schedule's name
	button string // of its confirmation, if it needs one
}

func scheduleActions() map[string]scheduleAction {
	run := func(scheduler *schedules.Scheduler, ctx context.Context, name string) error {
		_, err := scheduler.Run(ctx, name)
		return err
	}
	return map[string]scheduleAction{
		"pause":  {(*schedules.Scheduler).Pause, "Paused the schedule %s.", ""},
		"resume": {(*schedules.Scheduler).Resume, "Resumed the schedule %s.", ""},
		"run":    {run, "Pushed the task of the schedule %s.", "Run now"},
		"remove": {(*schedules.Scheduler).Remove, "Removed the schedule %s.", "Remove"},
	}
}

type scheduleConfirmPage struct {
	frame
	schedules.State
	Action, Button, Back string
	Fields               url.Values
}

func (d *dashboard) changeSchedule(w http.ResponseWriter, r *http.Request) error {
	if err := d.readForm(w, r); err != nil {
		return err
	}
	form := r.PostForm
	verb, name, back := form.Get("action"), form.Get("name"), backTo(form.Get("back"), nil)
	action, ok := scheduleActions()[verb]
	if !ok {
		return badRequest("there is no action %.40q", verb)
	}
	scope := schedules.Scope{Queue: form.Get("queue"), Stored: form.Has("stored")}
	if !d.shows(scope.Queue) {
		return fmt.Errorf("queue %.200q %w", scope.Queue, adapters.ErrNotFound)
	}
	scheduler, err := d.inspector.Scheduler()
	if err != nil {
		return err
	}
	scheduler = scheduler.Only(scope)

	if !form.Has("confirmed") {
		state, err := scheduler.Get(r.Context(), name)
		if err != nil {
			return err
		}
		form.Set("confirmed", rand.Text())
		switch {
		case action.button != "":
			page := scheduleConfirmPage{State: state, Action: verb, Button: action.button, Back: back, Fields: form}
			page.frame = d.frame(r, "schedules", title(verb)+" the schedule "+name)
			return d.render(w, http.StatusOK, "schedule_confirm.html", page)
		case state.Paused && verb == "pause":
			redirectWithNotice(w, back, "The schedule "+name+" was paused already.")
			return nil
		case !state.Paused && verb == "resume":
			redirectWithNotice(w, back, "The schedule "+name+" was not paused.")
			return nil
		}
	}
	err = d.actOnSchedule(r, verb, name, func(ctx context.Context) error { return action.do(scheduler, ctx, name) })
	if err == nil {
		redirectWithNotice(w, back, fmt.Sprintf(action.notice, name))
	} else if verb == "run" { // it is recorded before its push
		return actionError{error: err, effect: unknownEffect}
	}
	return err
}

// actOnSchedule acts once for a form, however often that is sent, and logs it.
func (d *dashboard) actOnSchedule(r *http.Request, verb, name string, act func(context.Context) error) error {
	key := elementID("schedule", r.PostForm.Encode())
	o := d.operations.start(r.Context(), key, request{}, func(ctx context.Context, _ func(inspect.Outcome)) (inspect.Outcome, error) {
		err := act(ctx)
		d.Logger.Info("action from the dashboard", zap.String("action", verb), zap.String("schedule", name),
			zap.String("queue", r.PostForm.Get("queue")), zap.String("client", r.RemoteAddr), zap.Error(err))
		return inspect.Outcome{}, err
	})
	<-o.done
	return o.current().Err
}
