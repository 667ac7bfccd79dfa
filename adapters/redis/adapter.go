// Package redis keeps queues in Redis 7 or Valkey: on a single server, behind
// Sentinel, or in a Cluster. Its broker is also a store.
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DB][?prefix=slmq]
//	redis://HOST:26379?sentinel=NAME&addr=HOST:26379
//	redis://HOST:6379?cluster=true&addr=HOST:6379
//	unix://[USER:PASSWORD@]/PATH[?db=DB]
//
// The scheme rediss adds TLS. The schemes valkey and valkeys mean the same as
// redis and rediss.
package redis

import (
	"errors"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/tabledriver"
)

// Adapter serves the schemes redis, rediss, valkey, valkeys and unix.
type Adapter struct {
	// Client, if set, serves the URLs that name no host, such as "redis:" and
	// "redis:?prefix=jobs". The application closes it.
	Client goredis.UniversalClient
}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{"redis", "rediss", "valkey", "valkeys", "unix"} }

// Connect implements [adapters.Adapter]. The broker is also an [adapters.Store]
// and an [adapters.Catalog].
func (a Adapter) Connect(rawURL string, options adapters.ConnectOptions) (adapters.Broker, error) {
	c, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	b := &broker{scripts: loadScripts(), prefix: c.prefix + ":", location: c.location, clustered: c.cluster}
	b.plainTCP = len(c.addrs) > 0 && c.tls == nil && !c.socket
	switch {
	case len(c.addrs) == 0 && a.Client == nil:
		return nil, errors.New("the Redis URL names no host: write redis://HOST:PORT, or give the adapter a Client")
	case len(c.addrs) == 0:
		_, single := a.Client.(*goredis.Client)
		b.server, b.borrowed, b.clustered = direct{a.Client}, true, !single
	case c.sentinel != "":
		b.server = newSentinels(c)
	case c.cluster:
		b.server = direct{c.newClusterClient()}
	default:
		b.server = direct{c.newClient(c.addrs[0], c.login, c.db)}
	}
	b.notifier, b.outboxes = newNotifier(b.server, b.prefix+"wake"), newOutboxes(b)
	b.migration = &migration{broker: b, options: options}
	return b, nil
}

type broker struct {
	scripts
	server    server
	notifier  *notifier
	outboxes  *outboxes
	migration *migration // nil in the broker that a migration writes through
	listed    sync.Map   // by queue, the time.Time at which the catalog last got it
	prefix    string
	location  string
	clustered bool // a script reaches the keys of one hash tag only
	borrowed  bool // the client is the application's
	plainTCP  bool // the URL names a host, and does not ask for TLS
	closing   sync.Once
}

// Open implements [adapters.Broker].
func (b *broker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	return tabledriver.Open(b, spec)
}

// Close implements [adapters.Broker].
func (b *broker) Close() (err error) {
	b.closing.Do(func() {
		b.migration.runner.Close()
		b.notifier.close()
		b.outboxes.close()
		if !b.borrowed {
			err = b.server.close()
		}
	})
	return err
}
