package redis_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// summary describes all that can be seen of a queue, but for times.
func (q *queue) summary() (lines []string) {
	lines = append(lines, fmt.Sprint(q.counts()))
	for _, status := range adapters.Statuses() {
		page, err := q.List(q.t.Context(), adapters.Query{Status: status, Limit: adapters.MaxPage})
		expect.NoError(q.t, err)
		for _, task := range page.Tasks {
			if status == adapters.Finished {
				task.ID = "" // of those that end together, the history drops any first
			}
			lines = append(lines, fmt.Sprint(task.ID, task.Status, task.Tally, task.Progress, task.Awaited, task.Error))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestTheShortExchangeDoesWhatTheLongOneDoes(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	client := admin(t, server)
	run := func(name string, extra ...adapters.Settle) (seen []string, writes float64) {
		q := openOn(t, connect(t, redis.Adapter{}, "redis://"+server.Addr), name, 150)
		q.push(400, nil)
		var held []*adapters.Delivery
		for round := range 30 {
			if action, due := map[int]adapters.Action{5: adapters.Await, 10: adapters.Cancel, 15: adapters.Delete}[round]; due {
				expect.NoError(t, q.Change(t.Context(), adapters.Change{Action: action}, []string{held[1].ID})...)
			}
			ending := len(held) - len(held)/4 // so that most exchanges settle tasks of two claims
			before := statistic(t, client, "hset", "calls")
			reply, err := q.Exchange(t.Context(), append(settle(adapters.Done, held[:ending]), extra...), adapters.Claim{Max: 4 + round%16, Lease: time.Hour})
			expect.NoError(t, err)
			writes += statistic(t, client, "hset", "calls") - before
			for i := range ending {
				seen = append(seen, fmt.Sprint(held[i].ID, batch.At(reply.Errors, i)))
			}
			held, seen = append(held[ending:], reply.Deliveries...), append(seen, q.summary()...)
		}
		return seen, writes
	}
	long, many := run("long", adapters.Settle{Delivery: &adapters.Delivery{}, Verb: adapters.Forget})
	short, few := run("short")
	for i := range min(len(short), len(long)) {
		if short[i] != long[i] {
			t.Fatalf("the short way shows %q where the long way shows %q", short[i], long[i])
		}
	}
	expect.Equal(t, "the lines that are seen", len(short), len(long))
	if few >= many {
		t.Errorf("the short way wrote the states %v times, and the long way %v", few, many)
	}
}

// beforePipelines is a hook of go-redis.
type beforePipelines func()

func (beforePipelines) DialHook(next goredis.DialHook) goredis.DialHook          { return next }
func (beforePipelines) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook { return next }

func (before beforePipelines) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, commands []goredis.Cmder) error {
		if commands[0].Name() == "hmget" {
			before()
		}
		return next(ctx, commands)
	}
}

func TestLargePayloadsAreNotReadFromAReplica(t *testing.T) {
	t.Parallel()
	primary, lagging := testserver.Redis(t), testserver.Redis(t)
	client := goredis.NewClusterClient(&goredis.ClusterOptions{
		ReadOnly: true,
		ClusterSlots: func(context.Context) ([]goredis.ClusterSlot, error) {
			return []goredis.ClusterSlot{{End: 16383, Nodes: []goredis.ClusterNode{{Addr: primary.Addr}, {Addr: lagging.Addr}}}}, nil
		},
	})
	t.Cleanup(func() { _ = client.Close() })
	q := openOn(t, connect(t, redis.Adapter{Client: client}, "redis:"), "mail", 10)
	pushed := q.push(2, func(_ int, m *adapters.Message) { m.Payload = make([]byte, 100_000) })
	got := q.take(2)
	if len(got) != 2 || !bytes.Equal(got[1].Payload, pushed[1].Payload) {
		t.Errorf("got %d tasks, want both, each with its payload", len(got))
	}
}

func TestATaskThatGoesBeforeItsLargePayloadIsReadIsNotDelivered(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	operator, client := open(t, "redis://"+server.Addr), admin(t, server)
	pushed := operator.push(5, func(i int, m *adapters.Message) { m.Payload = bytes.Repeat([]byte{byte(i)}, i*40_000) })
	client.AddHook(beforePipelines(func() {
		expect.NoError(t, operator.Change(t.Context(), adapters.Change{Action: adapters.Delete}, []string{pushed[1].ID, pushed[3].ID})...)
		expect.NoError(t, operator.Send(t.Context(), pushed[3:4])...)
	}))

	got := openOn(t, connect(t, redis.Adapter{Client: client}, "redis:"), "mail", 10).take(5)
	same := func(d *adapters.Delivery, m adapters.Message) bool {
		return d.ID == m.ID && bytes.Equal(d.Payload, m.Payload)
	}
	if !slices.EqualFunc(got, batch.Pick(pushed, []int{0, 2, 4}), same) {
		t.Errorf("got %d tasks, want the three that stayed, each with its payload", len(got))
	}
}
