package mirror_test

import (
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/beanstalk"
	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// mirroredAdapter takes a broker's URL, a space, and the URL of a store.
type mirroredAdapter struct {
	adapters.Adapter
	store adapters.Adapter
}

func (a mirroredAdapter) Connect(urls string, options adapters.ConnectOptions) (adapters.Broker, error) {
	url, storeURL, _ := strings.Cut(urls, " ")
	broker, err := a.Adapter.Connect(url, options)
	if err != nil {
		return nil, err
	}
	store, err := a.store.Connect(storeURL, options)
	if err != nil {
		return nil, errors.Join(err, broker.Close())
	}
	return &mirroredBroker{Broker: broker, store: store}, nil
}

type mirroredBroker struct {
	adapters.Broker
	store adapters.Broker

	mu      sync.Mutex
	drivers []io.Closer
}

func (b *mirroredBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	inner, err := b.Broker.Open(spec)
	if err != nil {
		return nil, err
	}
	d := mirror.New(mirror.Config{Broker: inner, Store: b.store.(adapters.Store), Queue: spec.Name, History: spec.History, Logger: zap.NewNop()})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.drivers = append(b.drivers, d)
	return d, nil
}

func (b *mirroredBroker) Close() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, d := range b.drivers {
		err = errors.Join(err, d.Close())
	}
	return errors.Join(err, b.Broker.Close(), b.store.Close())
}

// The suites run one after another, and before the parallel tests. A driver hands back a delivery that it
// cannot pass on within a twentieth of its lease, which on overloaded processors the suite would see.
func TestContractOnSQLite(t *testing.T) {
	adaptertest.Run(t, adaptertest.Harness{
		Adapter: mirroredAdapter{sqlite.Adapter{}, sqlite.Adapter{}},
		URL:     func(t *testing.T) string { return sqliteURL(t) + " " + sqliteURL(t) },
	})
}

func TestContractOnBeanstalkd(t *testing.T) {
	runContractOnBeanstalkd(t, sqlite.Adapter{}, sqliteURL)
}

func TestContractOnBeanstalkdAndPostgres(t *testing.T) {
	url := postgresURL(t)
	runContractOnBeanstalkd(t, postgres.Adapter{}, func(t testing.TB) string {
		if strings.Contains(t.Name(), "/Limit/") { // these all limit a job of one name, which a schema counts on all its queues
			return url + "&schema=s" + rand.Text()
		}
		return url
	})
}

func runContractOnBeanstalkd(t *testing.T, store adapters.Adapter, storeURL func(testing.TB) string) {
	server := testserver.Beanstalkd(t)
	adaptertest.Run(t, adaptertest.Harness{
		Adapter:    mirroredAdapter{beanstalk.Adapter{}, store},
		URL:        func(t *testing.T) string { return "beanstalk://" + server.Addr + " " + storeURL(t) },
		Shortfalls: adaptertest.Shortfalls{WholeSeconds: true, SilentHolder: true, MaxPriority: 1024},
	})
}
