package dashboard_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

func hourly(name, queue string) schedules.Schedule {
	return schedules.Schedule{Name: name, Every: time.Hour, Queue: queue, Task: slmq.NewTask("digest", nil)}
}

func (s *site) scheduler() *schedules.Scheduler {
	scheduler, err := s.Schedules()
	expect.NoError(s.t, err)
	return scheduler
}

func (s *site) schedule(name string) schedules.State {
	s.t.Helper()
	state, err := s.scheduler().Get(s.t.Context(), name)
	expect.NoError(s.t, err)
	return state
}

// scheduleButton selects a button in the row of a schedule.
func scheduleButton(name, action string) string {
	return fmt.Sprintf(`form:has([name=name][value=%q]) [value=%s]`, name, action)
}

func scheduleRow(name string) string { return fmt.Sprintf(`tr:has([name=name][value=%q])`, name) }

func TestStoredSchedulesAreShownPageByPage(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"mail"}})
	scheduler := s.scheduler()
	var all []schedules.Schedule
	for i := range 250 {
		all = append(all, hourly(fmt.Sprintf("<a&b>/%03d", i), "mail"), hourly(fmt.Sprintf("<a&b>/%03d-concealed", i), "other"))
	}
	expect.NoError(t, scheduler.Put(t.Context(), all...), scheduler.Pause(t.Context(), "<a&b>/120"))
	id, err := scheduler.Run(t.Context(), "<a&b>/120")
	expect.NoError(t, err)

	next := regexp.MustCompile(`rel="next" href="\./([^"]*)"`)
	total := 0
	for link := []string{"", "schedules"}; link != nil; {
		text := s.request(html.UnescapeString(link[1]), nil).Text
		rows := strings.Count(text, ">digest</td>")
		if rows > 100 || strings.Contains(text, "concealed") {
			t.Fatalf("a page has %d rows, or names a schedule of a queue that is not shown", rows)
		}
		total, link = total+rows, next.FindStringSubmatch(text)
	}
	expect.Equal(t, "the rows", total, 250)
	s.request("schedules?prefix=%3Ca%26b%3E/120", nil).expect(t, http.StatusOK, "&lt;a&amp;b&gt;/120", ">paused<", id)
	s.request("schedules?prefix=absent", nil).expect(t, http.StatusOK, "No schedules match")
	s.visit("schedules?cursor=stale", nil).expect(t, http.StatusOK, "/000")

	for _, queue := range []string{"other", "mail"} {
		form := url.Values{"action": {"pause"}, "name": {"<a&b>/000-concealed"}, "queue": {queue}, "stored": {""}}
		s.request("change-schedule", form).expect(t, http.StatusNotFound)
	}
}

func TestAScheduleIsAddedPausedRunAndRemovedInABrowser(t *testing.T) {
	t.Parallel()
	b := newTab(t, startBrowser(t))
	config := queuemanager.Config{URL: rig.SQLite(t), Queues: map[string]queuemanager.QueueConfig{
		"mail": {}, "reports": {}, "storeless": {URL: "memory:"},
	}}
	s := newSite(t, config, dashboard.Options{})
	expect.NoError(t, s.scheduler().Put(t.Context(), hourly("a-neighbour", "mail"), hourly("taken", "mail")))
	b.open(s.URL + "schedules")
	b.follow("#add")
	expect.Equal(t, "the queues", b.text("option"), "mail\nreports")

	set := func(field, value string) {
		evaluate[string](b, `document.querySelector("[name=%s]").value = %q`, field, value)
	}
	refused := func(field, message string) {
		t.Helper()
		b.forgetClicks()
		b.load(http.StatusBadRequest, chromedp.Click(chromedp.CSS("#confirm")))
		b.shows("label:has([name="+field+"][aria-invalid]) .problem", message)
		expect.Equal(t, "the errors", b.count(".problem"), 1)
	}
	for field, value := range map[string]string{
		"name": "taken", "when": "61 3 * * *", "zone": "Mars/Base", "queue": "reports", "job": "report", "payload": "{tenant}",
	} {
		set(field, value)
	}
	refused("payload", "not JSON")
	set("payload", `{"tenant": "acme"}`)
	refused("when", "61")
	b.fits("schedule-form")
	set("when", "0 3 1 7 *")
	refused("zone", "unknown zone")
	set("zone", "Europe/Amsterdam")
	refused("name", "has that name already")
	const name = "acme/<b>yearly"
	set("name", name)
	b.follow("#confirm")
	b.shows("#notice", "Added the schedule "+name)
	b.shows(scheduleRow(name), "0 3 1 7 * in Europe/Amsterdam", "reports")
	expect.Equal(t, "the schedule whose name was taken", s.schedule("taken").Queue, "mail")

	b.doubleClick(scheduleButton(name, "pause"), 0)
	b.await("#notice", "Paused the schedule "+name)
	expect.Equal(t, "which are paused", []bool{s.schedule("a-neighbour").Paused, s.schedule(name).Paused}, []bool{false, true})

	b.follow(scheduleButton(name, "run"))
	b.shows("main", "Run the schedule "+name, "stays paused")
	b.fits("schedule-confirm")
	b.doubleClick("#confirm", 0)
	b.await("#notice", "Pushed the task of the schedule "+name)
	expect.Equal(t, "the tasks", s.stats("reports").Counts[adapters.Waiting], 1)
	expect.Equal(t, "the payload", string(s.task("reports", s.schedule(name).TaskID).Payload), `{"tenant": "acme"}`)

	b.follow(scheduleButton(name, "resume"))
	b.shows("#notice", "Resumed the schedule "+name)
	b.follow(scheduleButton(name, "remove"))
	b.follow("#confirm")
	b.shows("#notice", "Removed the schedule "+name)
	expect.Equal(t, "the rows", b.count("tbody tr"), 2)
}

