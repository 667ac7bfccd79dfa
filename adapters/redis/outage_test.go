package redis_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// throughProxy runs a test with slmq's own client and with an application's,
// which by default repeats commands and ignores deadlines.
func throughProxy(t *testing.T, test func(t *testing.T, q *queue, proxy *testserver.Proxy)) {
	t.Parallel()
	t.Run("own client", func(t *testing.T) {
		proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
		test(t, open(t, "redis://"+proxy.Addr), proxy)
	})
	t.Run("application's client", func(t *testing.T) {
		proxy := testserver.NewProxy(t, testserver.Redis(t).Addr)
		client := goredis.NewClient(&goredis.Options{Addr: proxy.Addr, ReadTimeout: time.Hour})
		t.Cleanup(func() { _ = client.Close() })
		test(t, openOn(t, connect(t, redis.Adapter{Client: client}, "redis:"), "mail", 100), proxy)
	})
}

func inDoubt(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, adapters.ErrUnreachable) || errors.Is(err, adapters.ErrNotSent) {
		t.Fatalf("got %v, want an unreachable broker that may have acted", err)
	}
}

func notSent(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, adapters.ErrNotSent) {
		t.Fatalf("got %v, want ErrNotSent", err)
	}
}

func TestALostReplyIsSafeToRepeat(t *testing.T) {
	throughProxy(t, func(t *testing.T, q *queue, proxy *testserver.Proxy) {
		q.push(2, nil) // loads the script for several tasks
		messages := q.messages(2, nil)
		proxy.DropReplies()
		inDoubt(t, batch.First(q.Send(t.Context(), messages)))
		proxy.Resume()
		expect.Equal(t, "waiting after the lost reply", q.counts()[adapters.Waiting], 4)
		expect.NoError(t, batch.First(q.Send(t.Context(), messages)))

		held := q.take(10)
		expect.Equal(t, "deliveries", len(held), 4)
		settles := settle(adapters.Done, held)
		settles[1].Verb, settles[1].Error, settles[1].Delay = adapters.Release, "later", time.Hour
		settles[2].Verb, settles[2].Error = adapters.Bury, "never"
		proxy.DropReplies()
		_, err := q.Exchange(t.Context(), settles, adapters.Claim{Lease: time.Hour})
		inDoubt(t, err)
		proxy.Resume()
		expect.Equal(t, "running after the lost reply", q.counts()[adapters.Running], 0)

		q.exchange(settles, adapters.Claim{}) // and it is not taken for a late result
		for i, want := range []struct {
			status   adapters.Status
			failures int
		}{{adapters.Finished, 0}, {adapters.Pending, 1}, {adapters.Failed, 1}} {
			task, err := q.Find(t.Context(), held[i].ID)
			expect.NoError(t, err)
			expect.Equal(t, "status", task.Status, want.status)
			expect.Equal(t, "failures", len(task.Failures), want.failures)
		}
	})
}

func TestTheTasksOfALostClaimComeBack(t *testing.T) {
	throughProxy(t, func(t *testing.T, q *queue, proxy *testserver.Proxy) {
		q.take(1)
		q.push(1, nil)
		proxy.DropReplies()
		_, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: 100 * time.Millisecond})
		inDoubt(t, err)
		proxy.Resume()
		again := q.exchange(nil, adapters.Claim{Max: 1, Wait: testTimeout})
		expect.Equal(t, "deliveries", len(again), 1)
		expect.Equal(t, "lost leases", again[0].Tally.Lost, 1)
	})
}

func TestADeadlineEndsAStalledCall(t *testing.T) {
	throughProxy(t, func(t *testing.T, q *queue, proxy *testserver.Proxy) {
		q.push(1, nil)
		proxy.Stall()
		inDoubt(t, q.trySend(within(t, time.Second)))
		expect.Equal(t, "deliveries on a new connection", len(q.take(10)), 1)
	})
}

func TestAFailedHandshakeSendsNothing(t *testing.T) {
	throughProxy(t, func(t *testing.T, q *queue, proxy *testserver.Proxy) {
		proxy.DropReplies()
		notSent(t, q.trySend(t.Context()))
		proxy.Resume()
		expect.Equal(t, "waiting", q.counts()[adapters.Waiting], 0)
	})
}

func TestTheRestOfAFailedBatchIsNotSent(t *testing.T) {
	throughProxy(t, func(t *testing.T, q *queue, proxy *testserver.Proxy) {
		q.push(1, nil)
		proxy.DropReplies()
		errs := q.Send(t.Context(), q.messages(1001, nil))
		inDoubt(t, errs[0])
		notSent(t, errs[1000]) // no script takes more than 1,000
	})
}

