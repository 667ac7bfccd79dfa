package tracking_test

import (
	"testing"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/tracking"
)

// trackedAdapter wraps every driver of an adapter whose brokers are stores.
type trackedAdapter struct{ adapters.Adapter }

type trackedBroker struct{ adapters.Broker }

func (a trackedAdapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	broker, err := a.Adapter.Connect(url, options)
	if err != nil {
		return nil, err
	}
	return trackedBroker{broker}, nil
}

func (b trackedBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	inner, err := b.Broker.Open(spec)
	if err != nil {
		return nil, err
	}
	return tracking.Wrap(inner, tracking.Config{Queue: spec.Name, Store: b.Broker.(adapters.Store), History: spec.History, Logger: zap.NewNop()}), nil
}

func TestWrappedDriverKeepsTheContract(t *testing.T) {
	t.Parallel()
	adaptertest.Run(t, adaptertest.Harness{
		Adapter: trackedAdapter{sqlite.Adapter{}},
		URL:     func(t *testing.T) string { return sqliteURL(t) },
	})
}
