package dashboard_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// offered returns the buttons in the heading of a task's page.
func (b tab) offered() string {
	b.t.Helper()
	return strings.ReplaceAll(b.text("#heading button"), "\n", ", ")
}

// editable returns the fields of the edit form, with their values.
func (b tab) editable() map[string]string {
	b.t.Helper()
	return evaluate[map[string]string](b,
		`Object.fromEntries([...document.querySelectorAll(".field label")].map(label => [label.innerText, label.control.value]))`)
}

func (b tab) replace(selector, text string) {
	b.t.Helper()
	evaluate[string](b, `document.querySelector(%q).value = %q`, selector, text)
}

func TestTheEditFormHasCurrentValuesAndTakesADate(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	id := s.push("mail", slmq.NewTask("job", nil, slmq.Priority(5), slmq.Profile("gpu"), slmq.Delay(time.Hour)))
	due := s.task("mail", id).DueAt
	b.open(s.URL + taskPage("mail", id))
	b.follow("[value=edit]")
	expect.Equal(t, "the form", b.editable(), map[string]string{
		"Priority": "5", "Profile": "gpu", "Run at": due.UTC().Format(time.DateTime) + " UTC", "Or run in": "",
	})
	b.fits("edit-form")

	// What was not touched in the form stays as someone else has set it since.
	expect.NoError(t, s.queue("mail").Change(t.Context(), adapters.Change{Action: adapters.Edit, Profile: new("cpu")}, id)...)
	b.replace("#new-priority", "6")
	b.follow("#confirm")
	task := s.task("mail", id)
	expect.Equal(t, "after the edit", fmt.Sprint(task.Priority, task.Profile, task.DueAt.Equal(due)), "6cputrue")

	for text, want := range map[string]string{"2099-01-31 15:04": "2099-01-31 15:04:00", "Jan 31, 2099 3:04 pm Europe/Amsterdam": "2099-01-31 14:04:00"} {
		b.follow("[value=edit]")
		b.replace("#new-time", text)
		b.follow("#confirm")
		expect.Equal(t, text, s.task("mail", id).DueAt.UTC().Truncate(time.Minute).Format(time.DateTime), want)
	}
}

func TestTheEditFormPutsErrorsBesideTheirFields(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	id := s.push("mail", slmq.NewTask("job", nil))
	b.open(s.URL + taskPage("mail", id))
	b.follow("[value=edit]")
	submit := func() {
		b.forgetClicks()
		b.load(http.StatusBadRequest, chromedp.Click(chromedp.CSS("#confirm")))
	}
	submit()
	b.shows("[role=alert]", "change at least one field")

	b.replace("#new-priority", "3")
	b.replace("#new-profile", "a,b")
	b.replace("#new-time", "01/02/2099")
	submit()
	b.shows(".field:has(#new-profile)", "cannot be a profile")
	b.shows(".field:has(#new-time)", "is ambiguous")
	expect.Equal(t, "marked fields", b.count("[aria-invalid]"), 2)
	expect.Equal(t, "what was typed", b.editable(), map[string]string{"Priority": "3", "Profile": "a,b", "Run at": "01/02/2099", "Or run in": ""})
	expect.Equal(t, "the priority", s.task("mail", id).Priority, 0)
	b.fits("edit-errors")

	b.replace("#new-priority", "high")
	b.replace("#new-time", "2099-02-01")
	b.replace("#new-delay", "1h")
	submit()
	b.shows(".field:has(#new-priority)", "whole number")
	b.shows(".field:has(#new-delay)", "not both")
}

func TestTheEditFormOffersOnlyWhatCanWork(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	s.bury("mail", failing("job", nil, "no", slmq.Priority(1)), failing("job", nil, "no", slmq.Priority(2)))
	b.open(s.URL + "tasks?queue=mail")
	b.do(chromedp.Click(chromedp.CSS("#choose-all")))
	b.follow("#chosen [value=edit]")
	expect.Equal(t, "the form for failed tasks", b.editable(), map[string]string{"Priority": "", "Profile": "default"})

	root := s.push("mail", slmq.NewTask("parent", nil, slmq.Children(slmq.NewTask("child", nil))))
	b.open(s.URL + taskPage("mail", root+".1"))
	b.follow("[value=edit]")
	expect.Equal(t, "the form for a child that waits", b.editable(), map[string]string{"Priority": "0", "Profile": "default", "Delay": ""})
}

func TestRunNowIsOfferedOnlyWhereItCanWork(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	root := s.push("mail", slmq.NewTask("parent", nil, slmq.Delay(time.Hour), slmq.Children(chain(2)...)))
	grouped := s.Push("mail", 2, slmq.Group("ann"))
	for _, c := range []struct{ id, offered, waits string }{
		{root, "Run now, Edit, Cancel, Delete", ""},
		{root + ".1", "Edit, Cancel, Delete", "Its parent, parent " + root},
		{root + ".2", "Edit, Cancel, Delete", "link-0 " + root + ".1"},
		{grouped[1], "Edit, Cancel, Delete", "An earlier task of its group"},
	} {
		b.open(s.URL + taskPage("mail", c.id))
		expect.Equal(t, "the buttons of "+c.id, b.offered(), c.offered)
		b.shows("#waits", c.waits)
	}
	b.fits("task-waits")
}

