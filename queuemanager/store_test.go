package queuemanager_test

import (
	"errors"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
)

// optionsSpy keeps the options of its last connection.
type optionsSpy struct {
	sqlite.Adapter
	options adapters.ConnectOptions
}

func (s *optionsSpy) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	s.options = options
	return s.Adapter.Connect(url, options)
}

func TestAMigrationIsToldOfAQueueThatCannotBeOpened(t *testing.T) {
	spy := &optionsSpy{}
	manager, err := queuemanager.New(queuemanager.Config{
		URL:    "sqlite:" + t.TempDir() + "/slmq.db",
		Queues: map[string]queuemanager.QueueConfig{"mail": {Name: "prod-mail"}, "broken": {Name: "prod-broken", Format: "php"}},
	}, queuemanager.Options{Adapters: []adapters.Adapter{spy}})
	expect.NoError(t, err)
	defer manager.Close()
	_, err = manager.Resolve("mail")
	expect.NoError(t, err)

	for queue, want := range map[string]string{"mail": "prod-mail", "unlisted": "unlisted"} {
		table, err := spy.options.StoreQueue(queue)
		expect.NoError(t, err)
		expect.Equal(t, "table", table, want)
	}
	if table, err := spy.options.StoreQueue("broken"); !errors.Is(err, queuemanager.ErrConfig) {
		t.Errorf("got %q and %v", table, err)
	}
}
