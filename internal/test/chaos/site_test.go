//go:build unix

package chaos

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

// site is a broker with its store.
type site struct {
	features features
	servers  []*server
	database *database // if either is SQLite
	bank     string    // the URL of the application's tables, if the broker or the outbox is Postgres

	keepsDuplicates bool // the broker takes a repeated send for another message
	isRedisGroup    bool // its servers tell clients each other's addresses

	// urls returns the broker's and the store's, given an address for each server.
	urls func(addrs []string) (broker, store string)

	worstLag time.Duration // of the machine, during the campaign
}

type server struct {
	*testserver.Server
	name    string
	faults  []kind // of the server, and of the connections to it
	recover func() // waits until it serves again, if listening does not mean that
}

func networkFaultsAnd(others ...kind) []kind { return append(others, cut, stall, mute) }

func (s *site) addrs() (addrs []string) {
	for _, server := range s.servers {
		addrs = append(addrs, server.Addr)
	}
	return addrs
}

func (s *site) config(addrs []string, slots int) queuemanager.Config {
	config := queuemanager.Config{Defaults: queuemanager.QueueConfig{Lease: s.features.lease(), Concurrency: slots}}
	config.URL, config.Store = s.urls(addrs)
	if s.features.Outbox {
		config.Defaults.Outbox = testserver.PostgresURL(addrs[len(addrs)-1])
	}
	if s.features.FIFO {
		config.Queues = map[string]queuemanager.QueueConfig{}
		for _, queue := range queues {
			config.Queues[queue] = queuemanager.QueueConfig{Name: queue + ".fifo"}
		}
	}
	return config
}

func sqliteSite(t *testing.T) *site {
	db := newDatabase(t, filepath.Join(t.TempDir(), "slmq.db"))
	return &site{features: databaseFeatures, database: db, urls: func([]string) (string, string) { return "sqlite:" + db.path, "" }}
}

func redisSite(t *testing.T) *site {
	return &site{
		features: databaseFeatures,
		servers:  []*server{redisServer(t)},
		urls:     func(addrs []string) (string, string) { return "redis://" + addrs[0], "" },
	}
}

// clusterSite has the two queues and the counts of limits on three different nodes.
func clusterSite(t *testing.T) *site {
	s := &site{features: databaseFeatures, isRedisGroup: true}
	s.urls = func(addrs []string) (string, string) {
		return "redis://" + addrs[0] + "?cluster=true&addr=" + addrs[1] + "&addr=" + addrs[2], ""
	}
	// Nodes that gave up on a slow peer would refuse all calls, and no fault would explain that.
	for _, node := range testserver.RedisCluster(t, slices.Concat(durableRedis, []string{"--cluster-node-timeout", "600000"})...) {
		awaitSlots := func() { node.AwaitRedis("cluster_state:ok", "cluster", "info") }
		s.servers = append(s.servers, &server{Server: node, name: "redis", faults: redisFaults, recover: awaitSlots})
	}
	return s
}

// sentinelSite has a sentinel, the primary and the replica, in that order. A failover swaps the last two.
func sentinelSite(t *testing.T) *site {
	group := testserver.RedisSentinel(t)
	// It is the campaign that starts a failover, and never a slow machine.
	group.Sentinel.AwaitRedis("OK", "sentinel", "set", testserver.SentinelName, "down-after-milliseconds", "600000")
	return &site{
		features: databaseFeatures, isRedisGroup: true,
		servers: []*server{
			{Server: group.Sentinel, name: "sentinel"},
			{Server: group.Primary, name: "redis", faults: networkFaultsAnd(failover)},
			{Server: group.Replica, name: "replica"},
		},
		urls: func(addrs []string) (string, string) {
			return "redis://" + addrs[0] + "?sentinel=" + testserver.SentinelName, ""
		},
	}
}

func postgresSite(t *testing.T) *site {
	s := testserver.Postgres(t, testserver.ManyConnections)
	url := testserver.PostgresURL(s.Addr)
	createBank(t, url)
	return &site{
		servers:  []*server{{Server: s, name: "postgres", faults: networkFaultsAnd(restart, shutdown, hang, snapshot)}},
		features: databaseFeatures.withTransactions(),
		bank:     url,
		urls:     func(addrs []string) (string, string) { return testserver.PostgresURL(addrs[0]), "" },
	}
}

// outboxSite has the queues on Redis, and the application's transactions on Postgres, which is the last server.
func outboxSite(t *testing.T) *site {
	s, database := redisSite(t), postgresSite(t)
	s.servers, s.bank = append(s.servers, database.servers...), database.bank
	s.features.Transactions, s.features.Outbox = true, true
	return s
}

func bareBeanstalkSite(t *testing.T) *site {
	return &site{
		features: beanstalkFeatures, keepsDuplicates: true,
		servers: []*server{{Server: testserver.Beanstalkd(t, "-b", ".", "-f0"), name: "beanstalkd", faults: networkFaultsAnd(restart)}},
		urls:    func(addrs []string) (string, string) { return "beanstalk://" + addrs[0], "" },
	}
}

func beanstalkSite(t *testing.T) *site {
	s := bareBeanstalkSite(t)
	s.features, s.servers = s.features.withStore(), append(s.servers, redisServer(t))
	s.urls = func(addrs []string) (string, string) { return "beanstalk://" + addrs[0], "redis://" + addrs[1] }
	return s
}

func sqsURL(addr string) string { return "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + addr }

// bareSQSSite spares the emulator a restart, since it keeps nothing.
func bareSQSSite(t *testing.T) *site {
	return &site{
		features: sqsFeatures, keepsDuplicates: true,
		servers: []*server{{Server: testserver.Moto(t), name: "moto", faults: networkFaultsAnd()}},
		urls:    func(addrs []string) (string, string) { return sqsURL(addrs[0]), "" },
	}
}

func sqsSite(t *testing.T) *site {
	s := bareSQSSite(t)
	s.features, s.database = s.features.withStore(), sqliteSite(t).database
	s.urls = func(addrs []string) (string, string) { return sqsURL(addrs[0]), "sqlite:" + s.database.path }
	return s
}

func fifoSite(t *testing.T) *site {
	s := sqsSite(t)
	s.features.FIFO = true
	return s
}

var (
	durableRedis = []string{"--appendonly", "yes", "--appendfsync", "always"}
	redisFaults  = networkFaultsAnd(restart, hang, fullMemory)
)

func redisServer(t *testing.T) *server {
	s := testserver.Redis(t, durableRedis...)
	return &server{Server: s, name: "redis", faults: redisFaults, recover: func() { s.AwaitRedis("PONG", "ping") }}
}
