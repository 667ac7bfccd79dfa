package dashboard_test

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/dashboard"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

const markupKey = `<b>"Ann & Co"</b>`

// tenantsSite has the fair queue "hooks", on which each key may run two tasks, and the plain queue "mail".
func tenantsSite(t *testing.T, options dashboard.Options) *site {
	t.Helper()
	s := newSite(t, queuemanager.Config{URL: rig.SQLite(t), Queues: map[string]queuemanager.QueueConfig{
		"hooks": {Fair: new(true), Limit: &queuemanager.LimitConfig{Running: 2, Per: "key"}}, "mail": {},
	}}, options)
	s.Push("hooks", 12, slmq.Key("acme"))
	s.Push("hooks", 5, slmq.Key(markupKey), slmq.Group("customer-7"))
	s.Push("hooks", 2, slmq.Delay(time.Hour))
	s.Push("mail", 1, slmq.Key("acme"))
	return s
}

func TestKeysInABrowser(t *testing.T) {
	t.Parallel()
	s := tenantsSite(t, dashboard.Options{})
	b := newTab(t, startBrowser(t))
	const first = "#key-backlogs tbody tr:first-child"
	b.open(s.URL + "keys?queue=hooks")
	b.shows(first, "acme", "12", "room under the queue's limit")
	b.shows("#key-backlogs", markupKey, "earlier tasks of their groups", "No key", "the end of a delay")
	b.shows("#group-backlogs", "customer-7", "a free worker")

	b.follow(first + " button")
	b.shows("#notice", `Paused the tasks with the key "acme" in hooks for 10 min.`)
	b.shows(first, "the end of the key's pause")
	b.fits("keys")
	b.follow("#paused-keys button")
	b.shows("#notice", `Resumed the tasks with the key "acme" in hooks.`)

	s.Push("hooks", 20, slmq.Key("initech"))
	b.await(first, "initech")

	// The link selects one group's tasks, and so does an action on all that match.
	b.follow("#group-backlogs a")
	expect.Equal(t, "the tasks that are listed", b.count("#tasks tbody tr"), 5)
	b.follow("#matching button[value=cancel]")
	b.await("#confirmation", "5 tasks")
	b.shows("#confirmation", "customer-7")
	b.follow("#confirm")
	b.await("#notice", "Cancelled 5 tasks")
	expect.Equal(t, "the failed tasks", s.stats("hooks").Counts[adapters.Failed], 5)
}

func TestKeysAreOnlyPausedWhereThatWorks(t *testing.T) {
	t.Parallel()
	form := func(action, length string) url.Values {
		return url.Values{"queue": {"hooks"}, "key": {"acme"}, "action": {action}, "for": {length}, "back": {"./keys?queue=hooks"}}
	}
	offersPause := func(s *site, queue string) bool {
		return strings.Contains(s.visit("keys?queue="+queue, nil).Text, `action="./key"`)
	}

	s := tenantsSite(t, dashboard.Options{})
	expect.Equal(t, "whether a fair and a plain queue offer a pause", []bool{offersPause(s, "hooks"), offersPause(s, "mail")}, []bool{true, false})
	s.visit("key", form("resume", "")).expect(t, http.StatusOK, "Nothing was changed", "were not paused")
	s.visit("key", form("pause", "0s")).expect(t, http.StatusBadRequest, "not the length of a pause")
	s.visit("key", form("delete", "1h")).expect(t, http.StatusBadRequest)
	s.visit("key", form("pause", "6h")).expect(t, http.StatusOK, "for 6 h.")
	s.visit("key", form("pause", "10m")).expect(t, http.StatusOK, "Nothing was changed", "for another 6 h already")

	readOnly := tenantsSite(t, dashboard.Options{ReadOnly: true})
	expect.Equal(t, "whether a read-only dashboard offers a pause", offersPause(readOnly, "hooks"), false)
	readOnly.visit("key", form("pause", "1h")).expect(t, http.StatusForbidden)
}

func TestKeysOfALongQueueAreCountedOnRequest(t *testing.T) {
	t.Parallel()
	s := newSite(t, queuemanager.Config{URL: redisURL(t)}, dashboard.Options{})
	s.Push("hooks", 11_000, slmq.Key("acme"))
	for i := range 3 {
		s.Push("hooks", 5, slmq.Key("tenant-"+strconv.Itoa(i)))
	}
	b := newTab(t, startBrowser(t))
	b.open(s.URL + "keys?queue=hooks")
	b.shows("#caveat", "of 11,015 tasks, picked at random")
	b.shows("#key-backlogs", "~1")
	b.fits("keys-partial")
	b.follow("#count-all")
	b.await("#counted", "Counted")
	b.shows("#key-backlogs", "11,000", "tenant-2")
	expect.Equal(t, "the caveats", b.count("#caveat"), 0)
}

func TestKeysThatCannotBeKnownAreNotShownAsNone(t *testing.T) {
	t.Parallel()
	broker := "beanstalk://" + testserver.Beanstalkd(t).Addr
	s := newSite(t, queuemanager.Config{URL: broker, Queues: map[string]queuemanager.QueueConfig{"bare": {}, "stored": {Store: rig.SQLite(t)}}}, dashboard.Options{})
	s.Push("bare", 3, slmq.Key("acme"))
	s.Push("stored", 3, slmq.Key("acme"))
	s.visit("keys?queue=bare", nil).expect(t, http.StatusOK, "The keys are not known", "counted in a store")
	s.visit("keys?queue=stored", nil).expect(t, http.StatusOK, "The keys are not known", "3 are in the broker")
}

func TestTheTasksPageCountsTasksWithAPausedKey(t *testing.T) {
	t.Parallel()
	s := tenantsSite(t, dashboard.Options{})
	s.Push("hooks", 5, slmq.Key("globex"))
	expect.NoError(t, s.queue("hooks").PauseKey(t.Context(), "globex", time.Hour))
	s.request("tasks?queue=hooks", nil).expect(t, http.StatusOK, ">10 held by a limit", ">5 with a paused key")

	expect.NoError(t, s.queue("hooks").Pause(t.Context()))
	page := s.request("tasks?queue=hooks", nil).Text
	expect.Equal(t, "a paused queue blames a key", strings.Contains(page, "with a paused key"), false)
}

// Only another program's message can have such a key. A browser changes the line breaks in the fields of a form.
func TestAKeyWithALineBreakCanBeActedOn(t *testing.T) {
	t.Parallel()
	s, b := tenantsSite(t, dashboard.Options{}), openTab(t)
	const key = "line\nbreak"
	expect.NoError(t, s.Driver("hooks").Send(t.Context(), []adapters.Message{{ID: "foreign", Job: "job", Profile: adapters.DefaultProfile, Key: key}})...)
	pauseLeft := func() time.Duration {
		left, err := s.queue("hooks").KeyPause(t.Context(), key)
		expect.NoError(t, err)
		return left
	}

	b.open(s.URL + "keys?queue=hooks")
	b.follow(b.row("break") + " button")
	expect.Equal(t, "whether it is paused", pauseLeft() > 0, true)
	b.follow("#paused-keys button")
	expect.Equal(t, "the pause after a resume", pauseLeft(), 0)

	b.follow(b.row("break") + " a")
	b.follow("#matching button[value=cancel]")
	b.confirm("Cancel 1 task?", "Cancelled 1 task")
}