func TestAFormThatIsSentTwiceChangesAScheduleOnce(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"mail"}})
	twice := func(page string, form url.Values, first, second string) {
		t.Helper()
		s.visit(page, form).expect(t, http.StatusOK, first)
		s.visit(page, form).expect(t, http.StatusOK, second)
	}
	change := func(action string, token ...string) url.Values {
		return url.Values{"action": {action}, "name": {"s"}, "queue": {"mail"}, "stored": {""}, "confirmed": token}
	}
	add := url.Values{"name": {" s "}, "when": {"Every 2 hours"}, "queue": {"mail"}, "job": {"j"}, "confirmed": {"1"}}
	twice("add-schedule", add, "Added the schedule s.", "Added the schedule s.")
	expect.Equal(t, "the interval", s.schedule("s").Every, 2*time.Hour)
	twice("change-schedule", change("pause"), "Paused the schedule s.", "was paused already")
	twice("change-schedule", change("run", "2"), "Pushed the task", "Pushed the task")
	expect.Equal(t, "the tasks", s.stats("mail").Counts[adapters.Waiting], 1)
	twice("change-schedule", change("remove", "3"), "Removed the schedule s.", "Removed the schedule s.")

	add.Set("confirmed", "4")
	add.Set("payload", `"`+strings.Repeat("x", 70_000)+`"`)
	s.request("add-schedule", add).expect(t, http.StatusBadRequest, `id="task-error"`, "the limit is")
}

// The dashboard command's manager only inspects, and so forwards nothing from the store to the broker later.
func TestTheDashboardCommandRunsAScheduleOnBeanstalkd(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: "beanstalk://" + testserver.Beanstalkd(t).Addr, Store: redisURL(t)}
	s := inspectingSite(t, config, "mail")
	s.visit("add-schedule", url.Values{"name": {"s"}, "when": {"@yearly"}, "queue": {"mail"}, "job": {"j"}}).expect(t, http.StatusOK, "Added")
	run := url.Values{"action": {"run"}, "name": {"s"}, "queue": {"mail"}, "stored": {""}, "confirmed": {"1"}}
	s.visit("change-schedule", run).expect(t, http.StatusOK, "Pushed the task")
	newSite(t, config, dashboard.Options{}).work("mail")
	id := s.schedule("s").TaskID
	expect.Eventually(t, "the task has run", func() bool { return s.task("mail", id).Status == adapters.Finished })
}

// inspectingSite shows some queues, or all, with a manager like that of the dashboard command.
func inspectingSite(t *testing.T, config queuemanager.Config, queues ...string) *site {
	r := rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{redis.Adapter{}, beanstalk.Adapter{}}, Inspecting: true})
	in := inspect.New(r.Manager)
	server := httptest.NewServer(dashboard.New(in, dashboard.Options{Queues: queues}))
	t.Cleanup(server.Close)
	return &site{Rig: r, t: t, in: in, URL: server.URL + "/"}
}

