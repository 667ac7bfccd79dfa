package dashboard_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// TestIntegration takes an operator through an incident, on each broker and in each kind of server. It presses only
// buttons that the pages offer, and opens every link that it can reach.
func TestIntegration(t *testing.T) {
	t.Parallel()
	sqlite := func(t *testing.T) (broker, store string) { return rig.SQLite(t), "" }
	for name, c := range map[string]struct {
		start func(*testing.T) (broker, store string)
		mount func(*site)
	}{
		"Postgres": {start: func(t *testing.T) (string, string) {
			return testserver.PostgresURL(testserver.Postgres(t).Addr), ""
		}},
		"RedisCluster": {start: func(t *testing.T) (string, string) {
			return "redis://" + testserver.RedisCluster(t)[0].Addr + "?cluster=true", ""
		}},
		"Beanstalkd": {start: func(t *testing.T) (string, string) {
			return "beanstalk://" + testserver.Beanstalkd(t).Addr, rig.SQLite(t)
		}},
		"SQS": {start: func(t *testing.T) (string, string) {
			return "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + testserver.Moto(t).Addr, rig.SQLite(t)
		}},
		"InAnApplication": {start: sqlite, mount: (*site).mountInApplication},
		"BehindAProxy":    {start: sqlite, mount: (*site).mountBehindProxy},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := queuemanager.Config{
				Queues:    map[string]queuemanager.QueueConfig{"mail": {}, "video": {}, "unused": {}},
				Schedules: map[string]queuemanager.ScheduleConfig{"yearly": {Cron: "0 3 1 7 *", Queue: "mail", Job: "report"}},
			}
			config.URL, config.Store = c.start(t)
			s := newSite(t, config, dashboard.Options{})
			if c.mount != nil {
				c.mount(s)
			}
			testIncident(t, s)
		})
	}
}

func TestAMountedDashboardIsLiveInABrowser(t *testing.T) {
	t.Parallel()
	for name, mount := range map[string]func(*site){"InAnApplication": (*site).mountInApplication, "BehindAProxy": (*site).mountBehindProxy} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
			mount(s)
			root := s.push("video", slmq.Graph(failing("encode", nil, "no codec", slmq.Name("encode")), named("publish", slmq.After("encode"))))
			b.open(s.URL + taskPage("video", root))
			b.shows(box(root+".1"), "waiting")
			s.work("video")
			b.await(box(root+".1"), "no codec")
			expect.Equal(t, "the state", b.text("#live"), "Live")
			b.follow(box(root+".1") + " [value=skip]")
			b.confirmAll("Skipped 1 task")
			b.await(box(root+".2"), "finished")
		})
	}
}

// mountInApplication serves the dashboard with its prefix stripped, beside pages of an application's own.
func (s *site) mountInApplication() {
	mux := http.NewServeMux()
	mux.Handle("/shop/staff/jobs/", http.StripPrefix("/shop/staff/jobs", dashboard.New(s.in, dashboard.Options{BehindLogin: true})))
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		s.t.Errorf("%s led out of the dashboard, to %s", r.Referer(), r.URL)
	})
	server := httptest.NewServer(mux)
	s.t.Cleanup(server.Close)
	s.URL = server.URL + "/shop/staff/jobs/"
}

// mountBehindProxy serves the dashboard through a proxy that adds a prefix, and holds back each answer until it is whole.
func (s *site) mountBehindProxy() {
	server := httptest.NewServer(dashboard.New(s.in, dashboard.Options{BehindLogin: true}))
	s.t.Cleanup(server.Close)
	target, err := url.Parse(server.URL)
	expect.NoError(s.t, err)
	front := httptest.NewServer(http.StripPrefix("/ops/queues", &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
			r.Out.Host = r.In.Host
		},
		ModifyResponse: func(r *http.Response) error {
			body, err := io.ReadAll(r.Body)
			err = errors.Join(err, r.Body.Close())
			r.Body = io.NopCloser(bytes.NewReader(body))
			return err
		},
	}))
	s.t.Cleanup(front.Close)
	s.URL = front.URL + "/ops/queues/"
}

