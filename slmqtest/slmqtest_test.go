package slmqtest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
	"github.com/slmq/go-slmq/slmqfx"
	"github.com/slmq/go-slmq/slmqtest"
)

type Email struct {
	To string `json:"to"`
}

var SendEmail = slmq.Define[Email]("send-email")

func sendEmail(_ context.Context, e Email) error {
	if !strings.Contains(e.To, "@") {
		return slmq.Bury(errors.New("not an address"))
	}
	return nil
}

func signUp(ctx context.Context, push *slmq.Pusher, address string) error {
	_, err := push.Queue("mail").Push(ctx, "send-email", Email{To: address}, slmq.Delay(time.Hour))
	return err
}

func TestBadAddressIsBuried(t *testing.T) {
	outcome := slmqtest.Run(t, SendEmail, slmq.JobFunc[Email](sendEmail), Email{To: "nobody"})
	if outcome.Status != events.JobStatusFailure {
		t.Errorf("got %v (%v), want a burial", outcome.Status, outcome.Err)
	}
}

func TestSignUpSendsMailAnHourLater(t *testing.T) {
	h := slmqtest.New(t, slmq.Handle(SendEmail, slmq.JobFunc[Email](sendEmail)))
	if err := signUp(t.Context(), h.Pusher(), "ann@example.com"); err != nil {
		t.Fatal(err)
	}
	h.AssertPushed("mail", SendEmail.Task(Email{To: "ann@example.com"}, slmq.Delay(time.Hour)))

	if ran := h.Drain(); len(ran) != 0 {
		t.Fatalf("ran early: %v", ran)
	}
	h.Advance(time.Hour)
	if ran := h.Drain(); len(ran) != 1 || ran[0].Status != events.JobStatusSuccess {
		t.Fatalf("got %v, want one success", ran)
	}
}

func TestUnexportedFieldDoesNotSurvive(t *testing.T) {
	type hidden struct{ Subject, to string }
	var got hidden
	job := slmq.JobFunc[hidden](func(_ context.Context, p hidden) error { got = p; return nil })
	if outcome := slmqtest.Run(t, slmq.Define[hidden]("hidden"), job, hidden{to: "ann"}); outcome.Err != nil || got.to != "" {
		t.Errorf("got %+v and %v", got, outcome.Err)
	}
}

func TestAdvancePassesBackoff(t *testing.T) {
	flaky := slmq.Define[int]("flaky", slmq.Attempts(3))
	h := slmqtest.New(t, slmq.Handle(flaky, slmq.JobFunc[int](func(context.Context, int) error { return errors.New("no") })))
	if _, err := h.Pusher().Queue("q").Push(t.Context(), "flaky", 1); err != nil {
		t.Fatal(err)
	}
	for attempt, want := range []events.JobStatus{events.JobStatusFailureRecoverable, events.JobStatusFailureRecoverable, events.JobStatusFailure} {
		outcome := h.RunNext("q")
		if outcome.Status != want || outcome.Attempt != attempt+1 {
			t.Fatalf("run %d: %+v", attempt+1, outcome)
		}
		h.Advance(outcome.Delay)
	}
}

type spy struct {
	testing.TB
	complaint string
}

func (s *spy) Errorf(format string, args ...any) { s.complaint = fmt.Sprintf(format, args...) }

func TestAssertionsFail(t *testing.T) {
	s := &spy{TB: t}
	h := slmqtest.New(s)
	if h.AssertNothingPushed(); s.complaint != "" {
		t.Fatal(s.complaint)
	}
	ann, child := Email{To: "ann"}, slmq.Children(slmq.NewTask("child", 1))
	if _, err := h.Pusher().Queue("mail").Push(t.Context(), "send-email", map[string]string{"to": "ann"}, child); err != nil {
		t.Fatal(err)
	}
	if h.AssertPushed("mail", SendEmail.Task(ann, child)); s.complaint != "" {
		t.Fatal(s.complaint)
	}
	for name, task := range map[string]slmq.Task{
		"payload":  SendEmail.Task(Email{To: "bob"}, child),
		"queue":    SendEmail.Task(ann, child, slmq.InQueue("other")),
		"delay":    SendEmail.Task(ann, child, slmq.Delay(time.Second)),
		"priority": SendEmail.Task(ann, child, slmq.Priority(1)),
		"metadata": SendEmail.Task(ann, child, slmq.Metadata("a", "")),
		"children": SendEmail.Task(ann, slmq.Children(slmq.NewTask("child", 2))),
	} {
		s.complaint = ""
		if h.AssertPushed("mail", task); !strings.Contains(s.complaint, `{"to":"ann"}`) {
			t.Errorf("another %s: the complaint is %q", name, s.complaint)
		}
	}
	s.complaint = ""
	if h.AssertNothingPushed(); s.complaint == "" {
		t.Error("AssertNothingPushed missed a push")
	}
}

func TestAppMovesEveryQueueToTheHarness(t *testing.T) {
	register := slmq.Define[string]("register")
	var push *slmq.Pusher
	app := fx.Options(
		slmqfx.Module,
		slmqfx.Config(queuemanager.Config{URL: "beanstalk://127.0.0.1:1"}),
		slmqfx.Job(SendEmail, func() slmq.JobFunc[Email] { return sendEmail }),
		slmqfx.Job(register, func(push *slmq.Pusher) slmq.JobFunc[string] {
			return func(ctx context.Context, address string) error {
				_, err := push.Queue("mail").PushTask(ctx, SendEmail.Task(Email{To: address}, slmq.Priority(3)))
				return err
			}
		}),
	)
	h := slmqtest.App(t, app, fx.Populate(&push))
	if _, err := push.Queue("users").Push(t.Context(), "register", "ann@example.com"); err != nil {
		t.Fatal(err)
	}
	if ran := h.Drain(); len(ran) != 2 || ran[1].Job != "send-email" || ran[1].Err != nil {
		t.Errorf("got %+v", ran)
	}
	if got := slmqtest.Pushed(h, SendEmail); len(got) != 1 || got[0].Payload.To != "ann@example.com" || got[0].Priority != 3 {
		t.Errorf("got %+v", got)
	}
}