func TestAReplicaTakesNothing(t *testing.T) {
	t.Parallel()
	notSent(t, open(t, "redis://"+testserver.Redis(t, "--replicaof", "127.0.0.1", testserver.FreePort(t)).Addr).trySend(t.Context()))
}

func TestSurvivesARestartAndAScriptFlush(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t, "--appendonly", "yes", "--appendfsync", "always")
	q := open(t, "redis://"+server.Addr)
	q.push(3, nil)
	held := q.take(1)

	server.Kill()
	if err := q.trySend(t.Context()); !errors.Is(err, adapters.ErrUnreachable) {
		t.Fatalf("got %v, want ErrUnreachable", err)
	}
	notSent(t, q.trySend(t.Context()))
	server.Restart()
	server.AwaitRedis("PONG", "ping")
	q.exchange(settle(adapters.Done, held), adapters.Claim{})

	server.RedisCLI("script", "flush")
	q.push(1, nil)
	expect.Equal(t, "drained", q.drain(10), 3)
}

// load is a producer and a worker that carry on through errors.
type load struct {
	mu           sync.Mutex
	pushed, done map[string]bool
}

func (l *load) produce(ctx context.Context, q *queue) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if messages := q.messages(1, nil); q.Send(ctx, messages) == nil {
			l.note(l.pushed, messages[0].ID)
		}
	}
}

func (l *load) work(ctx context.Context, q *queue) {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		reply, _ := q.Exchange(ctx, nil, adapters.Claim{Max: 50, Lease: time.Second, Wait: time.Second})
		for _, d := range reply.Deliveries {
			l.note(l.done, d.ID)
		}
		_, _ = q.Exchange(ctx, settle(adapters.Done, reply.Deliveries), adapters.Claim{Lease: time.Second})
	}
}

func (l *load) note(set map[string]bool, id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	set[id] = true
}

// flows waits until 20 tasks have been pushed from now on, and all have run.
func (l *load) flows(t *testing.T) {
	l.mu.Lock()
	clear(l.pushed)
	l.mu.Unlock()
	var ids []string
	expect.Eventually(t, "tasks flow", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		if ids == nil && len(l.pushed) >= 20 {
			for id := range l.pushed {
				ids = append(ids, id)
			}
		}
		for _, id := range ids {
			if !l.done[id] {
				return false
			}
		}
		return ids != nil
	})
}

func startLoad(t *testing.T, q *queue) *load {
	l := &load{pushed: map[string]bool{}, done: map[string]bool{}}
	var running sync.WaitGroup
	running.Go(func() { l.produce(t.Context(), q) })
	running.Go(func() { l.work(t.Context(), q) })
	t.Cleanup(running.Wait)
	return l
}

func TestFollowsASentinelFailoverUnderLoad(t *testing.T) {
	t.Parallel()
	group := testserver.RedisSentinel(t)
	down := "&addr=127.0.0.1:" + testserver.FreePort(t)
	q := open(t, sentinelURL(group)+down)
	kept := q.push(1, func(_ int, m *adapters.Message) { m.Delay = time.Hour })[0]
	group.Replica.AwaitRedis("1", "hexists", "slmq:{queue:mail}:states", kept.ID)
	l := startLoad(t, q)
	l.flows(t)

	group.Sentinel.AwaitRedis("OK", "sentinel", "failover", testserver.SentinelName)
	successor := admin(t, group.Replica)
	expect.Eventually(t, "scripts run on the new primary", func() bool { return statistic(t, successor, "evalsha", "calls") > 10 })
	l.flows(t)
	group.Primary.Kill()
	l.flows(t)
	group.Sentinel.Kill()
	l.flows(t)
	_, err := q.Find(t.Context(), kept.ID)
	expect.NoError(t, err)
}

func TestRefusesAPrimaryThatNoSentinelKnows(t *testing.T) {
	t.Parallel()
	_, err := open(t, sentinelURL(testserver.RedisSentinel(t))+"-typo").Check(t.Context())
	refused(t, err, "know no primary")
}

// The library's logger holds the real standard error, so this takes a process.
func TestAnOutagePrintsNothing(t *testing.T) {
	t.Parallel()
	const variable = "SLMQ_TEST_DEAD_ADDR"
	if addr := os.Getenv(variable); addr != "" {
		for _, options := range []string{"", "?cluster=true", "?sentinel=jobs"} {
			q := open(t, "redis://"+addr+options)
			for range 30 {
				notSent(t, q.trySend(t.Context()))
				_, err := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: time.Second, Wait: time.Second})
				notSent(t, err)
			}
		}
		return
	}
	var stdout, stderr strings.Builder
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), variable+"=127.0.0.1:"+testserver.FreePort(t)), &stdout, &stderr
	if err := child.Run(); err != nil || stderr.Len() > 0 {
		t.Fatalf("%v\n%s\nstandard error:\n%s", err, &stdout, &stderr)
	}
}
