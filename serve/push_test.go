package serve_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

const one = `{"job": "job", "payload": 1}`

func lines(lines ...string) string { return strings.Join(lines, "\n") + "\n" }

// refusing refuses the tasks for which the function returns an error.
func refusing(check func(events.Task) error) events.Strategy {
	return events.NewStrategy("guard", func(bus *events.Bus) {
		bus.Push.On(func(_ context.Context, e *events.Push) { e.Refuse(check(e.Task)) })
	})
}

func TestABodyMayBeSavedInAnyUsualWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{})
	const task, payload = `{"job": "job", "payload": [12345678901234567890,"<zoë>"]}`, `[12345678901234567890,"<zoë>"]`
	indented := "{\n  \"Job\": \"job\",\n  \"payload\": " + payload + "\n}\n"
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for body, count := range map[string]int{
		task: 1, indented: 1, "\ufeff" + task + "\r\n": 1, "\ufeff\r\n" + strings.ReplaceAll(indented, "\n", "\r\n"): 1,
		utf16(task): 1, utf16(indented): 1, utf16(lines(task, task)): 2,
		lines(task, task): 2, "\ufeff" + task + "\r\n\r\n" + task + "\r\n" + task: 3,
	} {
		ids := s.push(body, header("Content-Type", "application/x-www-form-urlencoded")).ok().IDs
		expect.Equal(t, "ids for "+body, len(ids), count)
		for _, id := range ids {
			expect.Equal(t, "payload", string(s.task(id).ok().Payload), payload)
		}
	}
}

func TestABadLineIsNamedAndNothingIsPushed(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{URL: rig.SQLite(t), Queues: queues{"mail": {}, "private": {}}}, serve.Options{Queues: []string{"mail"}})
	for _, c := range []struct {
		body   string
		status int
		code   string
		line   int
		text   string
	}{
		{"", 400, "invalid", 0, "no task"},
		{"\r\n \n", 400, "invalid", 0, "no task"},
		{"[" + one + "]", 400, "invalid", 1, "a task is a JSON object"},
		{one + one, 400, "invalid", 1, "column 29"},
		{lines(one, "", `{"job": "job",`), 400, "invalid", 3, "line 3: unexpected end"},
		{lines(one, `{"job": "job", "dealy": "1s"}`), 400, "invalid", 2, `did you mean "delay"`},
		{lines(one, `{"job": "job", "attempts": 0}`), 400, "invalid", 2, "line 2: "},
		{lines(one, "{\"job\": \"j\xf6b\"}"), 400, "invalid", 2, "UTF-8"},
		{"\r\n{\r\n \"payload\": {}\r\n \"job\": \"job\"\r\n}", 400, "invalid", 4, "line 4: invalid character"},
		{lines(one, `{"job": "job", "dedup": "x"}`), 400, "unsupported", 2, "FIFO"},
		{lines(one, `{"job": "job", "queue": "private"}`), 404, "not_found", 2, `"private"`},
		{`{"job": "job", "children": [{"job": "job", "on-failed": {"job": "job", "queue": "private"}}]}`, 404, "not_found", 1, `"private"`},
		{strings.Repeat(one+"\n", 10_001), 413, "too_large", 10_001, "10000 tasks"},
	} {
		expect.Equal(t, "line", s.push(c.body).is(c.status, c.code, c.text).Line, c.line)
	}
	s.push(one, header("Content-Encoding", "gzip")).is(400, "invalid", "uncompressed")
	s.do("POST", "/queues/mail/tasks?delay=1h", one).is(400, "invalid", `"delay"`)
	s.do("POST", "/queues/mail/tasks?keep-result=maybe", one).is(400, "invalid", "keep-result")
	s.do("POST", "/queues/mial/tasks", one).is(404, "not_found", `did you mean "mail"`)
	s.do("POST", "/queues/a%00b/tasks", one).is(400, "invalid")
	s.do("POST", "/tasks", one).is(404, "not_found", "/openapi.yaml")
	expect.Equal(t, "Allow", s.get("/queues/mail/tasks").is(405, "wrong_method").response.Header.Get("Allow"), "POST")
	expect.Equal(t, "waiting", s.waiting(), 0)

	expect.Equal(t, "ids at the limit", len(s.push(strings.Repeat(one+"\n", 10_000)).ok().IDs), 10_000)
}

func TestABodyOverTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{MaxBody: 1024})
	full := one + strings.Repeat(" ", 1024-len(one))
	chunked := func(r *http.Request) { r.ContentLength, r.Body = -1, io.NopCloser(r.Body) }
	s.push(full+" ").is(413, "too_large", "1.0 KiB", "--max-body")
	s.push(full+" ", chunked).is(413, "too_large")
	expect.Equal(t, "waiting", s.waiting(), 0)
	s.push(full).ok()
	s.push(full, chunked).ok()
}

