package serve_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/serve"
)

func host(name string) change { return func(r *http.Request) { r.Host = name } }

func bearer(token string) change { return header("Authorization", "Bearer "+token) }

func TestWithoutATokenOnlyThisMachinesProgramsAreServed(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{Hosts: []string{"jobs.example.com"}})
	for _, change := range []change{
		host("jobs.example.com"), header("X-Forwarded-For", "192.0.2.1"),
		header("Origin", "https://other.example"), header("Sec-Fetch-Site", "cross-site"),
	} {
		s.push(one, change).is(403, "forbidden")
	}
	expect.Equal(t, "waiting", s.waiting(), 0)

	for behindLogin, want := range map[bool]int{false: 403, true: 200} {
		w := httptest.NewRecorder() // the request is from another machine
		r := httptest.NewRequest(http.MethodPost, "http://localhost/api/queues/mail/tasks", strings.NewReader(one))
		http.StripPrefix("/api", newAPI(t, s.Manager, serve.Options{BehindLogin: behindLogin})).ServeHTTP(w, r)
		expect.Equal(t, "status", w.Code, want)
	}

	// The port is taken, so that nothing could be opened even if the check were missing.
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(s.url, "http://"))
	_, err := serve.Listen(":"+port, s.Manager, serve.Options{BehindLogin: true})
	expect.ErrorIs(t, err, serve.ErrNoToken)
}

func TestTheTokenGuardsEveryRoute(t *testing.T) {
	t.Parallel()
	const token = "a-token-that-is-past-guessing"
	s := newSite(t, onSQLite(t), serve.Options{Token: token, Hosts: []string{"jobs.example.com"}})
	for _, route := range serve.Routes() {
		words := strings.Fields(strings.NewReplacer("{queue}", "mail", "{id}", "1").Replace(route))
		for _, wrong := range []change{header("X-Other", token), bearer(""), bearer(token + "x"), header("Authorization", token)} {
			got := s.do(words[0], words[1], one, wrong).is(401, "unauthorized")
			expect.Equal(t, "WWW-Authenticate", got.response.Header.Get("WWW-Authenticate"), `Bearer realm="slmq"`)
		}
	}
	s.push(one, bearer(token), host("other.example")).is(403, "forbidden", "--host")
	s.push(one, header("Authorization", "bearer "+token), host("jobs.example.com")).ok() // the wrong ones locked nobody out
	expect.Equal(t, "waiting", s.get("/queues/mail/stats", bearer(token)).ok().Waiting, 1)
}

func TestGuessesAtAShortTokenAreSlowedDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{Token: "sesame"})
	s.push(one, bearer("sesame")).ok()
	for range 10 {
		s.push(one, bearer("wrong")).is(401, "unauthorized")
	}
	expect.Eventually(t, "a guess is refused", func() bool { return s.push(one, bearer("wrong")).Code == "too_many_guesses" })
}

func TestStoppingEndsWaitsAndLetsPushesFinish(t *testing.T) {
	t.Parallel()
	pushing, proceed := make(chan struct{}), make(chan struct{})
	s := newSite(t, onSQLite(t), serve.Options{}, refusing(func(task events.Task) error {
		if task.Job == "slow" {
			close(pushing)
			<-proceed
		}
		return nil
	}))
	server, err := serve.Listen("127.0.0.1:0", s.Manager, serve.Options{})
	expect.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx) }()
	s.url = strings.TrimSuffix(server.URL(), "/")

	id := s.push(one).ok().IDs[0]
	waited, pushed := make(chan *reply), make(chan *reply)
	go func() { waited <- s.task(id + "?wait=5m") }()
	go func() { pushed <- s.push(`{"job": "slow"}`) }()
	<-pushing
	expect.Eventually(t, "the wait has begun", func() bool {
		task, _ := adapters.Inspect(s.Driver("mail")).Find(t.Context(), id)
		return task.Awaited
	})
	stop()
	(<-waited).is(503, "unavailable", "stopping")
	close(proceed)
	(<-pushed).ok()
	expect.NoError(t, <-ended)
}
