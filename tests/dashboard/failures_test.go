package dashboard_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/slmq"
)

// row returns a selector for the row that has the text.
func (b tab) row(text string) string {
	b.t.Helper()
	b.await("tbody", text)
	return "#" + evaluate[string](b, `[...document.querySelectorAll("tbody tr")].find(row => row.innerText.includes(%q)).id`, text)
}

// confirm waits for a confirmation's count, goes ahead, and waits for the notice.
func (b tab) confirm(heading, notice string) {
	b.t.Helper()
	b.await("h1", heading)
	b.follow("#confirm")
	b.await("#notice", notice)
}

func TestDifferentErrorsAreDifferentGroups(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	python := "exit status 1: Traceback (most recent call last):\n  File \"job.py\", line 3, in <module>\n    run()\n"
	var tasks []slmq.Task
	causes := map[string]string{
		"KeyError: 'email'":                   python + "KeyError: 'email'",
		"ZeroDivisionError: division by zero": python + "ZeroDivisionError: division by zero",
		"invalid_address":                     "HTTP 422 Unprocessable Entity: {\n  \"error\": \"invalid_address\"\n}",
		"card_declined":                       "HTTP 422 Unprocessable Entity: {\n  \"error\": \"card_declined\"\n}",
		"smtp error 550":                      "smtp error 550",
		"smtp error 421":                      "smtp error 421",
	}
	for _, message := range causes {
		tasks = append(tasks, failing("send", nil, message), failing("send", nil, message))
	}
	s.bury("mail", tasks...)

	b.open(s.URL + "tasks?queue=mail")
	for cause := range causes {
		expect.Equal(t, "rows that say "+cause, strings.Count(b.text("td.error"), cause), 2)
	}
	b.open(s.URL + "failures")
	b.await("main", "12 failed tasks, in 6 groups")
	b.fits("groups")
	b.follow(b.row("KeyError") + " [value=retry]")
	b.confirm("Retry 2 tasks?", "Retried 2 tasks in mail")
	b.follow(b.row("smtp error 550") + " [value=delete]")
	b.confirm("Delete 2 tasks?", "smtp error 550")
	b.await("main", "8 failed tasks, in 4 groups")
	b.shows("tbody", "ZeroDivisionError", "invalid_address", "card_declined", "smtp error 421")
}

func (s *site) cancelled(queue, job string, n int) {
	s.t.Helper()
	ids, err := s.Pusher().Queue(queue).PushTasks(s.t.Context(), slices.Repeat([]slmq.Task{slmq.NewTask(job, nil)}, n)...)
	expect.NoError(s.t, err)
	expect.NoError(s.t, s.queue(queue).Change(s.t.Context(), adapters.Change{Action: adapters.Cancel}, ids...)...)
}

func TestTheCountOfFailuresGoesOnUntilItIsWhole(t *testing.T) {
	t.Parallel()
	s, proxy := proxiedSite(t)
	b := openTab(t)
	s.cancelled("mail", "oldest", 7000)
	for i := range 5 {
		s.cancelled("mail", fmt.Sprint("newer-", i), 1000)
	}
	proxy.SetLatency(200 * time.Millisecond)
	s.requestOnce("failures", nil).expect(t, http.StatusOK, "Still counting")
	b.open(s.URL + "failures")
	b.await("main", "12,000 failed tasks, in 6 groups")
	b.shows("tbody tr:first-child", "oldest", "7,000")
	expect.Equal(t, "counts marked as partial", strings.Count(b.text("tbody"), "+"), 0)
}

func TestAGroupOfRootsRetriesOnlyItsError(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	worker := s.work("video")
	root := s.push("video", slmq.NewTask("import", nil, slmq.Children(failing("encode", nil, "no codec"), failing("encode", nil, "disk full"))))
	s.awaitCount("video", adapters.Failed, 3)
	expect.NoError(t, worker.Shutdown(t.Context()))
	named, other := root+".1", root+".2"
	if !strings.Contains(s.task("video", root).Error, "no codec") {
		named, other = other, named
	}

	b.open(s.URL + "failures")
	b.follow(b.row("import") + " [value=retry]")
	b.confirm("Retry 1 task?", "Retried 1 task in video")
	expect.Equal(t, "the child with the error", s.task("video", named).Status, adapters.Waiting)
	expect.Equal(t, "the child with another", s.task("video", other).Status, adapters.Failed)
}
