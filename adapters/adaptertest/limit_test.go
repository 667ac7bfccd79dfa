package adaptertest

import (
	"errors"
	"io"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// withStore is an adapter whose brokers have a store elsewhere.
type withStore struct {
	adapters.Adapter
	store adapters.Store
}

func (a withStore) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	broker, err := a.Adapter.Connect(url, options)
	return &mirroredBroker{Broker: broker, store: a.store}, err
}

type mirroredBroker struct {
	adapters.Broker
	store  adapters.Store
	driver io.Closer
}

func (b *mirroredBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	inner, err := b.Broker.Open(spec)
	if err != nil {
		return nil, err
	}
	driver := mirror.New(mirror.Config{Broker: inner, Store: b.store, Queue: spec.Name, History: spec.History, Logger: zap.NewNop()})
	b.driver = driver
	return driver, nil
}

func (b *mirroredBroker) Close() error { return errors.Join(b.driver.Close(), b.Broker.Close()) }

func TestAStoreKeepsLimitsForAnotherBroker(t *testing.T) {
	redisServer := testserver.Redis(t)
	onRedis := func(*testing.T) string { return "redis://" + redisServer.Addr }
	t.Run("beanstalkd and Redis", func(t *testing.T) {
		keepsLimits(t, beanstalk.Adapter{}, "beanstalk://"+testserver.Beanstalkd(t).Addr, redis.Adapter{}, onRedis)
	})
	t.Run("memory and SQLite", func(t *testing.T) {
		keepsLimits(t, memory.Adapter{Server: &memory.Server{}}, "memory:", sqlite.Adapter{}, rig.SQLite)
	})
	t.Run("SQLite and Redis", func(t *testing.T) { keepsLimits(t, sqlite.Adapter{}, rig.SQLite(t), redis.Adapter{}, onRedis) })
}

func keepsLimits(t *testing.T, broker adapters.Adapter, url string, storeAdapter adapters.Adapter, storeURL func(*testing.T) string) {
	t.Parallel()
	subtests := map[string]func(*testing.T){}
	for _, test := range slices.Concat(limitTests(), rateTests(), sharingTests()) {
		subtests[test.name] = func(t *testing.T) {
			store, err := storeAdapter.Connect(storeURL(t), adapters.ConnectOptions{})
			expect.NoError(t, err)
			t.Cleanup(func() { expect.NoError(t, store.Close()) })
			test.run(open(t, Harness{Adapter: withStore{broker, store.(adapters.Store)}, URL: func(*testing.T) string { return url }}))
		}
	}
	runTogether(t, subtests)
}
