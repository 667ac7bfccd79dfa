package dashboard_test

import (
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestMountsUnderAStrippedPrefix(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	server := httptest.NewServer(http.StripPrefix("/ops/queues", dashboard.New(s.in, dashboard.Options{})))
	defer server.Close()
	s.URL = server.URL + "/ops/queues"
	expect.Equal(t, "redirect", s.request("", nil).Header.Get("Location"), "./queues/")
	s.request("/", nil).expect(t, http.StatusOK, `href="./app.css"`)
	style := s.request("/app.css", nil)
	contains(t, style.Header.Get("Content-Type"), "text/css")
	s.request("/app.css", nil, header("If-None-Match", style.Header.Get("ETag"))).expect(t, http.StatusNotModified)
	s.request("/absent", nil).expect(t, http.StatusNotFound)
}

func TestLookingCreatesNoDatabase(t *testing.T) {
	t.Parallel()
	for _, queues := range []map[string]queuemanager.QueueConfig{nil, {"mail": {}}} {
		dir := t.TempDir()
		manager, err := queuemanager.New(queuemanager.Config{URL: "sqlite:" + filepath.Join(dir, "slmq.db"), Queues: queues},
			queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}}, Inspecting: true})
		expect.NoError(t, err)
		handler := dashboard.New(inspect.New(manager), dashboard.Options{})
		for _, page := range []string{"", "tasks", "failures", "workers", "schedules"} {
			expect.Equal(t, "status of /"+page, serve(handler, page).Code, http.StatusOK)
		}
		expect.NoError(t, manager.Close())
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		expect.Equal(t, "files", len(files), 0)
	}
}

func serve(handler http.Handler, page string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "http://localhost/"+page, nil), httptest.NewRecorder()
	r.RemoteAddr = "127.0.0.1:1"
	handler.ServeHTTP(w, r)
	return w
}

func TestPayloads(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	for payload, want := range map[string]string{
		string(everyByte):                                     "binary, 256 B",
		"<html>" + strings.Repeat("é", 1<<19):                 "of which the start is shown",
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000): "text, 18 KiB",
	} {
		page := taskPage("mail", s.push("mail", slmq.NewTask("job", []byte(payload))))
		shown := s.request(page, nil)
		shown.expect(t, http.StatusOK, want)
		expect.Equal(t, "the page is small", len(shown.Text) < 100_000, true)
		download := s.request(strings.Replace(page, "task", "download", 1), nil)
		expect.Equal(t, "the download is the payload", download.Text == payload, true)
		expect.Equal(t, "type", download.Header.Get("Content-Type"), "application/octet-stream")
		contains(t, download.Header.Get("Content-Disposition"), "attachment")
	}
}

func TestALargeTreeIsShownPageByPage(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	children := slices.Repeat([]slmq.Task{slmq.NewTask("child", nil)}, 250)
	next, seen := regexp.MustCompile(`rel="next" href="\./([^"]*)"`), 0
	for link := []string{"", taskPage("mail", s.push("mail", slmq.NewTask("root", nil, slmq.Children(children...))))}; link != nil; {
		text := s.request(html.UnescapeString(link[1]), nil).Text
		seen, link = seen+strings.Count(text, ">child</a>"), next.FindStringSubmatch(text)
	}
	expect.Equal(t, "children", seen, 250)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	id := s.Push("mail", 1)[0]
	for _, c := range []struct {
		form   string
		status int
		want   string
	}{
		{"action=delete", 400, "select some tasks"},
		{"action=delete&all&id=" + id, 400, "select some tasks"},
		{"action=delete&all&status=faild", 400, "did you mean"},
		{"action=await&id=" + id, 400, "no action"},
		{"action=edit&id=" + id, 400, "at least one field"},
		{"action=edit&new-priority=2147483648&id=" + id, 400, "whole number"},
		{"action=edit&new-profile=a,b&id=" + id, 400, "without commas"},
		{"action=retry&id=" + id, 409, "waiting"},
		{"action=cancel&id=absent", 404, "not found"},
	} {
		form, _ := url.ParseQuery("queue=mail&confirmed&" + c.form)
		s.request("act", form).expect(t, c.status, c.want)
	}
	task := s.task("mail", id)
	expect.Equal(t, "untouched", task.Status == adapters.Waiting && task.Priority == 0 && task.Profile == "default", true)
}

func TestABrokerThatIsDownHidesNoOtherQueue(t *testing.T) {
	t.Parallel()
	down := "redis://user:hunter2@127.0.0.1:" + testserver.FreePort(t)
	s := newSite(t, queuemanager.Config{URL: rig.SQLite(t), Queues: map[string]queuemanager.QueueConfig{"mail": {}, "remote": {URL: down}}}, dashboard.Options{})
	s.Push("mail", 1234)
	s.request("", nil).expect(t, http.StatusOK, "1,234")
	for page, status := range map[string]int{"": 200, "failures": 200, "workers": 200, "tasks?queue=remote": 503} {
		got := s.request(page, nil)
		got.expect(t, status, "unreachable")
		expect.Equal(t, "the password is shown", strings.Contains(got.Text, "hunter2"), false)
	}
}

func TestOffersOnlyWhatBeanstalkdCanDo(t *testing.T) {
	t.Parallel()
	s := newSite(t, queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr}, dashboard.Options{Queues: []string{"mail"}})
	id := s.bury("mail", failing("send", nil, "mailbox is full"))[0]
	for _, page := range []string{"tasks", "failures", taskPage("mail", id)} {
		got := s.request(page, nil)
		got.expect(t, http.StatusOK, "mailbox is full", `value="retry"`)
		for _, action := range []string{"pause", "cancel", "edit"} {
			expect.Equal(t, page+" offers "+action, strings.Contains(got.Text, `value="`+action+`"`), false)
		}
	}
	s.request("", nil).expect(t, http.StatusOK, "mail")
	s.request("workers", nil).expect(t, http.StatusOK, "has no store")
	s.request("tasks?status=waiting", nil).expect(t, http.StatusBadRequest, "SQLite, Postgres and Redis can")
	s.request("act", pauseForm()).expect(t, http.StatusBadRequest, "cannot pause")
}
