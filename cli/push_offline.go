package cli

import (
	"context"

	"github.com/slmq/go-slmq/adapters"
)

// reopenWithJobs wires the application a second time, since only the configuration
// tells that a queue is offline, and fx builds nothing more once it is wired.
func (c *pushCommand) reopenWithJobs(queues []string) error {
	c.app.close()
	c.external.Stdout, c.external.Stderr = c.console, c.console // standard output is for the ids
	app, err := c.open(running)
	if err != nil {
		return err
	}
	c.app, c.ranOffline = app, map[string]bool{}
	handlers, err := c.handlers(app)
	if err != nil {
		return err
	}
	app.queues.RunOffline(handlers)

	for _, name := range queues {
		backend, err := app.queues.Resolve(name)
		if err != nil {
			return err
		}
		if backend.Offline != nil {
			backend.Offline = notedFallback{backend.Offline, c.ranOffline}
		}
	}
	return nil
}

// notedFallback notes the tasks that an offline fallback runs. No broker will
// ever know them, so --wait must not ask one.
type notedFallback struct {
	adapters.Driver
	ran map[string]bool
}

func (f notedFallback) Send(ctx context.Context, messages []adapters.Message) []error {
	for _, m := range messages {
		f.ran[m.ID] = true
	}
	return f.Driver.Send(ctx, messages)
}
