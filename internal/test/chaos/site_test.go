//go:build unix

package chaos

import (
	"path/filepath"
	"testing"

	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

// site is a broker with its store.
type site struct {
	features features
	servers  []*server
	database *database // if either is SQLite
	bank     string    // the URL of the application's tables, if the broker is Postgres

	// urls returns the broker's and the store's, given an address for each server.
	urls func(addrs []string) (broker, store string)
}

type server struct {
	*testserver.Server
	name    string
	durable bool   // it keeps its tasks across a restart
	hangs   bool   // it is frozen now and then
	recover func() // waits until it serves again, if listening does not mean that
}

func (s *site) config(addrs []string, slots int) queuemanager.Config {
	config := queuemanager.Config{Defaults: queuemanager.QueueConfig{Lease: lease, Concurrency: slots}}
	config.URL, config.Store = s.urls(addrs)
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

func postgresSite(t *testing.T) *site {
	s := testserver.Postgres(t, testserver.ManyConnections)
	url := testserver.PostgresURL(s.Addr)
	createBank(t, url)
	return &site{
		servers:  []*server{{Server: s, name: "postgres", durable: true, hangs: true}},
		features: databaseFeatures.withTransactions(),
		bank:     url,
		urls:     func(addrs []string) (string, string) { return testserver.PostgresURL(addrs[0]), "" },
	}
}

func beanstalkSite(t *testing.T) *site {
	return &site{
		features: beanstalkFeatures.withStore(),
		servers:  []*server{{Server: testserver.Beanstalkd(t, "-b", ".", "-f0"), name: "beanstalkd", durable: true}, redisServer(t)},
		urls:     func(addrs []string) (string, string) { return "beanstalk://" + addrs[0], "redis://" + addrs[1] },
	}
}

func sqsSite(t *testing.T) *site {
	s := sqliteSite(t)
	s.features = sqsFeatures.withStore()
	s.servers = []*server{{Server: testserver.Moto(t), name: "moto"}}
	s.urls = func(addrs []string) (string, string) {
		return "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + addrs[0], "sqlite:" + s.database.path
	}
	return s
}

func redisServer(t *testing.T) *server {
	s := testserver.Redis(t, "--appendonly", "yes", "--appendfsync", "always")
	return &server{Server: s, name: "redis", durable: true, recover: func() { s.AwaitRedis("PONG", "ping") }}
}
