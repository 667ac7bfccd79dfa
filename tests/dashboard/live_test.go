package dashboard_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

func openTab(t *testing.T) tab {
	t.Helper()
	return newTab(t, startBrowser(t))
}

// proxiedSite has its queues in a Redis that the proxy can cut off or slow down.
func proxiedSite(t *testing.T) (*site, *testserver.Proxy) {
	t.Helper()
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	return newSite(t, queuemanager.Config{URL: "redis://" + proxy.Addr}, dashboard.Options{}), proxy
}

// listen serves the site's queues on a port of its own, until stop is called.
func (s *site) listen(port string) (stop func()) {
	s.t.Helper()
	server, err := dashboard.Listen("127.0.0.1:"+port, s.in, dashboard.Options{})
	expect.NoError(s.t, err)
	s.URL = server.URL()
	ctx, cancel := context.WithCancel(s.t.Context())
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		expect.NoError(s.t, <-ended)
	})
	s.t.Cleanup(stop)
	return stop
}

// bufferResponses puts a proxy in front of the site that passes on nothing of a response until it has all of it.
func (s *site) bufferResponses() {
	address, err := url.Parse(s.URL)
	expect.NoError(s.t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = address.Scheme, address.Host
	}}
	front := httptest.NewServer(http.TimeoutHandler(proxy, 1<<40, "")) // TimeoutHandler buffers
	s.t.Cleanup(front.Close)
	s.URL = front.URL + address.Path
}

func TestAnOpenPageTellsOfAnOutageAndRecovers(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b := openTab(t)
	s.Push("mail", 3)
	b.open(s.URL + "tasks?queue=mail")
	expect.Equal(t, "the state", b.text("#live"), "Live")
	b.fill("#search", "half typed")

	proxy.Refuse()
	b.await("#outage", "unreachable")
	b.shows("#outage", "The broker does not answer", "how things stood at")
	expect.Equal(t, "the state", b.text("#live"), "Not live")
	expect.Equal(t, "the rows that stay", b.count("#tasks tbody tr"), 3)
	b.fits("outage")

	proxy.Resume()
	s.Push("mail", 1)
	b.await(".tabs", "Waiting 4")
	expect.Equal(t, "the state", b.text("#live"), "Live")
	expect.Equal(t, "notices of an outage", b.count("#outage:not([hidden])"), 0)
	expect.Equal(t, "what was typed", evaluate[string](b, `document.querySelector("#search").value`), "half typed")
}

func TestAPageOpenedInAnOutageRecovers(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b := openTab(t)
	s.Push("mail", 3)
	proxy.Refuse()
	b.load(http.StatusServiceUnavailable, chromedp.Navigate(s.URL+"tasks?queue=mail"))
	b.shows("main", "unreachable", "keeps trying")
	b.fits("opened-in-outage")
	proxy.Resume()
	b.await(".tabs", "Waiting 3")
}

func TestAPageOutlivesARestartOfTheDashboard(t *testing.T) {
	t.Parallel()
	s, b, port := sqliteSite(t, dashboard.Options{}), openTab(t), testserver.FreePort(t)
	s.Push("mail", 3)
	stop := s.listen(port)
	b.open(s.URL)
	stop()
	b.await("#outage", "The dashboard does not answer")
	s.Push("mail", 4)
	s.listen(port)
	b.await("#total-waiting", "7")
	expect.Equal(t, "the state", b.text("#live"), "Live")
}

func TestAPageWithAPasswordInItsAddressStaysLive(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{Password: "open sesame"}), openTab(t)
	s.Push("mail", 3)
	b.open(strings.Replace(s.URL, "//", "//ann:open%20sesame@", 1))
	b.follow("[value=pause]")
	b.shows("#notice", "Paused the queue mail.")
	s.Push("mail", 4)
	b.await("#total-waiting", "7")
}

func TestAListSaysWhyItIsNotLive(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.Push("mail", 3)
	b.open(s.URL + "tasks?queue=mail")
	b.do(chromedp.Click(chromedp.CSS("#choose-all")))
	expect.Equal(t, "the state", b.text("#live"), "Not live while you select")
	b.do(chromedp.Click(chromedp.CSS("#choose-all")))
	expect.Equal(t, "the state", b.text("#live"), "Live")
	b.open(s.URL + "tasks?queue=mail&search=job")
	expect.Equal(t, "the state", b.text("#live"), "Not live: a search runs once")
}
