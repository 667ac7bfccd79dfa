package dashboard_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

func TestAStaleRetryDoesNotRunADelayedTask(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{})
	id := s.bury("mail", failing("send", nil, "no"))[0]
	ownPage, failedList, wholeList := s.visit(taskPage("mail", id), nil), s.visit("tasks?status=failed", nil), s.visit("tasks", nil)

	for _, change := range []adapters.Change{{Action: adapters.Retry}, {Action: adapters.Edit, Delay: new(time.Hour)}} {
		expect.NoError(t, s.queue("mail").Change(t.Context(), change, id)...)
	}
	s.press(ownPage, "retry", "id", id).expect(t, http.StatusConflict, "Nothing was changed", "is pending by now")
	for _, list := range []response{failedList, wholeList} {
		_, toolbar, _ := strings.Cut(list.Text, `<div class="toolbar">`)
		form := hiddenFields(formPattern.FindString(toolbar))
		form.Set("action", "retry")
		form.Set("id", id)
		s.visit("act", form).expect(t, http.StatusConflict, "is pending by now")
		form.Add("id", "another")
		s.visit("act", form).expect(t, http.StatusOK, "No task to retry")
	}
	expect.Equal(t, "the status", s.task("mail", id).Status, adapters.Pending)

	delayedPage := s.visit(taskPage("mail", id), nil)
	s.cancel("mail", id)
	s.press(delayedPage, "retry", "id", id).expect(t, http.StatusConflict, "is failed by now")
}

func TestNoFailedTasksIsNotOlderThanTheBrokersCount(t *testing.T) {
	t.Parallel()
	proxy := testserver.NewProxy(t, testserver.Beanstalkd(t).Addr)
	config := queuemanager.Config{URL: "beanstalk://" + proxy.Addr, Queues: map[string]queuemanager.QueueConfig{"mail": {}}}
	s := newSite(t, config, dashboard.Options{})
	update := func() response { return s.request("failures", nil, header("Slmq-Update", "1")) }
	s.Push("mail", 1)
	update().expect(t, http.StatusOK, "No failed tasks")
	s.awaitUpdate("failures", "No failed tasks", "Counted <time")

	proxy.Refuse()
	update().expect(t, http.StatusOK, "The failed tasks are not known")
	proxy.Resume()

	expect.Eventually(t, "the broker answers", func() bool { return strings.Contains(update().Text, "No failed tasks") })
	s.bury("mail", failing("send", nil, "no such mailbox"))
	update().expect(t, http.StatusOK, "no such mailbox")
}

// awaitUpdate asks as a page that updates itself does, until the answer has all the texts.
func (s *site) awaitUpdate(address string, texts ...string) {
	s.t.Helper()
	s.await(address, texts, func() response { return s.request(address, nil, header("Slmq-Update", "1")) })
}
