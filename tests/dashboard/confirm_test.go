package dashboard_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

func (b tab) choose(id string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(`[type=checkbox][value="` + id + `"]`)))
}

func TestAConfirmationCountsAWholeTree(t *testing.T) {
	t.Parallel()
	for name, button := range map[string]string{"Selected": "#chosen [value=delete]", "Matching": "#matching [value=delete]", "Purge": "#purge"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
			held := slmq.NewTask("encode", nil, slmq.Metadata("hold", "yes"), slmq.Children(slmq.NewTask("publish", nil)))
			notify := slmq.NewTask("notify", nil, slmq.InQueue("mail"))
			root := s.push("video", slmq.NewTask("import", nil, slmq.Children(held, notify, notify)))
			s.work("video")
			expect.Eventually(t, "a child runs", func() bool { return s.task("video", root+".1").Status == adapters.Running })

			b.open(s.URL + "tasks?queue=video&status=success&job=import&profile=default&search=import&payloads=on")
			b.choose(root)
			b.follow(button)
			b.await("h1", "Delete 5 tasks?")
			b.shows("#preview", "descendants", `2 are in queue "mail"`, "1 is running")
			if name == "Matching" {
				b.shows("dl", "video", "Status\nsuccess", "Job\nimport", "Profile\ndefault", "Search\nimport in payloads too")
				b.fits("confirm-tree")
			}
			b.confirm("Delete 5 tasks?", "Deleted 5 tasks in video")
		})
	}
}

func TestALongCountGoesOnAndBoundsItsAction(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b := openTab(t)
	s.Push("mail", 10_000)
	b.open(s.URL + "tasks?queue=mail")
	proxy.SetLatency(time.Second)
	b.loadOnce(http.StatusOK, chromedp.Click(chromedp.CSS("#purge")))
	b.shows("#preview", "Still counting")
	b.fits("confirm-counting")
	proxy.SetLatency(0)
	b.await("h1", "Delete 10,000 tasks?")
	s.Push("mail", 7)
	b.confirm("Delete 10,000 tasks?", "Deleted 10,000 tasks in mail")
	expect.Equal(t, "tasks that came after the count", s.stats("mail").Counts[adapters.Waiting], 7)
}

func TestOnlyAFewConfirmationsCountAtOnce(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	s.Push("mail", 1000)
	proxy.SetLatency(100 * time.Millisecond)
	confirmation := func(n int) response {
		return s.requestOnce(fmt.Sprint("confirm?queue=mail&action=delete&all&search=absent&payloads=on&confirmed=", n), nil)
	}
	for n := range 4 {
		confirmation(n).expect(t, http.StatusOK, "Still counting")
	}
	confirmation(0).expect(t, http.StatusOK, "The count was stopped", "Count again")
	confirmation(1).expect(t, http.StatusOK, "Still counting")
}

func TestDeletingAFailedLeafTellsWhatBecomesOfItsRoot(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.work("video")
	root := s.push("video", slmq.NewTask("import", nil, slmq.Children(failing("encode", nil, "no codec"))))
	s.awaitCount("video", adapters.Failed, 2)

	b.open(s.URL + taskPage("video", root+".1"))
	b.follow("[value=delete]")
	b.await("#preview", "its root, "+root+", counts as failed and can never finish")
	b.fits("confirm-leaf")
	b.confirm("Delete 1 task?", "Deleted 1 task in video: "+root+".1")

	b.open(s.URL + "failures")
	expect.Equal(t, "the buttons of the root's group", b.text(b.row("import")+" button"), "Delete")

	b.open(s.URL + "tasks?queue=video&status=failed")
	b.choose(root)
	expect.Equal(t, "a retry of the root", b.count("#chosen [value=retry]:enabled"), 0)
	b.follow("#matching [value=retry]")
	b.await("h1", "No task to retry")
	expect.Equal(t, "buttons that go ahead", b.count("#confirm"), 0)
}

func TestARetryOfOneRootAsksIfItTakesSeveralTasks(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	worker, leaf := s.work("video"), failing("encode", nil, "no codec")
	root := s.push("video", slmq.NewTask("import", nil, slmq.Children(leaf, leaf, leaf)))
	s.awaitCount("video", adapters.Failed, 4)
	expect.NoError(t, worker.Shutdown(t.Context()))
	retry := func(id string) response {
		return s.visit("act", url.Values{"queue": {"video"}, "action": {"retry"}, "id": {id}})
	}

	retry(root+".1").expect(t, http.StatusOK, "Retried 1 task")
	retry(root).expect(t, http.StatusOK, "Retry 2 tasks?")
	expect.Equal(t, "tasks that wait", s.stats("video").Counts[adapters.Waiting], 1)
}

