package dashboard_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestInChromium(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	schedules := map[string]queuemanager.ScheduleConfig{"yearly": {Cron: "0 3 1 7 *", Zone: "Europe/Amsterdam", Queue: "reports", Job: "report"}}
	run := func(broker string, url func(*testing.T) string, tests map[string]func(*testing.T, *site, tab)) {
		for name, test := range tests {
			t.Run(broker+"/"+name, func(t *testing.T) {
				t.Parallel()
				config := queuemanager.Config{URL: url(t)}
				if name == "Full" {
					config.Schedules = schedules
				}
				test(t, newSite(t, config, dashboard.Options{}), newTab(t, browser))
			})
		}
	}
	both := map[string]func(*testing.T, *site, tab){
		"Full": testFullPages, "Live": testLiveUpdates, "OneTask": testActionsOnOneTask, "Bulk": testBulkActions,
		"Numbers": testNumbersKeepTheirDigits, "Markup": testMarkupStaysText,
	}
	run("SQLite", rig.SQLite, both)
	run("Redis", redisURL, both)
	run("SQLite", rig.SQLite, map[string]func(*testing.T, *site, tab){
		"Empty": testEmptyPages, "Keyboard": testKeyboard, "Theme": testTheme, "OtherSite": testFormOnAnotherSite,
	})
	run("DistantRedis", distantRedisURL, map[string]func(*testing.T, *site, tab){"LongSearch": testASearchGoesOnByItself})
}

func testEmptyPages(_ *testing.T, s *site, b tab) {
	for page, want := range map[string]string{
		"": "No queues yet", "tasks": "No queues yet", "failures": "No failed tasks", "workers": "No live workers", "schedules": "No schedules",
	} {
		b.open(s.URL + page)
		b.shows("main", want)
		b.fits("empty-" + page)
	}
	b.load(http.StatusNotFound, chromedp.Navigate(s.URL+taskPage("mail", "absent")))
	b.shows("main", `queue "mail" not found`)
	b.fits("missing")
}

func testFullPages(t *testing.T, s *site, b tab) {
	shown := map[string][]string{
		"overview":  {"mail", "reports", "no worker", "1 live worker"},
		"tasks":     {"send-invoice", "due in 3 h", "is full"},
		"waiting":   {"Next page"},
		"running":   {"encode", "20%", "Success 1"},
		"nothing":   {"No tasks match"},
		"failures":  {"8 failed tasks, in 2 groups", "mailbox # is full"},
		"workers":   {"of 10", "video"},
		"schedules": {"yearly", "report\t", "0 3 1 7 * in Europe/Amsterdam"},
		"failed":    {"Attempt 3", "Attempt 1", "connection refused", `"invoice": 20417`},
		"binary":    {"binary, 16 B", "89 50 4e 47", `"width": 640`},
		"tree":      {"publish", "in mail", "40%", "attempt 1"},
	}
	for name, page := range s.fill() {
		b.open(s.URL + page)
		b.shows("main", shown[name]...)
		b.fits(name)
		foreign := evaluate[int](b, `performance.getEntriesByType("resource").filter(r => !r.name.startsWith(%q)).length`, s.URL)
		expect.Equal(t, "requests from "+name+" to anything but the dashboard", foreign, 0)
	}
}

func testLiveUpdates(t *testing.T, s *site, b tab) {
	s.Push("mail", 3)
	s.push("mail", failing("job", nil, "no"))
	b.open(s.URL)
	b.follow("[value=pause]")
	b.shows("body", "Paused the queue mail.", "paused")
	expect.Equal(t, "paused", s.stats("mail").Paused, true)
	b.follow("[value=resume]")

	expect.Equal(t, "waiting", b.text("#total-waiting"), "4")
	b.do(chromedp.Focus(chromedp.CSS("[data-row]")))
	s.work("mail")
	b.await("#throughput header", "3 succeeded")
	b.await("#failed-runs header", "1 failed")
	b.await("#total-failed", "1")
	expect.Equal(t, "waiting", b.text("#total-waiting"), "0")
	expect.Equal(t, "the chart has a bar", evaluate[bool](b, `document.querySelector("#throughput rect").getBoundingClientRect().height > 0`), true)
	expect.Equal(t, "the focus", evaluate[string](b, "document.activeElement.innerText"), "mail")
}