func TestAScheduleCanBeAddedOnceTheDatabaseExists(t *testing.T) {
	t.Parallel()
	config := queuemanager.Config{URL: "sqlite:" + filepath.Join(t.TempDir(), "slmq.db")}
	s := inspectingSite(t, config, "mail")
	expect.Equal(t, "it is offered", strings.Contains(s.request("schedules", nil).Text, "new-schedule"), false)
	s.request("new-schedule", nil).expect(t, http.StatusBadRequest, "a push or a worker has created")

	newSite(t, config, dashboard.Options{}).Push("mail", 1)
	s.request("schedules", nil).expect(t, http.StatusOK, "new-schedule")
	add := url.Values{"name": {"s"}, "when": {"@daily"}, "queue": {"mail"}, "job": {"j"}}
	s.visit("add-schedule", add).expect(t, http.StatusOK, "Added")
}

func TestAReadOnlyDashboardChangesNoSchedule(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"mail"}, ReadOnly: true})
	expect.NoError(t, s.scheduler().Put(t.Context(), hourly("s", "mail")))
	if text := s.request("schedules", nil).Text; strings.Contains(text, "-schedule") {
		t.Errorf("an action is offered:\n%s", text)
	}
	s.request("new-schedule", nil).expect(t, http.StatusForbidden)
	for _, page := range []string{"add-schedule", "change-schedule"} {
		s.request(page, url.Values{"action": {"pause"}, "name": {"s"}, "queue": {"mail"}}).expect(t, http.StatusForbidden)
	}
}

func TestAScheduleOfAnEncryptedQueueStaysSealed(t *testing.T) {
	t.Parallel()
	open := func(url string, keys ...string) *site {
		config := queuemanager.Config{URL: url}
		config.Defaults.Encrypt = &queuemanager.EncryptConfig{Keys: keys}
		return inspectingSite(t, config, "mail")
	}
	database := redisURL(t)
	s, keyless := open(database, base64.StdEncoding.EncodeToString(make([]byte, 32))), open(database)
	const secret = "hunter2-hunter2"
	add := url.Values{"name": {"s"}, "when": {"@daily"}, "queue": {"mail"}, "job": {"j"}, "payload": {`"` + secret + `"`}}
	s.visit("add-schedule", add).expect(t, http.StatusOK, "Added")

	backend, err := s.Resolve("mail")
	expect.NoError(t, err)
	records, _, err := backend.Store.Get(t.Context(), []adapters.Key{{Part: "schedules", Name: "schedule:s"}})
	var record struct{ Definition struct{ Envelope []byte } }
	expect.NoError(t, err, json.Unmarshal(records[0].Value, &record))
	if envelope := string(record.Definition.Envelope); envelope == "" || strings.Contains(envelope, secret) {
		t.Errorf("the stored task is %q", envelope)
	}

	list := keyless.request("schedules", nil)
	list.expect(t, http.StatusOK, `value="pause"`, `value="remove"`)
	if strings.Contains(list.Text, `value="run"`) || strings.Contains(list.Text, "new-schedule") {
		t.Errorf("what needs the key is offered:\n%s", list.Text)
	}
	add.Set("name", "plain")
	keyless.request("add-schedule", add).expect(t, http.StatusBadRequest, "encrypted")
}

func TestSchedulesOfAWorkerShowAndOverdueOnesStandOut(t *testing.T) {
	t.Parallel()
	b, config := newTab(t, startBrowser(t)), queuemanager.Config{URL: rig.SQLite(t)}
	s := newSite(t, config, dashboard.Options{})
	b.open(s.URL + "schedules")
	b.shows("main", "No schedules")

	work := func(ago time.Duration, configured schedules.Schedule) {
		clock := func() time.Time { return time.Now().Add(-ago) }
		r := rig.New(t, config, queuemanager.Options{
			Adapters: []adapters.Adapter{sqlite.Adapter{Clock: clock}}, Schedules: []schedules.Schedule{configured},
		})
		scheduler, err := r.Schedules()
		expect.NoError(t, err)
		worker := r.Start(rig.Job(func(context.Context, int) error { return nil }), "mail")
		b.await("main", configured.Name)
		_, err = scheduler.TickDue(t.Context())
		expect.NoError(t, err, worker.Shutdown(t.Context()))
	}
	work(3*time.Hour, hourly("retired-digest", "mail"))
	work(0, schedules.Schedule{Name: "in-code", Cron: "0 3 1 7 *", Queue: "reports", Task: slmq.NewTask("report", nil)})
	expect.NoError(t, s.scheduler().Put(t.Context(), hourly("acme/digest", "mail")), s.scheduler().Pause(t.Context(), "acme/digest"))
	b.await("main", "paused")
	b.await("tr.overdue", "retired-digest")
	expect.Equal(t, "the overdue rows", b.count("tr.overdue"), 1)
	b.shows("tr.overdue", "overdue", "no worker has pushed", "A worker last had it")
	b.shows(scheduleRow("in-code"), "From a worker's configuration", "report")
	expect.Equal(t, "the buttons", b.text(scheduleRow("in-code")+" button"), "Run now\nPause")
	b.fits("schedules-mixed")

	b.follow(scheduleButton("retired-digest", "remove"))
	b.shows("main", "only leaves this list")
	b.follow("#confirm")
	expect.Equal(t, "the overdue rows", b.count("tr.overdue"), 0)
}