func TestDeletingAFailedLeafLeavesItsRootNoRetry(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	root := s.push("video", slmq.Graph(chain(3)...))
	s.cancel("video", root+".1")
	b.open(s.URL + taskPage("video", root))
	expect.Equal(t, "the root's buttons", b.offered(), "Retry, Skip, Delete")
	b.follow("#cause a")
	b.follow("[value=delete]")
	b.await("#preview", "its root, "+root+", counts as failed and can never finish")
	b.follow("#confirm")

	b.open(s.URL + taskPage("video", root))
	expect.Equal(t, "the root's buttons", b.offered(), "Delete")
	b.shows("#cause", "was deleted", "can never finish")
	b.shows("#graph .totals", "1 task deleted")
	b.boxesFit("graph-deleted")
	b.follow(box(root+".2") + " a")
	b.shows("#waits", "1 deleted task, so it can never run")
}

func TestARunningTaskShowsItsAttempt(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	id := s.push("mail", slmq.NewTask("job", nil, slmq.Metadata("hold", "yes"), slmq.Attempts(3)))
	b.open(s.URL + taskPage("mail", id))
	expect.Equal(t, "before it runs", b.text("#attempt"), "none yet, at most 3")
	s.work("mail")
	b.await("#status", "running attempt 1")
	expect.Equal(t, "while it runs", b.text("#attempt"), "1 of 3")
}

func TestAPHPPayloadIsDecoded(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: rig.SQLite(t)}
	config.Defaults.Format = "slmqueue"
	s, b := newSite(t, config, dashboard.Options{}), openTab(t)
	id := s.push("mail", slmq.NewTask(`App\Job\SendEmail`, map[string]any{"to": "ann@example.com"}))
	s.awaitPage(taskPage("mail", id), "SendEmail") // a push waits only briefly for the task's record
	b.open(s.URL + taskPage("mail", id))
	b.shows("#payload", "decoded to JSON", `"to": "ann@example.com"`)
	download := s.request("download?queue=mail&id="+id, nil)
	expect.Equal(t, "the download", download.Text, `a:1:{s:2:"to";s:15:"ann@example.com";}`)
}

func TestALargePayloadIsCutAndItsPageStaysLive(t *testing.T) {
	t.Parallel()
	s, b := sqliteSite(t, dashboard.Options{}), openTab(t)
	huge := s.push("other", slmq.NewTask("job", []byte(strings.Repeat("huge ", 1<<20))))
	s.request(taskPage("other", huge), nil).expect(t, http.StatusOK, `data-live="10"`)

	id := s.push("mail", slmq.NewTask("job", []byte(strings.Repeat("large ", 20_000)+"end")))
	b.open(s.URL + taskPage("mail", id))
	b.shows("#payload header", "117 KiB, of which the start is shown")
	expect.Equal(t, "bytes downloaded", len(s.request("download?queue=mail&id="+id, nil).Text), 120_003)
	s.work("mail")
	b.await("#status", "finished")
	b.await("#live", "Not live: the task has finished")
}

func TestAnEncryptedTaskShowsOnlyWithItsKey(t *testing.T) {
	t.Parallel()
	database, b := rig.SQLite(t), openTab(t)
	withKeys := func(keys ...string) *site {
		defaults := queuemanager.QueueConfig{Encrypt: &queuemanager.EncryptConfig{Keys: keys}}
		r := rig.New(t, queuemanager.Config{URL: database, Defaults: defaults}, queuemanager.Options{Inspecting: len(keys) == 0})
		return serveRig(t, r, dashboard.Options{})
	}
	with := withKeys(base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32))))
	secret := slmq.NewTask("job", "card 4111", slmq.Metadata("result", "paid"))
	root := with.push("mail", secret.With(slmq.Children(secret.With(slmq.Children(secret)))))
	with.work("mail")
	with.awaitCount("mail", adapters.Finished, 3)

	without := withKeys()
	for _, id := range []string{root, root + ".1", root + ".2"} {
		b.open(with.URL + taskPage("mail", id))
		b.shows("#payload pre", "card 4111")
		b.shows("#result pre", "paid")

		b.open(without.URL + taskPage("mail", id))
		b.shows("#payload", "encrypted")
		b.shows("#result", "encrypted")
		expect.Equal(t, "texts and downloads", b.count("#payload pre, #result pre, [download]"), 0)
		without.request("download?queue=mail&id="+id, nil).expect(t, http.StatusBadRequest, "encrypted")
	}
	b.fits("task-encrypted")
}
