package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// site is a dashboard under a prefix, with the queues behind it.
type site struct {
	*rig.Rig
	t   *testing.T
	in  *inspect.Inspector
	URL string
}

func newSite(t *testing.T, config queuemanager.Config, options dashboard.Options) *site {
	t.Helper()
	r := rig.New(t, config, queuemanager.Options{
		Adapters: []adapters.Adapter{redis.Adapter{}, beanstalk.Adapter{}, postgres.Adapter{}, sqs.Adapter{}},
		Formats:  []queuemanager.FormatPlugin{slmqueue.Plugin()},
	})
	return serveRig(t, r, options)
}

func serveRig(t *testing.T, r *rig.Rig, options dashboard.Options) *site {
	in, mux := inspect.New(r.Manager), http.NewServeMux()
	mux.Handle("/admin/jobs/", dashboard.New(in, options))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return &site{r, t, in, server.URL + "/admin/jobs/"}
}

func sqliteSite(t *testing.T, options dashboard.Options) *site {
	t.Helper()
	return newSite(t, queuemanager.Config{URL: rig.SQLite(t)}, options)
}

func redisURL(t *testing.T) string { return "redis://" + testserver.Redis(t).Addr }

func (s *site) push(queue string, task slmq.Task) string {
	s.t.Helper()
	id, err := s.Pusher().Queue(queue).PushTask(s.t.Context(), task)
	expect.NoError(s.t, err)
	return id
}

// work starts a worker that does what a task's metadata asks for.
func (s *site) work(queues ...string) *slmq.Worker {
	release := make(chan struct{})
	defer s.t.Cleanup(func() { close(release) })
	return s.Start(slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, _ slmq.RawPayload) error {
		run := slmq.Current(ctx)
		switch asked := run.Metadata(); {
		case asked["fail"] != "":
			return errors.New(asked["fail"])
		case asked["hold"] != "":
			if err := run.SetProgress(0.4); err != nil {
				return err
			}
			select {
			case <-release:
			case <-ctx.Done():
			}
		case asked["result"] != "":
			return run.SetResult([]byte(asked["result"]))
		}
		return nil
	})), queues...)
}

func failing(job string, payload any, message string, options ...slmq.Option) slmq.Task {
	return slmq.NewTask(job, payload, slmq.Metadata("fail", message), slmq.Attempts(1)).With(options...)
}

// bury runs tasks that fail, and leaves no worker behind.
func (s *site) bury(queue string, tasks ...slmq.Task) (ids []string) {
	s.t.Helper()
	before := s.stats(queue).Counts[adapters.Failed]
	for _, task := range tasks {
		ids = append(ids, s.push(queue, task))
	}
	worker := s.work(queue)
	s.awaitCount(queue, adapters.Failed, before+int64(len(tasks)))
	expect.NoError(s.t, worker.Shutdown(s.t.Context()))
	return ids
}

func (s *site) queue(name string) *inspect.Queue {
	s.t.Helper()
	q, err := s.in.Queue(name)
	expect.NoError(s.t, err)
	return q
}

func (s *site) stats(queue string) inspect.Stats {
	s.t.Helper()
	stats, err := s.queue(queue).Stats(s.t.Context())
	expect.NoError(s.t, err)
	return stats
}

func (s *site) task(queue, id string) adapters.Task {
	s.t.Helper()
	task, err := s.queue(queue).Task(s.t.Context(), id)
	expect.NoError(s.t, err)
	return task
}

func (s *site) awaitCount(queue string, status adapters.Status, want int64) {
	s.t.Helper()
	expect.Eventually(s.t, fmt.Sprintf("%d tasks are %s", want, status), func() bool { return s.stats(queue).Counts[status] == want })
}

func taskPage(queue, id string) string {
	return "task?" + url.Values{"queue": {queue}, "id": {id}}.Encode()
}

