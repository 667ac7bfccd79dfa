package serve_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/serve"
)

// counter is a job that counts its runs by payload.
type counter struct {
	mu   sync.Mutex
	runs map[int]int
}

func (c *counter) start(s *site) {
	c.runs = map[int]int{}
	s.Start(rig.Job(func(_ context.Context, n int) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.runs[n]++
		return nil
	}), "mail")
}

func (c *counter) of(payloads ...int) (runs []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range payloads {
		runs = append(runs, c.runs[n])
	}
	return runs
}

// drain returns once a task that is pushed now has finished, and nothing else is left.
func (s *site) drain() {
	s.t.Helper()
	last := s.do(http.MethodPost, "/queues/mail/tasks?keep-result=true", `{"job": "job", "payload": -1}`).ok().IDs[0]
	expect.Equal(s.t, "the last task", s.task(last+"?wait=1m").ok().Status, "finished")
	expect.Eventually(s.t, "the queue is empty", func() bool {
		stats, err := adapters.Inspect(s.Driver("mail")).Stats(s.t.Context())
		return err == nil && stats.Counts[adapters.Waiting]+stats.Counts[adapters.Running]+stats.Counts[adapters.Pending] == 0
	})
}

func TestRepeatsAtTwoServersAddEachTaskOnce(t *testing.T) {
	t.Parallel()
	onEachBroker(t, func(t *testing.T, c config) {
		var sent atomic.Int32
		counting := events.NewStrategy("count", func(bus *events.Bus) {
			bus.Pushed.On(func(context.Context, *events.Pushed) { sent.Add(1) })
		})
		sites := []*site{newSite(t, c, serve.Options{}, counting), newSite(t, c, serve.Options{}, counting)}
		body := lines(one, `{"job": "job", "payload": 2, "unique": "u"}`, `{"job": "job", "payload": 3, "group": "g"}`,
			`{"children": [{"job": "job", "payload": 4}]}`, `{"job": "job", "payload": 5, "unique": "u"}`)

		replies := make([]*reply, 12)
		var clients sync.WaitGroup
		for i := range replies {
			clients.Go(func() { replies[i] = sites[i%2].push(body, key("order-1")) })
		}
		clients.Wait()
		first := replies[0].ok()
		expect.Equal(t, "duplicate lines", first.Duplicates, []int{5})
		for _, r := range replies {
			expect.Equal(t, "answer", r.ok().body, first.body)
		}

		var ran counter
		ran.start(sites[0])
		for _, id := range first.IDs {
			expect.Equal(t, "status", sites[1].task(id+"?wait=1m").ok().Status, "finished")
		}
		sent.Store(0)
		restarted := newSite(t, c, serve.Options{}, counting)
		again := restarted.push(body, key("order-1")).ok()
		expect.Equal(t, "answer after the tasks have finished", again.body, first.body)
		expect.Equal(t, "Idempotent-Replayed", again.response.Header.Get("Idempotent-Replayed"), "true")
		restarted.push(one, key("order-1")).is(422, "key_reused")
		restarted.do(http.MethodPost, "/queues/mail/tasks?keep-result=true", body, key("order-1")).is(422, "key_reused")
		expect.Equal(t, "tasks sent by the repeats", sent.Load(), 0)

		restarted.push(one, key("order-2")).ok()
		restarted.drain()
		expect.Equal(t, "runs", ran.of(1, 2, 3, 4, 5), []int{2, 1, 1, 1, 0})
	})
}

func TestARepeatCompletesAPushThatFailedInPart(t *testing.T) {
	t.Parallel()
	other := testserver.Redis(t)
	c := config{Queues: queues{"mail": {URL: rig.SQLite(t)}, "other": {URL: "redis://" + other.Addr}}}
	s := newSite(t, c, serve.Options{})
	body := lines(one, `{"job": "job", "queue": "other"}`, `{"job": "job", "queue": "other", "unique": "u"}`)
	other.Kill()
	partial := s.push(body, key("k")).is(503, "unavailable", "line 2")
	expect.Equal(t, "ids", partial.IDs[1:], []string{"", ""})

	other.Restart()
	var whole *reply
	expect.Eventually(t, "the repeat succeeds", func() bool {
		whole = newSite(t, c, serve.Options{}).push(body, key("k"))
		return whole.Code == ""
	})
	expect.Equal(t, "the first id", whole.IDs[0], partial.IDs[0])
	expect.Equal(t, "waiting", []int{s.waiting(), s.get("/queues/other/stats").ok().Waiting}, []int{1, 2})
}