func TestADuplicateGetsItsHoldersID(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{})
	const unique = `{"job": "job", "unique": "k"}`
	holder := s.push(unique).ok().IDs[0]
	got := s.push(lines(one, "", unique)).ok()
	expect.Equal(t, "id", got.IDs[1], holder)
	expect.Equal(t, "duplicate lines", got.Duplicates, []int{3})
}

func TestAListenersRefusalIsTheClientsError(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{}, refusing(func(task events.Task) error {
		if task.Key == "" {
			return errors.New("name the tenant")
		}
		return nil
	}))
	s.push(one).is(403, "refused", "name the tenant")
	got := s.push(lines(`{"job": "job", "key": "acme"}`, one)).is(403, "refused", "line 2")
	expect.Equal(t, "ids", got.IDs[1:], []string{""})
	s.task(got.IDs[0]).ok()

	got = s.push(strings.Repeat(one+"\n", 150)).is(403, "refused")
	expect.Equal(t, "ids and failures", []int{len(got.IDs), len(got.Failures)}, []int{150, 100})
	expect.Equal(t, "waiting", s.waiting(), 1)
}

func TestAListenerSeesTheRequestsContext(t *testing.T) {
	t.Parallel()
	type tenantKey struct{}
	r := rig.New(t, onSQLite(t), queuemanager.Options{Strategies: []events.Strategy{events.NewStrategy("tenant", func(bus *events.Bus) {
		bus.Push.On(func(ctx context.Context, e *events.Push) {
			if ctx.Value(tenantKey{}) != e.Key {
				e.Refuse(errors.New("another tenant's task"))
			}
		})
	})}})
	api := newAPI(t, r.Manager, serve.Options{BehindLogin: true})
	for tenant, want := range map[string]int{"acme": 200, "other": 403} {
		ctx, w := context.WithValue(t.Context(), tenantKey{}, tenant), httptest.NewRecorder()
		body := strings.NewReader(`{"job": "job", "key": "acme"}`)
		api.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/queues/mail/tasks", body))
		expect.Equal(t, "status for "+tenant, w.Code, want)
	}
}

func TestASpoolTakesPushesButNoKeyDuringAnOutage(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	c := config{URL: "redis://" + server.Addr, Defaults: queuemanager.QueueConfig{Fallback: rig.SQLite(t)}}
	s := newSite(t, c, serve.Options{})
	server.Kill()
	id := s.push(one).ok().IDs[0]
	s.push(one, key("k")).is(503, "unavailable")
	server.Restart()
	expect.Eventually(t, "the task has arrived", func() bool { return s.task(id).Status == "waiting" })
	expect.Equal(t, "waiting", s.waiting(), 1)
}

func TestAnOutageIsA503UntilItPasses(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	s := newSite(t, config{URL: "redis://" + server.Addr}, serve.Options{}, refusing(func(task events.Task) error {
		if task.Job == "forbidden" {
			return errors.New("no")
		}
		return nil
	}))
	id := s.push(one).ok().IDs[0]
	server.Kill()
	for _, got := range []*reply{
		s.push(one), s.push(one, key("k")), s.push(lines(`{"job": "forbidden"}`, one)), s.task(id), s.task(id + "?wait=10ms"),
		s.do("POST", "/queues/mail/tasks/"+id+"/cancel", ""), s.get("/queues/mail/stats"), s.get("/metrics"),
	} {
		expect.Equal(t, "Retry-After", got.is(503, "unavailable").response.Header.Get("Retry-After"), "1")
	}
	server.Restart()
	expect.Eventually(t, "a push succeeds", func() bool { return s.push(one, key("k")).Code == "" })
	expect.Equal(t, "waiting", s.waiting(), 1)
}

func TestAQueueWithoutAStoreSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	s := newSite(t, config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr}, serve.Options{})
	id := s.push(one).ok().IDs[0]
	s.push(one, key("k")).is(400, "unsupported", "Idempotency-Key", `set "store"`)
	s.task(id+"?wait=1m").is(400, "unsupported", `set "store"`)
	s.do("POST", "/queues/mail/tasks/"+id+"/cancel", "").is(400, "unsupported", `set "store"`)
	s.push(`{"job": "job", "payload": "`+strings.Repeat("x", 70_000)+`"}`).is(413, "too_large", "offload")
	expect.Equal(t, "waiting", s.waiting(), 1)
}