func TestAListOffersOnlyWhatCanWork(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.bury("mail", failing("send", nil, "no"))
	root := s.push("mail", slmq.NewTask("parent", nil, slmq.Delay(time.Hour), slmq.Children(slmq.NewTask("child", nil))))
	offered := func() string { return strings.ReplaceAll(b.text("#chosen button:enabled"), "\n", ", ") }

	b.open(s.URL + "tasks?queue=mail&status=pending")
	expect.Equal(t, "for no task", offered(), "")
	b.choose(root + ".1")
	expect.Equal(t, "for a child that waits", offered(), "Edit, Cancel, Delete")
	b.choose(root)
	expect.Equal(t, "with a delayed task", offered(), "Run now, Edit, Cancel, Delete")
	b.follow("#chosen [value=retry]")
	b.await("#preview", "1 selected task is left as it is")
	b.confirm("Run 1 task now?", "Ended the delay of 1 task in mail")

	b.open(s.URL + "tasks?queue=mail&status=failed")
	b.do(chromedp.Click(chromedp.CSS("#choose-all")))
	expect.Equal(t, "for a failed task", offered(), "Retry, Edit, Delete")
	b.follow("#chosen [value=edit]")
	expect.Equal(t, "fields for the time of a failed task", b.count("[name=new-delay], [name=new-time]"), 0)
}

func TestFailedDescendantsAreNamedAsSuch(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	worker := s.work("video")
	root := s.push("video", slmq.NewTask("import", nil, slmq.Children(
		failing("encode", nil, "exit status 1: KeyError: 'email'"), failing("encode", nil, "exit status 1: KeyError: 'name'"))))
	s.awaitCount("video", adapters.Failed, 3)
	expect.NoError(t, worker.Shutdown(t.Context()))

	s.request(taskPage("video", root), nil).expect(t, http.StatusOK, ">KeyError: &#39;email&#39;</p>", ">KeyError: &#39;name&#39;</p>")
	s.visit("act", url.Values{"queue": {"video"}, "action": {"skip"}, "id": {root}}).expect(t, http.StatusOK, "Skip 2 tasks?")

	form := url.Values{"queue": {"video"}, "action": {"retry"}, "all": {""}, "job": {"import"}, "confirmed": {"1"}}
	s.visit("act", form).expect(t, http.StatusOK, "Retried 2 tasks in video: descendants of failed tasks of job &#34;import&#34;.")
	form.Set("action", "delete")
	s.visit("act", form).expect(t, http.StatusOK, "Deleted 3 tasks in video: all tasks of job &#34;import&#34;, and 2 descendants of such tasks.")
}

func TestNoRetryIsOfferedWhileAnotherTaskHasTheUniqueKey(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	plain := s.push("mail", slmq.NewTask("send", nil, slmq.Unique("plain")))
	root := s.push("mail", slmq.Graph(chain(2)...).With(slmq.Unique("tree")))
	free := s.push("mail", slmq.NewTask("bill", nil, slmq.Unique("free")))
	s.cancel("mail", plain, root+".1", free)
	s.Push("mail", 1, slmq.Unique("plain"))
	holder := s.Push("mail", 1, slmq.Unique("tree"))[0]

	b.open(s.URL + taskPage("mail", root))
	expect.Equal(t, "the buttons of the root, and in its graph", b.text("main button"), "Delete")
	b.shows("#key-holder", holder)

	b.open(s.URL + "failures")
	expect.Equal(t, "the groups with a retry", b.text("tr:has([value=retry]) [data-row]"), "bill")

	b.open(s.URL + "tasks?queue=mail&status=failed")
	for _, id := range []string{plain, root, root + ".1"} {
		b.choose(id)
	}
	expect.Equal(t, "a retry of the three", b.count("#chosen [value=retry]:enabled"), 0)
	b.choose(free)
	b.follow("#chosen [value=retry]")
	b.shows("#preview", "3 selected tasks are left as they are")
	b.confirm("Retry 1 task?", "Retried 1 task")
}

func TestNoRetryIsOfferedForASupersededTask(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	old := s.push("mail", slmq.NewTask("reindex", nil, slmq.Debounce("product", time.Hour)))
	s.cancel("mail", old, s.push("mail", slmq.NewTask("bill", nil)))
	s.Push("mail", 1, slmq.Debounce("product", time.Hour))

	b.open(s.URL + taskPage("mail", old))
	b.shows("#superseded", "a later push with its debounce key")
	expect.Equal(t, "the buttons for a retry", b.count("main [value=retry]"), 0)
	b.fits("task-superseded")

	b.open(s.URL + "failures")
	expect.Equal(t, "the groups with a retry", b.text("tr:has([value=retry]) [data-row]"), "bill")
}