// The server loses its store just after the tasks have arrived, and so never records that they have.
func TestARepeatAfterAServerDiedHalfWay(t *testing.T) {
	t.Parallel()
	redis := testserver.Redis(t)
	proxy := testserver.NewProxy(t, redis.Addr)
	dying := newSite(t, config{URL: "redis://" + proxy.Addr}, serve.Options{}, events.NewStrategy("die", func(bus *events.Bus) {
		bus.Pushed.On(func(context.Context, *events.Pushed) { proxy.Refuse() })
	}))
	small := queuemanager.QueueConfig{History: queuemanager.HistoryConfig{Count: 1}}
	s := newSite(t, config{URL: "redis://" + redis.Addr, Defaults: small}, serve.Options{})
	body := lines(`{"job": "job", "payload": 100}`, `{"job": "job", "payload": 101, "unique": "u", "delay": "1h"}`,
		`{"job": "job", "payload": 102, "debounce": "d", "delay": "1h"}`)
	first := dying.push(body, key("k")).ok()

	var ran counter
	ran.start(s)
	s.awaitDropped(first.IDs[0])
	again := s.push(body, key("k")).ok()
	expect.Equal(t, "answer", again.body, first.body)
	expect.Equal(t, "Idempotent-Replayed", again.response.Header.Get("Idempotent-Replayed"), "")
	s.task(first.IDs[0]).is(404, "not_found")
	expect.Equal(t, "runs", ran.of(100), []int{1})
	expect.Equal(t, "two are pending", strings.Contains(s.get("/queues/mail/stats").body, `"pending":2,`), true)
}

func TestAKeyIsCheckedAndExpires(t *testing.T) {
	t.Parallel()
	s := newSite(t, onSQLite(t), serve.Options{IdempotencyFor: 50 * time.Millisecond})
	s.push(one, key("")).is(400, "invalid")
	s.push(one, key("a"), key("b")).is(400, "invalid")
	s.push(one, key(strings.Repeat("k", 256))).is(400, "invalid", "255")
	s.push("{", key("k")).is(400, "invalid") // which leaves the key free

	first := s.push(one, key("k")).ok().IDs[0]
	expect.Eventually(t, "the key is free", func() bool { return s.push(lines(one, one), key("k")).Code == "" })
	expect.Equal(t, "waiting", s.waiting(), 3)
	expect.Equal(t, "the id on another queue", s.do(http.MethodPost, "/queues/b/tasks", one, key("k")).ok().IDs[0] == first, false)
}

// Whichever lines fail at each try, every line is added once, and keeps the id that it was first given.
func TestRepeatsConverge(t *testing.T) {
	t.Parallel()
	var failing atomic.Pointer[[]bool]
	s := newSite(t, onSQLite(t), serve.Options{}, refusing(func(task events.Task) error {
		if (*failing.Load())[task.Payload[0]-'0'] {
			return errors.New("not now")
		}
		return nil
	}))
	round := 0
	rapid.Check(t, func(t *rapid.T) {
		round++
		var body []string
		for n := range rapid.IntRange(1, 4).Draw(t, "lines") {
			option := rapid.SampledFrom([]string{"key", "unique", "group", "debounce"}).Draw(t, "option")
			body = append(body, fmt.Sprintf(`{"job": "job", "payload": %d, "delay": "0", %q: "%d"}`, n, option, n))
		}
		path, ids := fmt.Sprint("/queues/q", round), make([]string, len(body))
		tries := rapid.SliceOfN(rapid.SliceOfN(rapid.Bool(), 4, 4), 0, 3).Draw(t, "failures")
		for _, fails := range append(tries, make([]bool, 4)) {
			failing.Store(&fails)
			got := s.do(http.MethodPost, path+"/tasks", lines(body...), key("k"))
			for n, id := range got.IDs {
				if ids[n] != "" && id != ids[n] || ids[n] == "" && fails[n] != (id == "") {
					t.Fatalf("after %q and with the failures %v: %s", ids, fails, got.body)
				}
			}
			ids = got.IDs
		}
		expect.Equal(t, "an id is missing", len(ids) != len(body) || slices.Contains(ids, ""), false)
		expect.Equal(t, "waiting", s.get(path+"/stats").Waiting, len(body))
	})
}
