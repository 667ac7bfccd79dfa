package serve_test

import (
	"context"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

// gauges returns the values of a scrape by series, without the prefix that all have.
func (s *site) gauges(query string) map[string]string {
	s.t.Helper()
	values := map[string]string{}
	for line := range strings.Lines(s.get("/metrics" + query).ok().body) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), "} "); line[0] != '#' {
			values[strings.TrimPrefix(series, "slmq_queue_")+"}"] = value
		}
	}
	return values
}

func (s *site) expectGauges(query string, want map[string]string) {
	s.t.Helper()
	got := s.gauges(query)
	for series, value := range want {
		expect.Equal(s.t, series, got[series], value)
	}
}

func TestMetricsTellReadyTasksFromHeldOnes(t *testing.T) {
	t.Parallel()
	c := config{URL: rig.SQLite(t), Queues: queues{"mail": {Limit: &queuemanager.LimitConfig{Running: 2}}, "idle": {}}}
	s := newSite(t, c, serve.Options{})
	const grouped = `{"job": "job", "payload": 1, "group": "g"}`
	s.push(lines(grouped, grouped, grouped, one, one, one, one, `{"job": "job", "delay": "1h"}`)).ok()
	s.expectGauges("", map[string]string{
		`up{queue="mail"}`:                       "1",
		`tasks{queue="mail",status="waiting"}`:   "5",
		`backlog{queue="mail",state="ready"}`:    "2",
		`backlog{queue="mail",state="limited"}`:  "3",
		`backlog{queue="mail",state="in_group"}`: "2",
		`backlog{queue="mail",state="delayed"}`:  "1",
		`demand{queue="mail"}`:                   "2",
		`demand{queue="idle"}`:                   "0",
	})

	// The demand does not fall to zero under workers that are busy.
	release := make(chan struct{})
	defer close(release)
	s.Start(rig.Job(func(context.Context, int) error { <-release; return nil }), "mail")
	expect.Eventually(t, "two run", func() bool { return s.gauges("")[`tasks{queue="mail",status="running"}`] == "2" })
	s.expectGauges("?queue=mail&queue=mail", map[string]string{
		`backlog{queue="mail",state="ready"}`: "0", `demand{queue="mail"}`: "2", `demand{queue="idle"}`: "",
	})
	s.get("/metrics?queue=other").is(404, "not_found")
}

func TestAQueueThatCannotBeReadHasNoDepth(t *testing.T) {
	t.Parallel()
	down := testserver.Redis(t)
	s := newSite(t, config{Queues: queues{"mail": {URL: rig.SQLite(t)}, "down": {URL: "redis://" + down.Addr}}}, serve.Options{})
	s.push(one).ok()
	down.Kill()
	expect.Equal(t, "gauges", s.gauges("?queue=down"), map[string]string{`up{queue="down"}`: "0"})
	s.expectGauges("", map[string]string{`up{queue="down"}`: "0", `demand{queue="mail"}`: "1"})
}

func TestDemandRisesFromZeroWithNoWorker(t *testing.T) {
	t.Parallel()
	onEachBroker(t, func(t *testing.T, c config) {
		s := newSite(t, c, serve.Options{})
		s.expectGauges("?queue=mail", map[string]string{`demand{queue="mail"}`: "0"})
		s.push(one).ok()
		s.push(one, key("k")).ok()
		s.expectGauges("", map[string]string{`demand{queue="mail"}`: "2"})
	})
}