func testIncident(t *testing.T, s *site) {
	s.crawl() // nothing has been pushed yet

	var broken sync.Map // by job
	for _, job := range []string{"send", "bill", "encode", "subtitles"} {
		broken.Store(job, true)
	}
	once := slmq.Attempts(1)
	s.push("mail", slmq.NewTask("send", "ann", once, slmq.Key("tenant-1")))
	s.push("mail", slmq.NewTask("send", "bob", once))
	bill := s.push("mail", slmq.NewTask("bill", nil, once))
	root := s.push("video", slmq.NewTask("download", nil, slmq.Children(
		named("encode", once), named("subtitles", once, slmq.InQueue("mail")), named("publish", slmq.After("encode", "subtitles")))))
	worker := s.Start(slmq.HandleAny(slmq.JobFunc[slmq.RawPayload](func(ctx context.Context, _ slmq.RawPayload) error {
		job := slmq.Current(ctx).Job()
		if _, fails := broken.Load(job); fails {
			return errors.New(job + " is broken")
		}
		return slmq.Current(ctx).SetResult("done")
	})), "mail", "video")
	graph := taskPage("video", root)
	s.awaitPage(graph, "encode is broken", "subtitles is broken")
	s.awaitPage("failures", "send is broken", "bill is broken")
	s.awaitCount("mail", adapters.Failed, 4)
	s.awaitPage("workers", "video")
	pages := s.crawl()
	for _, page := range []string{"tasks", "task", "download", "failures", "jobs", "workers", "schedules", "task.css", "live.js"} {
		expect.Equal(t, "a link leads to "+page, pages[page], true)
	}

	broken.Delete("encode")
	s.press(s.visit(graph, nil), "retry", "id", root+".1").expect(t, http.StatusOK, "Retried 1 task")
	s.goAhead(s.press(s.visit(graph, nil), "skip", "id", root+".2"), nil, "Skipped 1 task")
	s.awaitPage(graph, "3 finished", "the task has finished")

	broken.Delete("send")
	s.goAhead(s.press(s.awaitPage("failures", "send is broken"), "retry", "job", "send"), nil, "Retried 2 tasks")
	s.awaitCount("mail", adapters.Finished, 3)

	found := s.visit("tasks?queue=mail&search="+bill, nil)
	found.expect(t, http.StatusOK, "Attempt 1", "bill is broken")
	s.goAhead(s.press(found, "delete", "id", bill), nil, "Deleted 1 task")
	s.awaitCount("mail", adapters.Failed, 0)

	expect.NoError(t, worker.Shutdown(t.Context()))
	testQueuedTasks(t, s)
}

// testQueuedTasks acts on a queue without a worker.
func testQueuedTasks(t *testing.T, s *site) {
	overview := s.press(s.visit("", nil), "pause", "queue", "mail")
	expect.Equal(t, "paused", s.paused("mail", "video"), []string{"mail"})
	s.press(overview, "resume", "queue", "mail")
	expect.Equal(t, "paused", s.paused("mail", "video"), nil)

	// A unique task is in the store on every broker, and so can be edited.
	id := s.push("mail", slmq.NewTask("send", nil, slmq.Unique("cleo")))
	page := s.goAhead(s.press(s.visit(taskPage("mail", id), nil), "edit", "id", id), url.Values{"new-delay": {"10m"}}, "Edited 1 task")
	expect.Equal(t, "after the edit", s.task("mail", id).Status, adapters.Pending)
	page = s.press(page, "retry", "id", id)
	expect.Equal(t, "after Run now", s.task("mail", id).Status, adapters.Waiting)
	s.goAhead(s.press(page, "cancel", "id", id), nil, "Cancelled 1 task")
	expect.Equal(t, "after the cancellation", s.task("mail", id).Status, adapters.Failed)

	s.Push("mail", 3)
	purge := s.press(s.visit("tasks?queue=mail", nil), "delete", "all", "")
	if s.Driver("mail").Capabilities().PurgeDelay > 0 { // the action goes on for a minute after the tasks have gone
		s.submitConfirmation(purge, nil).expect(t, http.StatusOK, `id="progress"`)
	} else {
		s.goAhead(purge, nil, "Deleted")
	}
	s.awaitCount("mail", adapters.Waiting, 0)
	s.awaitCount("mail", adapters.Failed, 0)
}

// awaitPage loads a page until it has all the texts.
func (s *site) awaitPage(address string, texts ...string) response {
	s.t.Helper()
	return s.await(address, texts, func() response { return s.visit(address, nil) })
}

