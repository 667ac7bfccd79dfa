package queuemanager_test

import (
	"context"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

// unreachable is a SQLite adapter whose queues take no push.
type unreachable struct{ sqlite.Adapter }

func (unreachable) Schemes() []string { return []string{"unreachable"} }

func (u unreachable) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	broker, err := u.Adapter.Connect(strings.TrimPrefix(url, "unreachable:"), options)
	return unreachableBroker{broker}, err
}

type unreachableBroker struct{ adapters.Broker }

func (b unreachableBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	driver, err := b.Broker.Open(spec)
	return senderDriver{driver, &sender{send: func(context.Context) error { return adapters.ErrNotSent }}}, err
}

func TestSpoolCarriesAGraph(t *testing.T) {
	t.Parallel()
	url, spool := rig.SQLite(t), rig.SQLite(t)
	config := queuemanager.Config{URL: "unreachable:" + url, Defaults: queuemanager.QueueConfig{Fallback: spool}}
	producer := rig.New(t, config, queuemanager.Options{Adapters: []adapters.Adapter{unreachable{}}})
	graph := slmq.Graph(slmq.NewTask("job", 2, slmq.After("first")), slmq.NewTask("job", 1, slmq.Name("first")))
	id, err := producer.Pusher().Queue("q").PushTask(t.Context(), graph.With(slmq.OnEnded(slmq.NewTask("job", 3))))
	expect.NoError(t, err, producer.Close())

	config.URL = url
	consumer := rig.New(t, config, queuemanager.Options{})
	consumer.Start(rig.Job(succeed), "q")
	expect.Eventually(t, "all have run", func() bool { return len(consumer.Outcomes()) == 3 })
	var ran []string
	for _, outcome := range consumer.Outcomes() {
		ran = append(ran, outcome.ID)
	}
	expect.Equal(t, "the tasks that ran", ran, []string{id + ".2", id + ".1", id + ".3"})
}
