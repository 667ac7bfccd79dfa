package redis_test

import (
	"strconv"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func perKey(limit adapters.Limit) *adapters.Limits {
	rule := &adapters.Rule{Name: "send-email", Limit: limit, PerKey: true}
	return &adapters.Limits{Digest: "per key", Jobs: map[string]*adapters.Rule{rule.Name: rule}}
}

// hourly lets one task start for each key.
func hourly() *adapters.Limits { return perKey(adapters.Limit{Starts: 1, Period: time.Hour}) }

// takeAll finishes all tasks that may run, and counts them.
func (q *queue) takeAll(claim adapters.Claim) (n int) {
	for held := q.exchange(nil, claim); len(held) > 0; held = q.exchange(nil, claim) {
		for ; len(held) > 0; held = q.exchange(settle(adapters.Done, held), claim) {
			n += len(held)
		}
	}
	return n
}

// holdKeys leaves a task held back for each of some keys.
func (q *queue) holdKeys(keys int) {
	q.push(2*keys, func(i int, m *adapters.Message) { m.Key, m.Payload = strconv.Itoa(i%keys), nil })
	expect.Equal(q.t, "tasks that start", q.takeAll(adapters.Claim{Max: 500, Limits: hourly()}), keys)
}

// metered is a queue that tells what calls cost its servers.
type metered struct {
	*queue
	nodes []*goredis.Client
}

// eachLayout runs a test on one server, and on a Cluster, which keeps limits in other scripts.
func eachLayout(t *testing.T, test func(*testing.T, func() metered)) {
	t.Parallel()
	t.Run("one server", func(t *testing.T) {
		test(t, func() metered {
			server := testserver.Redis(t)
			return metered{open(t, "redis://"+server.Addr), []*goredis.Client{admin(t, server)}}
		})
	})
	t.Run("Cluster", func(t *testing.T) {
		nodes := testserver.RedisCluster(t)
		prefix := 0
		test(t, func() metered {
			prefix++
			m := metered{queue: open(t, clusterURL(nodes)+"&prefix=p"+strconv.Itoa(prefix))}
			for _, node := range nodes {
				m.nodes = append(m.nodes, admin(t, node))
			}
			return m
		})
	})
}

// cost returns how many commands the servers run during a call, inside scripts too, and how many bytes they send.
func (m metered) cost(call func()) (commands, bytes int) {
	for _, node := range m.nodes {
		expect.NoError(m.t, node.ConfigResetStat(m.t.Context()).Err())
	}
	call()
	for _, node := range m.nodes {
		commands += int(statistic(m.t, node, "", "calls"))
		sent, err := strconv.Atoi(node.InfoMap(m.t.Context(), "stats").Item("Stats", "total_net_output_bytes"))
		expect.NoError(m.t, err)
		bytes += sent
	}
	return commands, bytes
}

func isLinear(t *testing.T, few, many int, run func(q *queue, n int)) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		cost := func(n int) int {
			q := open()
			commands, _ := q.cost(func() { run(q.queue, n) })
			return commands
		}
		small, large := cost(few), cost(many)
		t.Logf("%d cost %d commands, and %d cost %d", few, small, many, large)
		if 4*large*few > 5*small*many {
			t.Error("each of the many costs over a quarter more")
		}
	})
}

func TestHoldingBackManyKeysIsLinear(t *testing.T) { isLinear(t, 2000, 16_000, (*queue).holdKeys) }

func TestManyProfilesAreLinear(t *testing.T) {
	isLinear(t, 1000, 10_000, func(q *queue, n int) {
		q.push(n, func(i int, m *adapters.Message) { m.Profile, m.Delay = strconv.Itoa(i), time.Duration(i%2) })
		expect.Eventually(q.t, "all are due", func() bool { return q.counts()[adapters.Waiting] == int64(n) })
		expect.Equal(q.t, "drained", q.takeAll(adapters.Claim{Max: 50}), n)
	})
}