func TestWithOneStoreDownTheOtherSchedulesShow(t *testing.T) {
	t.Parallel()
	b, proxy := newTab(t, startBrowser(t)), testserver.NewProxy(t, testserver.Redis(t).Addr)
	s := newSite(t, queuemanager.Config{
		Queues:    map[string]queuemanager.QueueConfig{"mail": {URL: "redis://" + proxy.Addr}, "reports": {URL: rig.SQLite(t)}},
		Schedules: map[string]queuemanager.ScheduleConfig{"configured": {Cron: "@yearly", Queue: "mail", Job: "digest"}},
	}, dashboard.Options{})
	expect.NoError(t, s.scheduler().Put(t.Context(), hourly("out-of-reach", "mail"), hourly("healthy", "reports")))
	proxy.Refuse()
	b.open(s.URL + "schedules")
	b.shows("#incomplete", "incomplete", proxy.Addr)
	b.shows("tbody tr:first-child", "configured", "unknown")
	expect.Equal(t, "the actions that cannot work", b.count("#add, tbody tr:first-child button"), 0)
	expect.Equal(t, "the disabled button", b.text(".heading button:disabled"), "Add a schedule")
	b.shows("#cannot-add", "until every store answers")
	b.fits("schedules-outage")
	b.follow(scheduleButton("healthy", "pause"))
	b.shows("#notice", "Paused the schedule healthy")

	proxy.Resume()
	b.await("tbody", "out-of-reach")
	expect.Equal(t, "the notes", b.count("#incomplete, #cannot-add"), 0)
	b.await("#add", "Add a schedule")
}

func TestAScheduleShowsItsIntervalAndItsLastRunPlainly(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t, dashboard.Options{Queues: []string{"mail"}})
	for _, every := range []string{"1h", "1h30m", "10m", "10s", "1m30s", "1h0m10s"} {
		add := url.Values{"name": {every}, "when": {"every " + every}, "queue": {"mail"}, "job": {"j"}}
		s.visit("add-schedule", add).expect(t, http.StatusOK, ">every "+every+"<")
	}
	run := url.Values{"action": {"run"}, "name": {"1h"}, "queue": {"mail"}, "stored": {""}, "back": {"./schedules"}}
	s.visit("change-schedule", run).expect(t, http.StatusOK, ">every 1h<")
	run.Set("confirmed", "1")
	s.visit("change-schedule", run).expect(t, http.StatusOK, `data-label="Last run"><a `)
}

// BenchmarkSchedules loads the page with 100,000 stored schedules. It should answer within 200 ms.
func BenchmarkSchedules(b *testing.B) {
	b.Run("SQLite", func(b *testing.B) { benchmarkSchedules(b, "sqlite:"+filepath.Join(b.TempDir(), "slmq.db")) })
	b.Run("Redis", func(b *testing.B) { benchmarkSchedules(b, "redis://"+testserver.Redis(b).Addr) })
}

func benchmarkSchedules(b *testing.B, url string) {
	config := queuemanager.Config{URL: url, Queues: map[string]queuemanager.QueueConfig{"mail": {}, "other": {}}}
	manager, err := queuemanager.New(config, queuemanager.Options{Adapters: []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}}})
	expect.NoError(b, err)
	defer manager.Close()
	scheduler, err := manager.Schedules()
	expect.NoError(b, err)
	all := make([]schedules.Schedule, 100_000)
	for i := range all {
		all[i] = hourly(fmt.Sprintf("tenant-%06d", i), "mail")
		all[i].Every, all[i].Cron, all[i].Zone = 0, "0 9 * * MON", "Europe/Amsterdam"
	}
	expect.NoError(b, scheduler.Put(b.Context(), all...))
	for _, c := range []struct {
		name, page string
		queues     []string
	}{
		{"First", "schedules", nil}, {"Last", "schedules?cursor=tenant-099899", nil},
		{"Search", "schedules?prefix=tenant-05", nil}, {"AllHidden", "schedules", []string{"other"}},
	} {
		handler := dashboard.New(inspect.New(manager), dashboard.Options{Queues: c.queues})
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				expect.Equal(b, "the status", serve(handler, c.page).Code, http.StatusOK)
			}
		})
	}
}
