package redis_test

import (
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)

	t.Run("any name is a queue of its own", func(t *testing.T) {
		broker := connect(t, redis.Adapter{}, clusterURL(nodes)+"&prefix=app:jobs")
		names := []string{"a", "a:b", "{}", "}{", "{a}", "a}:states", "%7Ba%7D", "é *"}
		for _, name := range names {
			openOn(t, broker, name, 10).push(1, func(_ int, m *adapters.Message) { m.Job, m.Key, m.Profile = name, "{k}", "{p}" })
		}
		for _, name := range names {
			q := openOn(t, broker, name, 10)
			expect.Equal(t, "job", q.exchange(nil, adapters.Claim{Max: 10, Lease: time.Millisecond})[0].Job, name)
			recovered := q.exchange(nil, adapters.Claim{Max: 10, Wait: testTimeout})
			retry := settle(adapters.Release, recovered)
			retry[0].Delay, retry[0].Error = time.Millisecond, "again"
			q.exchange(retry, adapters.Claim{})
			expect.Equal(t, "tally", q.exchange(nil, adapters.Claim{Max: 10, Wait: testTimeout})[0].Tally, adapters.Tally{Attempts: 1, Lost: 1})
		}
		listed, err := broker.(adapters.Catalog).Queues(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "queues", fmt.Sprint(listed), fmt.Sprint(slices.Sorted(slices.Values(names))))
	})

	t.Run("a node is not taken for a single server", func(t *testing.T) {
		for _, node := range nodes {
			refused(t, second(open(t, "redis://"+node.Addr).Check(t.Context())), "cluster=true")
		}
	})

	t.Run("every primary is checked", func(t *testing.T) {
		nodes[2].RedisCLI("config", "set", "maxmemory-policy", "allkeys-lru")
		refused(t, second(open(t, clusterURL(nodes)).Check(t.Context())), "noeviction")
	})

	t.Run("a queue waits while its slot moves", func(t *testing.T) { movesSlot(t, nodes) })
}

func TestFollowsAClusterFailoverUnderLoad(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t, "--repl-diskless-sync-delay", "0")
	q := open(t, clusterURL(nodes))
	l := startLoad(t, q)
	l.flows(t)

	primary, replica := nodes[owner(nodes)], testserver.Redis(t, "--cluster-enabled", "yes", "--cluster-port", testserver.FreePort(t))
	host, port, _ := net.SplitHostPort(primary.Addr)
	replica.AwaitRedis("OK", "cluster", "meet", host, port, admin(t, primary).ConfigGet(t.Context(), "cluster-port").Val()["cluster-port"])
	replica.AwaitRedis("OK", "cluster", "replicate", primary.RedisCLI("cluster", "myid"))
	replica.AwaitRedis("master_link_status:up", "info", "replication")
	for _, node := range nodes {
		node.AwaitRedis(replica.RedisCLI("cluster", "myid"), "cluster", "nodes")
	}

	primary.Kill()
	replica.AwaitRedis("OK", "cluster", "failover", "takeover")
	l.flows(t)
}

// owner finds the node that has the queue "mail".
func owner(nodes []*testserver.Server) int {
	return slices.IndexFunc(nodes, func(n *testserver.Server) bool { return n.RedisCLI("keys", "slmq:{queue:mail}:states") != "" })
}

func movesSlot(t *testing.T, nodes []*testserver.Server) {
	q := open(t, clusterURL(nodes))
	q.push(10, nil)
	held := q.take(2)

	slot := nodes[0].RedisCLI("cluster", "keyslot", "{queue:mail}")
	from, to := nodes[owner(nodes)], nodes[(owner(nodes)+1)%len(nodes)]
	to.AwaitRedis("OK", "cluster", "setslot", slot, "importing", from.RedisCLI("cluster", "myid"))
	from.AwaitRedis("OK", "cluster", "setslot", slot, "migrating", to.RedisCLI("cluster", "myid"))
	host, port, _ := net.SplitHostPort(to.Addr)
	for _, key := range admin(t, from).Keys(t.Context(), "*{queue:mail}*").Val() {
		notSent(t, q.trySend(t.Context()))
		from.AwaitRedis("OK", "migrate", host, port, key, "0", "60000")
	}
	for _, node := range []*testserver.Server{to, from} {
		node.AwaitRedis("OK", "cluster", "setslot", slot, "node", to.RedisCLI("cluster", "myid"))
	}

	q.exchange(settle(adapters.Done, held), adapters.Claim{})
	expect.Equal(t, "drained", q.drain(5), 8)
}