func TestAClaimCostsTheSameBehindHeldKeys(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		q, claim := open(), adapters.Claim{Max: 16, Limits: hourly()}
		// The least of several leaves out what happens only at times, such as the loading of a script.
		cost := func() (least int) {
			for try := range 5 {
				q.push(16, func(_ int, m *adapters.Message) { m.Job = "other" })
				var held []*adapters.Delivery
				commands, _ := q.cost(func() { held = q.exchange(nil, claim) })
				expect.Equal(t, "deliveries", len(held), 16)
				q.exchange(settle(adapters.Done, held), adapters.Claim{Limits: claim.Limits})
				if try == 0 || commands < least {
					least = commands
				}
			}
			return least
		}
		alone := cost()
		q.holdKeys(50_000)
		behind := cost()
		if len(q.nodes) > 1 && behind > alone {
			// A Cluster asks whether the candidates' lanes exist, and its last script may write
			// the queue's record again, with the fields in another order.
			behind = max(behind-2, alone)
		}
		expect.Equal(t, "commands behind 50,000 keys", behind, alone)
	})
}

func TestPayloadsThatAreHeldBackAreNotSent(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		const keys, size = 30, 1 << 20
		q, payload := open(), make([]byte, size)
		q.holdKeys(keys)
		q.push(keys, func(i int, m *adapters.Message) { m.Key, m.Payload = strconv.Itoa(i), payload })
		q.push(1, func(_ int, m *adapters.Message) { m.Job = "other" })
		_, bytes := q.cost(func() { expect.Equal(t, "tasks that start", q.takeAll(adapters.Claim{Max: 1, Limits: hourly()}), 1) })
		if bytes > size {
			t.Errorf("the claims read %d bytes", bytes)
		}
	})
}

func TestWorkersThatWaitForRoomDoNotSpin(t *testing.T) {
	eachLayout(t, func(t *testing.T, open func() metered) {
		one := adapters.Limit{Running: 1}
		for _, limits := range []*adapters.Limits{perKey(one), {Digest: "queue", Queue: &adapters.Rule{Name: "queue", Limit: one}}} {
			waitsQuietly(open(), adapters.Claim{Max: 4, Limits: limits})
			waitsQuietly(open(), adapters.Claim{Max: 4, Limits: limits, Fair: true})
		}
	})
}

func waitsQuietly(q metered, claim adapters.Claim) {
	q.push(10, nil)
	expect.Equal(q.t, "tasks that start", len(q.exchange(nil, claim))+len(q.exchange(nil, claim)), 1)
	single, _ := q.cost(func() { q.exchange(nil, claim) })

	claim.Wait = 300 * time.Millisecond
	waiting, _ := q.cost(func() {
		var workers sync.WaitGroup
		for range 2 {
			workers.Go(func() { q.exchange(nil, claim) })
		}
		workers.Wait()
	})
	if waiting > 20*single {
		q.t.Errorf("under the limit %q, two waits take %d commands and one claim %d", claim.Limits.Digest, waiting, single)
	}
}

func TestLimitsLeaveNoKeysBehind(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	q, client := open(t, "redis://"+server.Addr), admin(t, server)
	claim := adapters.Claim{Max: 50, Lease: 500 * time.Millisecond, Limits: perKey(adapters.Limit{Running: 1, Starts: 5, Period: 50 * time.Millisecond})}
	q.push(300, func(i int, m *adapters.Message) { m.Key = strconv.Itoa(i % 100) })
	q.exchange(nil, claim) // this worker dies
	claim.Lease = time.Hour
	expect.Eventually(t, "all have run", func() bool {
		q.takeAll(claim)
		return q.counts()[adapters.Finished] == 300
	})
	expect.Eventually(t, "the usage and the lanes are gone", func() bool {
		q.exchange(nil, claim)
		return len(client.Keys(t.Context(), "*{limits}:[us]*").Val())+len(client.Keys(t.Context(), "*:lane*").Val()) == 0
	})
}
