//go:build unix

package chaos

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/queuemanager"
)

// watchedSpool is the SQLite adapter of a producer. It notes in the journal which tasks go to the spool.
type watchedSpool struct {
	adapters.Adapter
	url string
	app *app
}

func (s watchedSpool) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	broker, err := s.Adapter.Connect(url, options)
	if err != nil || url != s.url {
		return broker, err
	}
	return spoolBroker{broker, s.app}, nil
}

type spoolBroker struct {
	adapters.Broker
	app *app
}

func (b spoolBroker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	driver, err := b.Broker.Open(spec)
	if err != nil {
		return nil, err
	}
	return spoolDriver{driver, adapters.Inspect(driver), b.app}, nil
}

type spoolDriver struct {
	adapters.Driver
	adapters.Inspector
	app *app
}

func (d spoolDriver) Send(ctx context.Context, messages []adapters.Message) []error {
	for _, m := range messages {
		d.app.write(entry{Event: spooled, ID: m.ID})
	}
	return d.Driver.Send(ctx, messages)
}

// awaitForwarding returns when the spool and the outbox are empty.
func awaitForwarding(manager *queuemanager.Manager) error {
	for _, queue := range queues {
		backend, err := manager.Resolve(queue)
		if err != nil {
			return err
		}
		for _, unsent := range backend.Incoming {
			for {
				ctx, cancel := context.WithTimeout(context.Background(), txTimeout)
				n, err := unsent(ctx)
				cancel()
				if err == nil && n == 0 {
					break
				}
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
	return nil
}
