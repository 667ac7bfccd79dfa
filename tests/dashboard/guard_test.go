package dashboard_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/slmq"
)

func pauseForm() url.Values { return url.Values{"queue": {"mail"}, "action": {"pause"}} }

func header(key, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(key, value) }
}

func host(name string) func(*http.Request) { return func(r *http.Request) { r.Host = name } }

func password(text string) func(*http.Request) {
	return func(r *http.Request) { r.SetBasicAuth("anyone", text) }
}

func TestForgedActionsAreRefused(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{BehindLogin: true, Hosts: []string{"Jobs.Example.com"}})
	s.Push("mail", 1)
	s.request("act?"+pauseForm().Encode(), nil).expect(t, http.StatusMethodNotAllowed)
	s.request("act?"+pauseForm().Encode(), url.Values{}).expect(t, http.StatusBadRequest)
	for _, forged := range []func(*http.Request){
		header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Site", "same-site"),
		header("Origin", "https://other.example"), header("Origin", "null"),
		host("other.example"), host("localhost.other.example"), host("127.0.0.1.other.example:80"),
	} {
		s.request("act", pauseForm(), forged).expect(t, http.StatusForbidden)
	}
	s.request("", nil, host("other.example")).expect(t, http.StatusForbidden, "--host")
	expect.Equal(t, "paused", s.stats("mail").Paused, false)

	for _, name := range []string{"localhost:1", "[::1]:1", "jobs.example.com:443", "JOBS.example.com."} {
		s.request("act", pauseForm(), host(name), header("Sec-Fetch-Site", "same-origin")).expect(t, http.StatusSeeOther)
	}
	expect.Equal(t, "paused", s.stats("mail").Paused, true)
}

func TestPassword(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Password: "sésame"})
	s.Push("mail", 1)
	for _, page := range []string{"", "tasks", "download", "app.js"} {
		s.request(page, nil).expect(t, http.StatusUnauthorized)
	}
	s.request("act", pauseForm(), password("sesame")).expect(t, http.StatusUnauthorized)
	s.request("", nil, password("sésame"), host("other.example")).expect(t, http.StatusForbidden)
	page := s.request("", nil, password("sésame"), host("192.0.2.1:8077"))
	page.expect(t, http.StatusOK, "mail")
	contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
}

func TestAProxyOnThisMachineNeedsALogin(t *testing.T) {
	t.Parallel()
	hosts := []string{"jobs.example.com"}
	open := sqliteSite(t, dashboard.Options{Hosts: hosts})
	locked := sqliteSite(t, dashboard.Options{Hosts: hosts, Password: "sesame"})
	behindLogin := sqliteSite(t, dashboard.Options{Hosts: hosts, BehindLogin: true})
	for _, proxied := range []func(*http.Request){
		host("jobs.example.com"), host("192.0.2.1"),
		header("Forwarded", "for=192.0.2.1"), header("X-Forwarded-For", "192.0.2.1"), header("X-Forwarded-For", ""),
		header("X-Forwarded-Host", "jobs.example.com"), header("X-Real-IP", "192.0.2.1"), header("Via", "1.1 proxy"),
	} {
		open.request("", nil, proxied).expect(t, http.StatusForbidden, "no password")
		locked.request("", nil, proxied, password("sesame")).expect(t, http.StatusOK)
		behindLogin.request("", nil, proxied).expect(t, http.StatusOK)
	}
	open.request("", nil).expect(t, http.StatusOK)

	_, err := dashboard.Listen("127.0.0.1:0", open.in, dashboard.Options{Hosts: hosts})
	if !errors.Is(err, dashboard.ErrNoPassword) {
		t.Errorf("listening with a host name and no password: %v", err)
	}
}

func TestWrongPasswordsAreSlowedDown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		handler := dashboard.New(nil, dashboard.Options{Password: "sesame"})
		get := func(changes ...func(*http.Request)) *http.Response {
			r, w := httptest.NewRequest(http.MethodGet, "http://localhost/app.css", nil), httptest.NewRecorder()
			for _, change := range changes {
				change(r)
			}
			handler.ServeHTTP(w, r)
			return w.Result()
		}
		var cookies []*http.Cookie
		for range 50 { // neither of these is a guess
			expect.Equal(t, "with no password", get().StatusCode, http.StatusUnauthorized)
			response := get(password("sesame"))
			expect.Equal(t, "with the password", response.StatusCode, http.StatusOK)
			cookies = response.Cookies()
		}
		loggedIn := func(r *http.Request) {
			for _, cookie := range cookies {
				r.AddCookie(cookie)
			}
		}

		var (
			checked atomic.Int32
			clients sync.WaitGroup
		)
		for port := range 50 {
			clients.Go(func() {
				from := func(r *http.Request) { r.RemoteAddr = "192.0.2.1:" + strconv.Itoa(2000+port) }
				if get(password("wrong"), from).StatusCode == http.StatusUnauthorized {
					checked.Add(1)
				}
			})
		}
		clients.Wait()
		expect.Equal(t, "passwords checked", checked.Load(), 10)
		expect.Equal(t, "the right one, too soon", get(password("sesame")).StatusCode, http.StatusTooManyRequests)
		expect.Equal(t, "a browser that had logged in", get(password("sesame"), loggedIn).StatusCode, http.StatusOK)
		expect.Equal(t, "its cookie alone", get(loggedIn).StatusCode, http.StatusUnauthorized)
		elsewhere := func(r *http.Request) { r.RemoteAddr = "192.0.2.2:2000" }
		expect.Equal(t, "another machine", get(password("sesame"), elsewhere).StatusCode, http.StatusOK)

		time.Sleep(5 * time.Second)
		expect.Equal(t, "the right one, later", get(password("sesame")).StatusCode, http.StatusOK)
		expect.Equal(t, "one more guess", get(password("wrong")).StatusCode, http.StatusUnauthorized)
		expect.Equal(t, "and another", get(password("wrong")).StatusCode, http.StatusTooManyRequests)
	})
}

