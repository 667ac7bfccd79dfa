package redis_test

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// onOneServer returns a queue of a server of its own.
func onOneServer(t *testing.T) metered {
	t.Parallel()
	server := testserver.Redis(t)
	m := metered{queue: open(t, "redis://"+server.Addr)}
	m.nodes = append(m.nodes, admin(t, server))
	return m
}

// keysOfTheQueue returns those that start with any of some texts.
func (m metered) keysOfTheQueue(starts ...string) (keys []string) {
	for _, node := range m.nodes {
		for _, start := range starts {
			keys = append(keys, node.Keys(m.t.Context(), "*{queue:mail}:"+start+"*").Val()...)
		}
	}
	return keys
}

// change acts on any number of tasks.
func (q *queue) change(action adapters.Action, messages ...adapters.Message) {
	q.t.Helper()
	for page := range slices.Chunk(messages, adapters.MaxPage) {
		ids := make([]string, len(page))
		for i := range page {
			ids[i] = page[i].ID
		}
		expect.NoError(q.t, batch.First(q.Change(q.t.Context(), adapters.Change{Action: action}, ids)))
	}
}

// listed counts the tasks that are listed under a status.
func (q *queue) listed(status adapters.Status) (n int) {
	q.t.Helper()
	for query := (adapters.Query{Status: status, Limit: adapters.MaxPage}); ; {
		page, err := q.List(q.t.Context(), query)
		expect.NoError(q.t, err)
		n, query.Cursor = n+len(page.Tasks), page.Next
		if page.Next == "" {
			return n
		}
	}
}

func TestGroupsLeaveNoKeysBehind(t *testing.T) {
	q := onOneServer(t)
	tasks := q.push(60, func(i int, m *adapters.Message) {
		if m.Group = strconv.Itoa(i % 3); i%2 == 0 {
			m.Plan = &adapters.Plan{Debounce: strconv.Itoa(i)}
		}
	})
	alone := q.push(2, func(i int, m *adapters.Message) {
		m.Delay, m.Plan = time.Hour, &adapters.Plan{Debounce: strconv.Itoa(i)}
	})
	q.change(adapters.Delete, slices.Concat(tasks[:7], tasks[30:34], tasks[58:], alone[:1])...)
	cancelled := slices.Concat(tasks[7:10], tasks[50:58], alone[1:])
	q.change(adapters.Cancel, cancelled...)
	expect.Equal(t, "drained", q.drain(10), 36)
	q.change(adapters.Delete, cancelled...)
	expect.Equal(t, "the keys left", q.keysOfTheQueue("groups", "next", "previous", "debounced", "delayed"), []string(nil))
}

func TestLeavingALongGroupCostsNoMore(t *testing.T) {
	q := onOneServer(t)
	cost := func(n int) int {
		tasks := q.push(n, func(_ int, m *adapters.Message) { m.Group, m.Payload = strconv.Itoa(n), nil })
		q.change(adapters.Delete, tasks[1]) // this loads the scripts
		commands, _ := q.cost(func() { q.change(adapters.Delete, tasks[n/2]) })
		return commands
	}
	if short, long := cost(10), cost(10_000); long > short+2 {
		t.Errorf("a deletion takes %d commands in a short group, and %d in a long one", short, long)
	}
}

// The first tasks of long groups are on different pages, and travel in one batch all the same.
func TestTasksFromManyPagesAreListedAndDropped(t *testing.T) {
	const groups, length = 8, 128
	q := onOneServer(t)
	tasks := q.push(groups*length, func(i int, m *adapters.Message) { m.Group = strconv.Itoa(i / length) })
	expect.Equal(t, "failed before", q.listed(adapters.Failed), 0)
	q.exchange(settle(adapters.Bury, q.take(groups)), adapters.Claim{})
	q.exchange(settle(adapters.Done, q.take(groups)), adapters.Claim{})
	listed := []int{q.listed(adapters.Failed), q.listed(adapters.Finished), q.listed(adapters.Waiting), q.listed(adapters.Pending)}
	expect.Equal(t, "the tasks listed", listed, []int{groups, groups, groups, groups * (length - 3)})

	forgetful := openOn(t, q.store.(adapters.Broker), "mail", 0)
	forgetful.drain(groups)
	for i := range groups {
		q.change(adapters.Delete, tasks[i*length])
	}
	expect.Equal(t, "the keys left", q.keysOfTheQueue("page", "erased", "bodies"), []string(nil))
}

// One script takes the usual pushes of a batch, and another those that it leaves.
func TestDebouncedPushesInEveryCaseAtOnce(t *testing.T) {
	q := onOneServer(t)
	pushes := func(delay time.Duration, keys ...string) []adapters.Message {
		return q.messages(len(keys), func(i int, m *adapters.Message) {
			m.Delay, m.Plan, m.Payload = delay, &adapters.Plan{Debounce: keys[i]}, []byte(m.ID)
		})
	}
	started, large, usual := pushes(0, "started")[0], pushes(time.Hour, "large")[0], pushes(time.Hour, "usual")[0]
	large.Payload = bytes.Repeat([]byte("x"), 5000)
	for _, m := range []adapters.Message{started, large, usual} {
		expect.NoError(t, batch.First(q.Send(t.Context(), []adapters.Message{m})))
	}
	running := q.take(1)

	all := pushes(2*time.Hour, strings.Fields("usual new started large new started usual")...)
	all = append(all, all[1], all[2])
	var replaced []string
	for _, err := range q.Send(t.Context(), all) {
		answer, ok := errors.AsType[*adapters.ReplacedError](err)
		if !ok {
			expect.NoError(t, err)
			answer = &adapters.ReplacedError{}
		}
		replaced = append(replaced, answer.ID)
	}
	expect.Equal(t, "the tasks replaced", replaced, []string{usual.ID, "", "", large.ID, all[1].ID, all[2].ID, usual.ID, "", ""})
	expect.Equal(t, "pending", []int{int(q.counts()[adapters.Pending]), q.listed(adapters.Pending)}, []int{4, 4})
	expect.Equal(t, "large payloads", q.keysOfTheQueue("payloads"), []string(nil))

	q.exchange(settle(adapters.Done, running), adapters.Claim{})
	q.change(adapters.Retry, usual, large, all[1], all[2])
	payloads := map[string]string{}
	for _, d := range q.take(10) {
		payloads[d.ID] = string(d.Payload)
	}
	expect.Equal(t, "the payloads", payloads, map[string]string{usual.ID: all[6].ID, large.ID: all[3].ID, all[1].ID: all[4].ID, all[2].ID: all[5].ID})
}