// fill gives every page something to show, and returns the pages by name.
func (s *site) fill() map[string]string {
	for i := range 7 {
		s.push("mail", failing("send-email", nil, fmt.Sprintf("mailbox user%d@example.com is full", i)))
	}
	failed := s.push("mail", failing("send-invoice", map[string]any{"invoice": 20417, "to": "ann@example.com", "lines": []int{3, 4}},
		"rendering invoice 20417: dial tcp 127.0.0.1:9000: connection refused", slmq.Attempts(3), slmq.Backoff(time.Millisecond)))
	s.Push("mail", 3)
	s.Push("mail", 2, slmq.Delay(3*time.Hour), slmq.Priority(5))
	binary := s.push("mail", slmq.NewTask("thumbnail", []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"), slmq.Metadata("result", `{"width":640}`)))
	held := slmq.NewTask("encode", nil, slmq.Metadata("hold", "yes"), slmq.Profile("gpu"), slmq.Children(slmq.NewTask("publish", nil)))
	tree := s.push("video", slmq.NewTask("download", map[string]string{"url": "https://example.com/talk.mov"},
		slmq.Children(held, slmq.NewTask("encode", nil), slmq.NewTask("subtitles", nil, slmq.InQueue("mail")))))
	s.Push("reports", 60)

	s.work("mail", "video")
	s.awaitCount("mail", adapters.Failed, 8)
	s.awaitCount("mail", adapters.Finished, 5)
	expect.Eventually(s.t, "the worker is seen", func() bool { return len(s.stats("video").Workers) > 0 })
	expect.Eventually(s.t, "the tree is under way", func() bool { return s.task("video", tree).Progress > 0.65 })
	return map[string]string{
		"overview": "", "tasks": "tasks?queue=mail", "waiting": "tasks?queue=reports&status=waiting", "running": "tasks?queue=video",
		"nothing": "tasks?queue=mail&search=absent", "failures": "failures", "workers": "workers", "schedules": "schedules",
		"failed": taskPage("mail", failed), "binary": taskPage("mail", binary), "tree": taskPage("video", tree),
	}
}

type response struct {
	*http.Response
	Text string
}

// request follows no redirect. With a form it is a POST.
// It waits out a count that the page is still making, as on a busy machine it may be.
func (s *site) request(page string, form url.Values, change ...func(*http.Request)) response {
	s.t.Helper()
	got := s.requestOnce(page, form, change...)
	for got.StatusCode == http.StatusOK && strings.Contains(got.Text, "data-counting") {
		address := page // which may name a notice
		if form != nil {
			address = html.UnescapeString(ownAddress.FindStringSubmatch(got.Text)[1])
		}
		got = s.requestOnce(address, nil, append(slices.Clip(change), header("Slmq-Update", "1"))...)
	}
	return got
}

var ownAddress = regexp.MustCompile(`<body data-address="\./([^"]*)"`)

func (s *site) requestOnce(page string, form url.Values, change ...func(*http.Request)) response {
	s.t.Helper()
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+page, strings.NewReader(form.Encode()))
	expect.NoError(s.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, apply := range change {
		apply(r)
	}
	reply, err := http.DefaultTransport.RoundTrip(r)
	expect.NoError(s.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	expect.NoError(s.t, err)
	return response{reply, string(body)}
}

// visit is request, but follows redirects as a browser does. The page that it gives has the notice of an action.
func (s *site) visit(page string, form url.Values) response {
	s.t.Helper()
	got := s.request(page, form)
	for got.StatusCode == http.StatusSeeOther {
		cookies := got.Cookies()
		got = s.request(strings.TrimPrefix(got.Header.Get("Location"), "./"), nil, func(r *http.Request) {
			for _, cookie := range cookies {
				r.AddCookie(cookie)
			}
		})
	}
	return got
}

func (r response) expect(t *testing.T, status int, texts ...string) {
	t.Helper()
	if r.StatusCode != status {
		t.Errorf("%s: status %d, want %d\n%s", r.Request.URL, r.StatusCode, status, r.Text)
	}
	contains(t, r.Text, texts...)
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%.3000s", want, text)
		}
	}
}
