package webhook_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/jobs/webhook"
)

func newJob(t *testing.T, url string) *webhook.Job {
	t.Helper()
	job, err := webhook.New(url)
	if err != nil {
		t.Fatal(err)
	}
	return job
}

// answer returns the outcome of a response with one header.
func answer(t *testing.T, status int, header, value string) error {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			t.Error("a redirect was followed")
		}
		w.Header().Set(header, value)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "because "+strings.Repeat("x", 100_000))
	}))
	defer server.Close()
	return newJob(t, server.URL).Execute(t.Context(), nil)
}

func TestResponseChoosesTheOutcome(t *testing.T) {
	if err := answer(t, 202, "Slmq-Retry", "never"); err != nil {
		t.Errorf("202: %v", err)
	}
	if _, bury := errors.AsType[*events.BuryError](answer(t, 500, "Slmq-Retry", "Never")); !bury {
		t.Error("Slmq-Retry does not bury")
	}
	if err := answer(t, 307, "Location", "/elsewhere"); err == nil || !strings.HasPrefix(err.Error(), "HTTP 307 Temporary Redirect: because") || len(err.Error()) > 4096 {
		t.Errorf("307: %.100v", err)
	}
}

func TestRetryAfterSetsAWaitOfAtMostADay(t *testing.T) {
	const day = 24 * time.Hour
	date := func(ahead time.Duration) string { return time.Now().Add(ahead).UTC().Format(http.TimeFormat) }
	for value, want := range map[string]time.Duration{
		"3600":                    time.Hour,
		date(time.Hour):           time.Hour,
		"315360000":               day,
		"99999999999999999999999": day,
		date(10_000 * day):        day,
	} {
		retry, ok := errors.AsType[*events.RetryError](answer(t, 429, "Retry-After", value))
		if !ok || retry.Delay.Round(10*time.Minute) != want {
			t.Errorf("Retry-After %s: got %#v, want a wait of %v", value, retry, want)
		}
	}
}

func TestRetryAfterWithoutAWaitLeavesTheOrdinaryBackoff(t *testing.T) {
	justPast := time.Now().Add(-time.Second).UTC().Format(http.TimeFormat)
	for _, value := range []string{"0", "-5", justPast, "soon", ""} {
		err := answer(t, 429, "Retry-After", value)
		if _, setsWait := errors.AsType[*events.RetryError](err); setsWait || err == nil {
			t.Errorf("Retry-After %q: got %T", value, err)
		}
	}
}

func TestSecretsInTheURLReachNoError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			t.Errorf("the password is %q", password)
		}
		panic(http.ErrAbortHandler)
	}))
	defer server.Close()
	_, refused := webhook.New("htp://ann:hunter2@localhost")
	failed := newJob(t, "http://ann:hunter2@"+server.Listener.Addr().String()+"/hunter2?token=hunter2").Execute(t.Context(), nil)
	for _, err := range []error{refused, failed} {
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}

func TestEverySlotKeepsItsConnection(t *testing.T) {
	const slots, rounds = 32, 4
	var (
		connections atomic.Int32
		arrived     sync.WaitGroup
	)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		arrived.Done()
		arrived.Wait()
		_, _ = io.WriteString(w, strings.Repeat("x", 10_000))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()

	job := newJob(t, server.URL)
	for range rounds {
		var running sync.WaitGroup
		arrived.Add(slots)
		for range slots {
			running.Go(func() {
				if err := job.Execute(t.Context(), []byte("{}")); err != nil {
					t.Error(err)
				}
			})
		}
		running.Wait()
	}
	// The client may drop a connection that is slow to confirm its write.
	if n := connections.Load(); n >= 2*slots {
		t.Errorf("%d slots opened %d connections", slots, n)
	}
}
