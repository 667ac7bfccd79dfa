package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

const pauseMail = `form:has([name=queue][value=mail]) [value=pause]`

func (s *site) paused(queues ...string) (paused []string) {
	for _, name := range queues {
		if s.stats(name).Paused {
			paused = append(paused, name)
		}
	}
	return paused
}

func TestADoubleClickPausesOneQueue(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	queues := []string{"billing", "mail", "video"}
	for _, name := range queues {
		s.Push(name, 1)
	}
	b.open(s.URL)
	b.do(chromedp.ScrollIntoView(chromedp.CSS(pauseMail)))
	place := `Math.round(document.querySelector("tbody").getBoundingClientRect().y + scrollY)`
	before := evaluate[int](b, "%s", place)
	b.doubleClick(pauseMail, 300*time.Millisecond)
	b.await("#notice", "Paused the queue mail.")
	s.Push("mail", 1)
	b.await("#total-waiting", "4") // by now a second action would have been made
	expect.Equal(t, "paused", fmt.Sprint(s.paused(queues...)), "[mail]")
	expect.Equal(t, "the place of the rows beside a notice", evaluate[int](b, "%s", place), before)
	b.fits("notice")
}

func TestTheFocusStaysWithItsRow(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.Push("mail", 1)
	s.Push("video", 1)
	b.open(s.URL)
	b.do(chromedp.Focus(chromedp.CSS(pauseMail)))
	s.Push("billing", 1)
	b.await("tbody", "billing")
	b.load(http.StatusOK, chromedp.KeyEvent(kb.Enter))
	b.shows("#notice", "Paused the queue mail.")
	expect.Equal(t, "paused", fmt.Sprint(s.paused("billing", "mail", "video")), "[mail]")
}

func TestAClickMissesARowThatHasJustMovedUnderThePointer(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.Push("mail", 1)
	b.open(s.URL)
	b.do(chromedp.ScrollIntoView(chromedp.CSS(pauseMail)))
	at := b.centre(pauseMail)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))
	// The page itself clicks, since the test's own click could come too late on a busy machine.
	evaluate[bool](b, `document.addEventListener("slmq:updated", () => {
		const button = document.elementFromPoint(%[1]f, %[2]f);
		if (button.form.queue.value === "mail") return;
		const click = new MouseEvent("click", {bubbles: true, cancelable: true, detail: 1, clientX: %[1]f, clientY: %[2]f});
		document.querySelector("footer").textContent = button.dispatchEvent(click) ? "clicked" : "ignored";
	}), true`, at[0], at[1])
	s.Push("billing", 1)
	b.await("footer", "ignored")
	expect.Equal(t, "paused", len(s.paused("billing", "mail")), 0)
}

func TestADoubleClickOnAConfirmationActsOnce(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b := openTab(t)
	s.Push("mail", 2200)
	b.open(s.URL + "tasks?queue=mail")
	b.follow("#purge")
	proxy.SetLatency(50 * time.Millisecond)
	b.doubleClick("#confirm", 100*time.Millisecond)
	b.await("#notice", "Deleted 2,200 tasks in mail")
}

func TestAConfirmationThatIsSentTwiceActsOnce(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	s.Push("mail", 2200)
	form := url.Values{"queue": {"mail"}, "action": {"delete"}, "all": {""}, "confirmed": {"one token"}}
	send := func() {
		got := s.visit("act", form)
		for strings.Contains(got.Text, `id="progress"`) {
			time.Sleep(100 * time.Millisecond)
			got = s.visit(strings.TrimPrefix(got.Request.URL.RequestURI(), "/admin/jobs/"), nil)
		}
		got.expect(t, http.StatusOK, "Deleted 2,200 tasks in mail")
	}
	var senders sync.WaitGroup
	senders.Go(send)
	senders.Go(send)
	senders.Wait()
	s.Push("mail", 5)
	send()
	expect.Equal(t, "tasks that came later", s.stats("mail").Counts[adapters.Waiting], 5)
}

const longQueue = 20_000

// startLongPurge leaves the tab on the page of progress, once that has shown a count rise. It returns that count.
func startLongPurge(s *site, proxy *testserver.Proxy, b tab) int {
	s.Push("mail", longQueue)
	b.open(s.URL + "tasks?queue=mail")
	b.follow("#purge")
	proxy.SetLatency(300 * time.Millisecond)
	b.follow("#confirm")
	first := b.done()
	expect.Eventually(s.t, "the count rises", func() bool { return b.done() > first })
	return b.done()
}

// done returns the count on a page of progress.
func (b tab) done() int {
	b.t.Helper()
	n, err := strconv.Atoi(strings.ReplaceAll(regexp.MustCompile(`[\d,]+`).FindString(b.text("#done")), ",", ""))
	expect.NoError(b.t, err)
	return n
}

func TestALongActionCountsBehindABufferingProxy(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	s.bufferResponses()
	b := openTab(t)
	startLongPurge(s, proxy, b)
	b.fits("progress")
	proxy.SetLatency(0)
	b.await("#notice", "Deleted 20,000 tasks in mail")
}

func TestALongActionCanBeStopped(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b := openTab(t)
	startLongPurge(s, proxy, b)
	b.follow("#stop")
	b.shows("h1", "Stopped")
	b.fits("stopped")
	expect.Equal(t, "deleted and left", int64(b.done())+s.stats("mail").Counts[adapters.Waiting], longQueue)
}

func TestAStoppedDashboardLeavesTheCountOfItsAction(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b, port := openTab(t), testserver.FreePort(t)
	stop := s.listen(port)
	shown := startLongPurge(s, proxy, b)
	stop()
	proxy.SetLatency(0)
	left := s.stats("mail").Counts[adapters.Waiting]
	b.await("#outage", "so has the action")
	b.fits("progress-lost")
	s.listen(port)
	b.await("#outage", "what was done stays done")
	if done := b.done(); done < shown || left == 0 || int64(done) > longQueue-left {
		t.Errorf("the page shows %d deleted, after %d, and %d are left", done, shown, left)
	}
	expect.Equal(t, "left after the stop", s.stats("mail").Counts[adapters.Waiting], left)
}

func TestGoingBackKeepsTheSelection(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	ids := s.Push("mail", 4)
	b.open(s.URL + "tasks?queue=mail")
	chosen := func() string {
		return evaluate[string](b, `[...document.querySelectorAll("[name=id]:checked")].map(box => box.value).join()`)
	}
	b.choose(ids[1])
	b.choose(ids[2])
	b.follow("#chosen [value=edit]")
	s.Push("mail", 1) // which moves the rows
	b.follow("#back")
	expect.Equal(t, "the selection", chosen(), ids[2]+","+ids[1])
	b.follow("#chosen [value=cancel]")
	b.follow("#confirm")
	expect.Equal(t, "the selection after an action", chosen(), "")

	b.choose(ids[3])
	b.follow("#chosen [value=edit]")
	s.Push("mail", 1)
	evaluate[bool](b, "history.back(), true")
	b.await("#chosen-count", "1 selected")
	expect.Equal(t, "the selection after the browser's Back", chosen(), ids[3])
}