func TestOtherMachinesNeedALogin(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	for behindLogin, want := range map[bool]int{false: http.StatusForbidden, true: http.StatusOK} {
		r, w := httptest.NewRequest(http.MethodGet, "http://localhost/", nil), httptest.NewRecorder()
		r.RemoteAddr = "192.0.2.1:1234"
		dashboard.New(s.in, dashboard.Options{BehindLogin: behindLogin}).ServeHTTP(w, r)
		expect.Equal(t, "status", w.Code, want)
	}
}

func TestAPublicAddressIsRefusedBeforeItIsOpened(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	taken, err := net.Listen("tcp", "127.0.0.1:"+testserver.FreePort(t)) // so that listening would fail otherwise
	expect.NoError(t, err)
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	for _, host := range []string{"", "0.0.0.0", "::"} {
		if _, err := dashboard.Listen(net.JoinHostPort(host, port), s.in, dashboard.Options{BehindLogin: true}); !errors.Is(err, dashboard.ErrNoPassword) {
			t.Errorf("listening on %q: %v", host, err)
		}
	}
}

func TestServeUntilTheContextEnds(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	server, err := dashboard.Listen("127.0.0.1:0", s.in, dashboard.Options{})
	expect.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx) }()
	s.URL = server.URL()
	s.request("", nil).expect(t, http.StatusOK, "No queues yet")
	cancel()
	expect.NoError(t, <-ended)
}

func TestReadOnly(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{ReadOnly: true})
	for name, page := range s.fill() {
		got := s.request(page, nil)
		got.expect(t, http.StatusOK, "Read-only")
		expect.Equal(t, name+" offers an action", strings.Contains(got.Text, `name="action"`), false)
	}
	s.request("act", pauseForm()).expect(t, http.StatusForbidden, "read-only")
	expect.Equal(t, "paused", s.stats("mail").Paused, false)
}

func TestOnlyTheNamedQueuesAreShown(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"reports"}})
	id := s.Push("mail", 1)[0]
	expect.Equal(t, "mail is shown", strings.Contains(s.request("", nil).Text, "mail"), false)
	s.request(taskPage("mail", id), nil).expect(t, http.StatusNotFound)
	s.request("act", pauseForm()).expect(t, http.StatusNotFound)
}

func TestAShownQueueDoesNotReachTheTasksOfAnother(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"reports"}})
	inMail := slmq.NewTask("notify", "text", slmq.InQueue("mail"))
	plain, tree := s.Push("mail", 1)[0], s.push("mail", slmq.NewTask("import", "text", slmq.Children(inMail)))
	for _, id := range []string{plain, tree, tree + ".1"} {
		s.request(taskPage("reports", id), nil).expect(t, http.StatusNotFound)
		s.request("download?queue=reports&id="+id, nil).expect(t, http.StatusNotFound)
		s.request("tasks?queue=reports&search="+id, nil).expect(t, http.StatusOK, "tasks match")
		form := url.Values{"queue": {"reports"}, "action": {"delete"}, "id": {id}, "confirmed": {"1"}}
		s.request("act", form).expect(t, http.StatusNotFound)
		s.task("mail", id)
	}

	own := s.push("reports", slmq.NewTask("report", nil, slmq.Children(inMail)))
	s.request(taskPage("reports", own+".1"), nil).expect(t, http.StatusOK, "notify")
}

func TestAnActionLeadsBackOnlyToTheDashboard(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	s.Push("mail", 1)
	for back, want := range map[string]string{
		"https://other.example/": "./?", "//other.example": "./?", "./../tasks": "./?", "javascript:1": "./?", "./tasks?a=b": "./tasks?a=b&",
	} {
		form := pauseForm()
		form.Set("back", back)
		if got := s.request("act", form).Header.Get("Location"); !strings.HasPrefix(got, want) {
			t.Errorf("from %q to %q", back, got)
		}
	}
}
