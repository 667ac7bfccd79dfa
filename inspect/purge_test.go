package inspect_test

import (
	"context"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
)

// lateBroker is like SQS: it lists no tasks, and goes on deleting after a purge has returned.
type lateBroker struct {
	memory.Server
	delay  time.Duration
	purged func()
}

func (*lateBroker) Schemes() []string { return []string{"late"} }

func (b *lateBroker) Connect(string, adapters.ConnectOptions) (adapters.Broker, error) { return b, nil }

func (b *lateBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	driver, err := b.Server.Open(spec)
	return lateDriver{driver, adapters.Inspect(driver), b}, err
}

type lateDriver struct {
	adapters.Driver
	adapters.Inspector
	broker *lateBroker
}

func (d lateDriver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{Actions: []adapters.Action{adapters.Delete}, PurgeDelay: d.broker.delay}
}

func (d lateDriver) Purge(context.Context) error {
	d.broker.purged()
	return nil
}

func (b *lateBroker) purge(ctx context.Context, t *testing.T) error {
	manager, err := queuemanager.New(queuemanager.Config{URL: "late:"}, queuemanager.Options{Adapters: []adapters.Adapter{b}})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, manager.Close()) })
	q, err := inspect.New(manager).Queue("q")
	expect.NoError(t, err)
	_, err = q.ChangeAll(ctx, adapters.Change{Action: adapters.Delete}, inspect.Filter{}, nil)
	return err
}

func TestAPurgeLastsUntilTheBrokerHasStoppedDeleting(t *testing.T) {
	t.Parallel()
	var purged time.Time
	broker := &lateBroker{delay: 200 * time.Millisecond, purged: func() { purged = time.Now() }}
	expect.NoError(t, broker.purge(t.Context(), t))
	if waited := time.Since(purged); waited < broker.delay {
		t.Errorf("it ended after %v", waited)
	}
}

func TestAPurgeThatIsStoppedEarlySaysThatNewTasksMayGo(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	broker := &lateBroker{delay: time.Hour, purged: stop}
	expect.ErrorContains(t, broker.purge(ctx, t), "may also delete new tasks")
}
