package serve_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
	"github.com/slmq/go-slmq/slmq"
)

var double = rig.Job(func(ctx context.Context, n int) error { return slmq.Current(ctx).SetResult(2 * n) })

func TestPushWaitAndCancel(t *testing.T) {
	t.Parallel()
	onEachBroker(t, func(t *testing.T, c config) {
		s := newSite(t, c, serve.Options{})
		ids := s.push(lines(`{"job": "job", "payload": 21}`, one)).ok().IDs
		expect.Equal(t, "status when the time is up", s.task(ids[0]+"?wait=20ms").ok().Status, "waiting")
		expect.Equal(t, "waiting", s.waiting(), 2)

		cancel := func(id string) *reply { return s.do(http.MethodPost, "/queues/mail/tasks/"+id+"/cancel", "") }
		cancel(ids[1]).ok()
		expect.Equal(t, "error", s.task(ids[1]+"?wait=1m").ok().Error, "cancelled")

		waited := make(chan *reply)
		go func() { waited <- s.task(ids[0] + "?wait=1m") }()
		s.Start(double, "mail")
		got := (<-waited).ok()
		expect.Equal(t, "outcome", got.Status+" "+string(got.Result), "finished 42")

		cancel(ids[0]).is(409, "wrong_status")
		cancel("none").is(404, "not_found")
		s.task("none?wait=1m").is(404, "not_found")
		s.task("%ff%00").is(400, "invalid")
		s.task(ids[0]+"?wait=6m").is(400, "invalid", "5m")
		s.task(ids[0]+"?wait=soon").is(400, "invalid", "30s")
	})
}

func TestATaskComesWithItsTree(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{})
	id := s.push(`{"job": "job", "payload": 1, "metadata": {"a": "b"}, "on-failed": {"job": "alert"},
		"children": [{"job": "job", "payload": 2, "name": "a"}, {"job": "job", "payload": "two", "after": ["a"]}]}`).ok().IDs[0]
	expect.Equal(t, "what a child waits for", strings.Contains(s.task(id+".1").ok().body, `"waits_for"`), true)
	s.Start(double, "mail")
	got := s.task(id + "?wait=1m").ok()
	expect.Equal(t, "status", got.Status, "failed")
	for _, text := range []string{`"id":"` + id + `.2"`, `"kind":"on-failed"`} {
		expect.Equal(t, got.body+" has "+text, strings.Contains(got.body, text), true)
	}
}

func TestAKeptResultOutlastsAFullHistory(t *testing.T) {
	t.Parallel()
	c := onSQLite(t)
	c.Defaults = queuemanager.QueueConfig{History: queuemanager.HistoryConfig{Count: 1}, Concurrency: 1}
	s := newSite(t, c, serve.Options{})
	kept := s.do(http.MethodPost, "/queues/mail/tasks?keep-result=true", one).ok().IDs[0]
	dropped := s.push(one).ok().IDs[0]
	s.Start(double, "mail")
	s.awaitDropped(dropped)
	expect.Equal(t, "result", string(s.task(kept).ok().Result), "2")
}

// awaitDropped has the running worker finish other tasks until one has left the history.
func (s *site) awaitDropped(id string) {
	expect.Eventually(s.t, "the task has left the history", func() bool {
		s.Push("mail", 1)
		return s.task(id).Code == "not_found"
	})
}
