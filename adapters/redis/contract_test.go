package redis_test

import (
	"crypto/rand"
	"net/url"
	"strings"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// meetsContracts runs both suites. The base URL ends where an option can follow.
func meetsContracts(t *testing.T, adapter redis.Adapter, client goredis.UniversalClient, base, options string) {
	t.Run("Driver", func(t *testing.T) {
		adaptertest.Run(t, adaptertest.Harness{
			Adapter: adapter,
			URL:     func(*testing.T) string { return base + "prefix=slmq" },
			URLAt:   func(addr string) string { return "redis://:" + adaptertest.Password + "@" + addr + options },
			WriteRaw: func(t *testing.T, address, name string, body []byte) {
				// A delivery cannot come between the two, since the test claims afterwards.
				id := "raw" + rand.Text()
				openOn(t, connect(t, adapter, address), name, 0).push(1, func(_ int, m *adapters.Message) { m.ID = id })
				bodies := "slmq:{queue:" + url.PathEscape(name) + "}:bodies"
				front, _, _ := strings.Cut(client.HGet(t.Context(), bodies, id).Val(), "slmq/1 ")
				expect.NoError(t, client.HSet(t.Context(), bodies, id, front+string(body)).Err())
			},
		})
	})
	t.Run("Store", func(t *testing.T) {
		adaptertest.RunStore(t, func(t *testing.T) adapters.Store {
			return connect(t, adapter, base+"prefix="+rand.Text()).(adapters.Store)
		})
	})
}

func TestContractsOnOneServer(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	meetsContracts(t, redis.Adapter{}, admin(t, server), "redis://"+server.Addr+"?", "")
}

func TestContractsOnCluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)
	client := goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: []string{nodes[0].Addr}})
	t.Cleanup(func() { _ = client.Close() })
	meetsContracts(t, redis.Adapter{}, client, clusterURL(nodes)+"&", "?cluster=true")
}

// The outage tests of this run are those of Sentinel, since a URL with a host
// does not use the application's client.
func TestContractsOnTheApplicationsClient(t *testing.T) {
	t.Parallel()
	client := admin(t, testserver.Redis(t))
	meetsContracts(t, redis.Adapter{Client: client}, client, "redis:?", "?sentinel=jobs")
}