func testActionsOnOneTask(t *testing.T, s *site, b tab) {
	id := s.push("mail", slmq.NewTask("job", nil))
	b.open(s.URL + "tasks")
	b.fill("#search", id)
	b.follow(".filters button")

	b.follow("[value=edit]")
	b.replace("[name=new-priority]", "7")
	b.replace("[name=new-profile]", "gpu")
	b.fill("[name=new-delay]", "10")
	b.load(http.StatusBadRequest, chromedp.Click(chromedp.CSS("#confirm")))
	b.shows("[role=alert]", "is not a duration")
	b.fits("edit")
	evaluate[string](b, `document.querySelector("[name=new-delay]").value = "2 hours"`)
	b.follow("#confirm")
	task := s.task("mail", id)
	expect.Equal(t, "after the edit", fmt.Sprint(task.Priority, " ", task.Profile, " ", task.Status), "7 gpu pending")

	b.follow("[value=retry]")
	b.shows("#status", "waiting")
	b.follow("[value=cancel]")
	b.follow("#confirm")
	b.shows("body", "Cancelled 1 task in mail: "+id, "failed", "cancelled")
	b.follow("[value=delete]")
	expect.Equal(t, "failed before the confirmation", s.stats("mail").Counts[adapters.Failed], 1)
	b.follow("#confirm")
	b.shows("body", "Deleted 1 task in mail", "No tasks")
}

// confirmAll also waits out the page of progress, which a slow machine gets.
func (b tab) confirmAll(notice string) {
	b.t.Helper()
	b.follow("#confirm")
	b.do(chromedp.WaitVisible(chromedp.CSS("#notice")))
	b.shows("#notice", notice)
}

func testBulkActions(t *testing.T, s *site, b tab) {
	s.bury("mail", failing("send", nil, "user 1 is gone"), failing("send", nil, "user 22 is gone"), failing("send", nil, "timeout"))
	b.open(s.URL + "failures")
	b.follow("[data-row]")
	expect.Equal(t, "tasks in the largest group", b.count("#tasks tbody tr"), 2)
	b.open(s.URL + "failures")
	b.follow("[value=retry]")
	b.fits("confirm")
	b.confirmAll("Retried 2 tasks in")
	b.shows("main", "1 failed task, in 1 group", "timeout")

	s.Push("mail", 60)
	b.open(s.URL + "tasks?queue=mail&job=job")
	b.follow("[rel=next]")
	b.do(chromedp.Click(chromedp.CSS("#choose-all")))
	b.follow("#chosen [value=cancel]")
	b.follow("#confirm")
	b.shows("#notice", "Cancelled 10 tasks in")
	b.follow("#matching [value=delete]")
	b.confirmAll("Deleted 60 tasks in")
	b.follow("#purge")
	b.confirmAll("Deleted 3 tasks in")
}

func testNumbersKeepTheirDigits(t *testing.T, s *site, b tab) {
	const payload = `[9007199254740993,-9223372036854775808,9223372036854775807,18446744073709551615,1.10,1e400,[],{}]`
	id := s.bury("mail", failing("job", json.RawMessage(payload), "no", slmq.Delay(time.Millisecond), slmq.Attempts(2), slmq.Backoff(time.Millisecond)))[0]
	b.open(s.URL + taskPage("mail", id))
	b.follow("[value=retry]")
	expect.Equal(t, "the payload as shown", strings.Join(strings.Fields(b.text("#payload pre")), ""), payload)
	download := evaluate[string](b, `document.querySelector("#payload a").getAttribute("href")`)
	expect.Equal(t, "the payload as downloaded", s.request(download[2:], nil).Text, payload)
}

