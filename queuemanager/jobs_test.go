package queuemanager_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

type jobConfigs = map[string]queuemanager.JobConfig

func goJob(name string, options ...slmq.Option) slmq.Handler {
	return slmq.Handle(slmq.Define[int](name, options...), slmq.JobFunc[int](func(context.Context, int) error { return nil }))
}

func TestAWorkerPointsOutANameThatIsNearlyAJobs(t *testing.T) {
	for name, suggestion := range map[string]string{
		"send-mial": "send-mail", "send_mail": "send-mail", "SendMail": "send-mail", "send-mails": "send-mail",
		"e-mail": "email", "pdg": "pdf",
		"send-mail": "", "email": "", "send-sms": "", "png": "", "resize": "", "pdf2": "",
	} {
		config := queuemanager.Config{Jobs: jobConfigs{name: {Attempts: 1}, "pdfs": {HTTP: "http://127.0.0.1/never-called"}}}
		r := rig.New(t, config, queuemanager.Options{Jobs: []slmq.Declaration{slmq.Define[int]("pdf2")}})
		_, err := r.Worker([]slmq.Handler{goJob("send-mail", slmq.Aliases("email")), goJob("pdf")}, "q")
		expect.NoError(t, err)
		warnings := r.Logs.FilterLevelExact(zap.WarnLevel).All()
		want := fmt.Sprintf("%q, so its settings are not used here; did you mean %q?", name, suggestion)
		if suggestion == "" && len(warnings) > 0 || suggestion != "" && (len(warnings) != 1 || !strings.HasSuffix(warnings[0].Message, want)) {
			t.Errorf("%s: got %v", name, warnings)
		}
	}
}

func TestAWorkerRefusesAJobThatItCannotRunAsConfigured(t *testing.T) {
	for want, jobs := range map[string]jobConfigs{
		`job "x": cannot run "no-such-program"`: {"x": {Command: []string{"no-such-program"}}},
		"not both":                              {"x": {Command: []string{"go"}, HTTP: "http://127.0.0.1/never-called"}},
		`job "x": the command is empty`:         {"x": {Command: []string{}}},
		"is a Go job":                           {"mail": {HTTP: "http://127.0.0.1/never-called"}},
	} {
		r := rig.New(t, queuemanager.Config{Jobs: jobs}, queuemanager.Options{})
		if _, err := r.Worker([]slmq.Handler{goJob("mail")}, "q"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestConfiguredJobsRunOffline(t *testing.T) {
	bodies := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer server.Close()
	jobs := jobConfigs{"hook": {HTTP: server.URL}, "broken": {Command: []string{"no-such-program"}}}
	r := rig.New(t, queuemanager.Config{URL: "offline:", Jobs: jobs}, queuemanager.Options{})
	r.RunOffline(nil)

	_, err := r.Pusher().Queue("q").Push(t.Context(), "hook", 7)
	expect.NoError(t, err)
	if body := <-bodies; body != "7" {
		t.Errorf("the server got %q", body)
	}
	if _, err := r.Pusher().Queue("q").Push(t.Context(), "broken", 7); err == nil || !strings.Contains(err.Error(), "no-such-program") {
		t.Errorf("got %v", err)
	}
}