func (s *site) await(address string, texts []string, load func() response) (page response) {
	s.t.Helper()
	expect.Eventually(s.t, fmt.Sprintf("%q shows %q", address, texts), func() bool {
		page = load()
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page.Text, text) }) {
			return true
		}
		time.Sleep(200 * time.Millisecond)
		return false
	})
	return page
}

var (
	formPattern   = regexp.MustCompile(`(?s)<form[^>]*action="./act".*?</form>`)
	hiddenPattern = regexp.MustCompile(`<input type="hidden" name="([^"]*)"(?: value="([^"]*)")?`)
)

func hiddenFields(form string) url.Values {
	fields := url.Values{}
	for _, match := range hiddenPattern.FindAllStringSubmatch(form, -1) {
		fields.Add(match[1], html.UnescapeString(match[2]))
	}
	return fields
}

// press submits the first form of a page that has a button for the action, and a hidden field with the value.
func (s *site) press(page response, action, field, value string) response {
	s.t.Helper()
	for _, form := range formPattern.FindAllString(page.Text, -1) {
		fields := hiddenFields(form)
		if strings.Contains(form, `name="action" value="`+action+`"`) && slices.Contains(fields[field], value) {
			fields.Set("action", action)
			return s.visit("act", fields)
		}
	}
	s.t.Fatalf("%s offers no %s with the %s %q:\n%.5000s", page.Request.URL, action, field, value, page.Text)
	return response{}
}

// goAhead submits a confirmation with some fields filled in, and waits out any page of progress.
func (s *site) goAhead(confirmation response, typed url.Values, notice string) response {
	s.t.Helper()
	page := s.submitConfirmation(confirmation, typed)
	if path.Base(page.Request.URL.Path) == "progress" {
		page = s.awaitPage("progress?"+page.Request.URL.RawQuery, `id="notice"`)
	}
	page.expect(s.t, http.StatusOK, notice)
	return page
}

func (s *site) submitConfirmation(confirmation response, typed url.Values) response {
	s.t.Helper()
	confirmation.expect(s.t, http.StatusOK, `id="confirm"`)
	fields := hiddenFields(formPattern.FindString(confirmation.Text))
	maps.Copy(fields, typed)
	return s.visit("act", fields)
}

var linkPattern = regexp.MustCompile(`\s(?:href|src)="([^"#][^"]*)"`)

// crawl opens every link that it can reach from the overview, and returns the last parts of their paths. Each must
// be relative, and lead to a page without an error.
func (s *site) crawl() (pages map[string]bool) {
	s.t.Helper()
	const limit = 2000
	pages = map[string]bool{}
	foundOn := map[string]string{"": "the start"}
	for queue := []string{""}; len(queue) > 0; {
		addresses := queue[:min(len(queue), 8)] // at once, since a list on SQS waits out a poll
		queue = queue[len(addresses):]
		for i, got := range s.visitAll(addresses) {
			address := addresses[i]
			if got.StatusCode != http.StatusOK {
				_, main, _ := strings.Cut(got.Text, "<main")
				s.t.Errorf("%q, a link on %q: status %d\n%.1000s", address, foundOn[address], got.StatusCode, main)
			}
			pages[path.Base(got.Request.URL.Path)] = true
			for _, next := range s.linksOf(got) {
				if _, known := foundOn[next]; !known {
					foundOn[next], queue = address, append(queue, next)
				}
			}
		}
		if len(foundOn) > limit {
			s.t.Fatalf("there are more than %d links, such as %q", limit, queue[len(queue)-1])
		}
	}
	return pages
}

func (s *site) visitAll(addresses []string) []response {
	responses := make([]response, len(addresses))
	var visitors sync.WaitGroup
	for i, address := range addresses {
		visitors.Go(func() { responses[i] = s.visit(address, nil) })
	}
	visitors.Wait()
	if slices.Contains(responses, response{}) {
		s.t.FailNow() // a request has failed, and said why
	}
	return responses
}

func (s *site) linksOf(page response) (addresses []string) {
	if !strings.HasPrefix(page.Header.Get("Content-Type"), "text/html") {
		return nil
	}
	for _, match := range linkPattern.FindAllStringSubmatch(page.Text, -1) {
		target, _, _ := strings.Cut(html.UnescapeString(match[1]), "#")
		if address, relative := strings.CutPrefix(target, "./"); relative {
			addresses = append(addresses, address)
		} else {
			s.t.Errorf("%s has the link %q, which is not relative", page.Request.URL, target)
		}
	}
	return addresses
}