func testMarkupStaysText(t *testing.T, s *site, b tab) {
	const (
		name    = `"'><img src=x class=injected>&amp;</title>/?#%`
		hostile = "</pre><script class=injected>throw 1</script>\x1b[31m\u202e" + name
		shown   = `</pre><script class=injected>throw 1</script>\x1b[31m\u202e` + name
		summary = `</pre><script class=injected>throw 1</script>\u202e` + name // it drops the colour
	)
	long := strings.Repeat("w", 150)
	id := s.bury(name, failing(name+long, []byte(hostile), hostile, slmq.Metadata(name, hostile+long), slmq.Profile(name), slmq.Key(name)))[0]
	parent := s.push(name, slmq.NewTask(name, nil, slmq.Delay(time.Hour), slmq.Children(slmq.NewTask(name, nil))))
	s.work(name)
	expect.Eventually(t, "the worker is seen", func() bool { return len(s.stats(name).Workers) > 0 })
	check := func(page, selector, want string) {
		t.Helper()
		b.shows(selector, want)
		expect.Equal(t, "elements injected into "+page, b.count(".injected"), 0)
		b.fits("hostile-" + page)
	}
	for _, c := range []struct{ name, page, selector, want string }{
		{"overview", "", "tbody", name},
		{"workers", "workers", "tbody", name},
		{"tree", taskPage(name, parent), "#tree", name},
		{"metadata", taskPage(name, id), "#metadata", shown},
		{"payload", taskPage(name, id), "#payload", shown},
		{"search", "tasks?search=" + url.QueryEscape(name), "#tasks", summary},
		{"failures", "failures", "tbody", summary},
	} {
		b.open(s.URL + c.page)
		check(c.name, c.selector, c.want)
	}
	b.follow("[value=delete]")
	check("confirm", "dl", name)
	b.confirmAll("Deleted 1 task in")
}

// distantRedisURL answers so late that a page has time for only one look.
func distantRedisURL(t *testing.T) string {
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	proxy.SetLatency(70 * time.Millisecond)
	return "redis://" + proxy.Addr
}

func testASearchGoesOnByItself(t *testing.T, s *site, b tab) {
	s.push("mail", slmq.NewTask("needle", nil))
	s.Push("mail", 1100)
	s.request("tasks?search=needle", nil).expect(t, http.StatusOK, "Keep looking")
	b.open(s.URL + "tasks?search=needle")
	b.do(chromedp.WaitVisible(chromedp.CSS("#tasks")))
	b.shows("#tasks", "needle")
}

func testKeyboard(t *testing.T, s *site, b tab) {
	ids := s.bury("mail", failing("first", nil, "no"), failing("second", nil, "no"), failing("third", nil, "no"))
	b.open(s.URL)
	b.do(chromedp.KeyEvent(kb.Tab))
	expect.Equal(t, "the first stop", evaluate[string](b, "document.activeElement.innerText"), "Skip to the content")
	b.load(http.StatusOK, chromedp.KeyEvent("gt"))
	b.do(chromedp.KeyEvent("jjjkx"))
	b.shows("#chosen-count", "1 selected")
	b.do(chromedp.Focus(chromedp.CSS("#chosen [value=retry]")))
	b.load(http.StatusOK, chromedp.KeyEvent(kb.Enter))
	expect.Equal(t, "the second row", s.task("mail", ids[1]).Status, adapters.Waiting)

	// KeyEvent types its character even if the page prevents that, which no keyboard does.
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: kb.KeyDown, Key: "/", Text: "/"})
	expect.NoError(t, err)
	b.load(http.StatusOK, chromedp.KeyEvent("THIRD"+kb.Enter))
	expect.Equal(t, "the search", evaluate[string](b, `document.querySelector("#search").value`), "THIRD")
	b.load(http.StatusOK, chromedp.KeyEvent("j"+kb.Enter))
	b.shows("h1", "third")
}

func testTheme(t *testing.T, s *site, b tab) {
	background := func() string { return evaluate[string](b, "getComputedStyle(document.body).backgroundColor") }
	b.open(s.URL)
	b.prefer("dark")
	dark := background()
	if b.prefer("light"); background() == dark {
		t.Errorf("both themes have the background %s", dark)
	}
	b.do(chromedp.Click(chromedp.CSS("#theme")))
	b.open(s.URL + "workers")
	expect.Equal(t, "the background after the switch", background(), dark)
}

func testFormOnAnotherSite(t *testing.T, s *site, b tab) {
	s.Push("mail", 1)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method=post action="%sact"><input name=queue value=mail><button name=action value=pause>Go</button></form>`, s.URL)
	}))
	defer other.Close()
	// Another port is another origin of the same site; another host is another site.
	for _, address := range []string{other.URL, strings.Replace(other.URL, "127.0.0.1", "localhost", 1)} {
		b.open(address)
		b.load(http.StatusForbidden, chromedp.Click(chromedp.CSS("button")))
	}
	expect.Equal(t, "paused", s.stats("mail").Paused, false)
}
