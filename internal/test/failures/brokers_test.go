//go:build unix

package failures

import (
	"crypto/rand"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/adapters/sqs"
	"github.com/slmq/go-slmq/formats/slmqueue"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/queuemanager"
)

// broker is what the scenarios know of one kind of broker.
type broker struct {
	scheme string

	// locate returns the place of one site's queues: a server's address or a file.
	locate func(t *testing.T) string
	urlAt  func(place string) string

	// store returns the URL of a store, for a broker that is not its own.
	store func(t *testing.T) string

	// shortLease is as short as a busy machine can keep up with.
	shortLease time.Duration

	// capacity is how many tasks a queue can hold and stay quick.
	capacity int
}

func allAdapters() []adapters.Adapter {
	return []adapters.Adapter{sqlite.Adapter{}, redis.Adapter{}, postgres.Adapter{}, beanstalk.Adapter{}, sqs.Adapter{}, fatalAdapter{}}
}

func allFormats() []queuemanager.FormatPlugin { return []queuemanager.FormatPlugin{slmqueue.Plugin()} }

func (b broker) newURL(t *testing.T) string { return b.urlAt(b.locate(t)) }

func sqliteBroker() broker {
	return broker{
		scheme:     "sqlite",
		locate:     func(t *testing.T) string { return filepath.Join(t.TempDir(), "slmq.db") },
		urlAt:      func(path string) string { return "sqlite:" + path },
		shortLease: 3 * time.Second,
		capacity:   1_000_000,
	}
}

func redisBroker() broker {
	return broker{
		scheme:     "redis",
		locate:     func(t *testing.T) string { return testserver.Redis(t).Addr },
		urlAt:      func(addr string) string { return "redis://" + addr },
		shortLease: 3 * time.Second,
		capacity:   1_000_000,
	}
}

// postgresBroker is for one site, which gets a schema of its own on a server that others use too.
func postgresBroker(server *testserver.Server) broker {
	schema := "s" + strings.ToLower(rand.Text())
	return broker{
		scheme:     "postgres",
		locate:     func(*testing.T) string { return server.Addr },
		urlAt:      func(addr string) string { return testserver.PostgresURL(addr) + "&schema=" + schema },
		shortLease: 3 * time.Second,
		capacity:   1_000_000,
	}
}

func beanstalkBroker() broker {
	return broker{
		scheme:     "beanstalk",
		locate:     func(t *testing.T) string { return testserver.Beanstalkd(t).Addr },
		urlAt:      func(addr string) string { return "beanstalk://" + addr },
		store:      redisBroker().newURL,
		shortLease: 3 * time.Second,
		capacity:   1_000_000,
	}
}

// sqsBroker shares one emulator among its sites, since that is slow to start.
func sqsBroker(moto *testserver.Server) broker {
	return broker{
		scheme: "sqs",
		locate: func(*testing.T) string { return moto.Addr },
		// As by default, a poll is shorter than a lease.
		urlAt:      func(addr string) string { return "sqs://us-east-1?create=true&wait=1s&endpoint=http://" + addr },
		store:      sqliteBroker().newURL,
		shortLease: 5 * time.Second,
		capacity:   60,
	}
}
