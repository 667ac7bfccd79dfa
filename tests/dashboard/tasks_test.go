package dashboard_test

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func TestASearchFindsOrSaysWhereElseToLook(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.push("mail", slmq.NewTask("welcome", json.RawMessage(`{"name":"Zo\u00eb"}`)))
	s.Push("mail", 3)

	b.open(s.URL + "tasks?queue=mail&status=failed&search=" + url.QueryEscape("zoë "))
	b.shows("#listing", "No failed tasks match", "Payloads were not searched")
	b.fits("search-elsewhere")
	b.follow("#search-payloads")
	b.follow("#search-all")
	b.await("#tasks", "welcome")
	expect.Equal(t, "matches", b.count("#tasks tbody tr"), 1)
}

func TestALongSearchThatFindsNothingSaysSo(t *testing.T) {
	t.Parallel()
	s, b := newSite(t, queuemanager.Config{URL: distantRedisURL(t)}, dashboard.Options{}), openTab(t)
	s.Push("mail", 1100)
	b.open(s.URL + "tasks?search=absent")
	b.await("#listing", "No tasks match")
	b.shows("#listing", "Search payloads too")
}

func TestAPhoneShowsExactTimesAndLongNames(t *testing.T) {
	t.Parallel()
	const name = "billing-invoices-reminders-eu"
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	pushed := s.task(name, s.bury(name, failing("remind", nil, "no"))[0]).PushedAt
	s.Push("mail", 1)
	s.work(name)
	expect.Eventually(t, "the worker is seen", func() bool { return len(s.stats(name).Workers) > 0 })

	for page, selector := range map[string]string{"": "[data-row]", "workers": "[data-row]", "failures": "h2 a", "tasks": "h1"} {
		b.open(s.URL + page)
		b.await(selector, name)
		b.fits("long-name-" + page)
		b.do(chromedp.EmulateViewport(360, 720))
		lines := evaluate[int](b, `{
			const text = document.createRange();
			text.selectNodeContents(document.querySelector(%q));
			text.getClientRects().length;
		}`, selector)
		if lines < 1 || lines > 2 || lines == 2 && page != "tasks" {
			t.Errorf("on /%s the name takes %d lines", page, lines)
		}
	}
	b.open(s.URL + "tasks")
	shown := evaluate[string](b, `getComputedStyle(document.querySelector("[data-label=Pushed] time"), "::after").content`)
	expect.Equal(t, "the time of the push", strings.Trim(shown, `"`), pushed.UTC().Format(time.DateTime)+" UTC")
}

func TestAListKeepsItsQueueWhenAnotherAppears(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	b.open(s.URL + "tasks")
	s.Push("mail", 1)
	b.await("h1", "mail")
	s.Push("alerts", 1)
	b.await("#queue-menu", "Queues")
	b.follow("#whole-queue [value=pause]")
	b.await("#notice", "Paused the queue mail.")
}
