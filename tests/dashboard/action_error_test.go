package dashboard_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

func TestAPurgeThatMeetsAnOutageSaysSoAndCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	// With named queues the action itself meets the outage. Otherwise the search for its queue does.
	for name, queues := range map[string][]string{"Named": {"mail"}, "Found": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b, proxy := openTab(t), testserver.NewProxy(t, testserver.Redis(t).Addr)
			s := newSite(t, queuemanager.Config{URL: "redis://" + proxy.Addr}, dashboard.Options{Queues: queues})
			s.Push("mail", 3)
			b.open(s.URL + "tasks?queue=mail")
			b.follow("#purge")
			b.await("h1", "Delete 3 tasks?")
			proxy.Refuse()
			b.do(chromedp.Click(chromedp.CSS("#confirm")))
			b.await("#effect", "Nothing was changed.")
			b.await("#live", "Not live")

			proxy.Resume()
			expect.Eventually(t, "the tasks are still there", func() bool {
				stats, _ := s.queue("mail").Stats(t.Context())
				return stats.Counts[adapters.Waiting] == 3
			})
			b.follow("#again")
			b.confirm("Delete 3 tasks?", "Deleted 3 tasks in mail")
		})
	}
}

func TestAnActionWithoutAnAnswerMayHaveTakenEffect(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
	s := newSite(t, queuemanager.Config{URL: "redis://" + proxy.Addr}, dashboard.Options{Queues: []string{"mail"}})
	s.Push("mail", 1)
	proxy.DropReplies()
	s.request("act", url.Values{"queue": {"mail"}, "action": {"pause"}}).
		expect(t, http.StatusServiceUnavailable, "may have taken effect")
}
