// Package offline is the adapter for the URL "offline:", which has no broker: it
// runs each job inside the push, children included, and the push returns the
// job's error. A task gets one attempt, and nothing is kept.
package offline

import (
	"context"
	"errors"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// Adapter implements [adapters.Adapter].
type Adapter struct{}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{"offline"} }

// Connect implements [adapters.Adapter].
func (Adapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	if _, rest, _ := strings.Cut(url, ":"); strings.Trim(rest, "/") != "" {
		return nil, errors.New(`the URL "offline:" takes nothing after the colon`)
	}
	return &broker{options}, nil
}

type broker struct{ options adapters.ConnectOptions }

func (b *broker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	return &driver{broker: b, queue: spec.Name}, nil
}

func (*broker) Close() error { return nil }

type driver struct {
	*broker
	queue string
}

// Capabilities has priorities and profiles, since a task that runs at once waits
// behind none, and the pusher acts as a worker that takes every profile.
func (*driver) Capabilities() adapters.Capabilities {
	return adapters.Capabilities{Inline: true, Tracking: true, Priorities: true, Profiles: true}
}

func (*driver) Check(context.Context) (adapters.Report, error) { return adapters.Report{}, errNoTasks }

func (*driver) Exchange(context.Context, []adapters.Settle, adapters.Claim) (adapters.Reply, error) {
	return adapters.Reply{}, errNoTasks
}

var errNoTasks = adapters.Unsupported("an offline queue holds no tasks; give it a broker's URL")

func (d *driver) Send(ctx context.Context, messages []adapters.Message) (errs []error) {
	for i, m := range messages {
		err := ctx.Err()
		if err == nil {
			err = refuse(&m)
		}
		if err == nil {
			err = d.options.Run(ctx, d.queue, m)
		}
		errs = batch.Set(errs, len(messages), i, err)
	}
	return errs
}

// refuse looks at the whole tree, before any of it has run.
func refuse(m *adapters.Message) error {
	switch {
	case m.Delay > 0:
		return adapters.Unsupported("job %q cannot be delayed offline; use a broker", m.Job)
	case m.Group != "" || m.Dedup != "":
		return adapters.Unsupported("job %q cannot keep its place in a group offline; use a broker", m.Job)
	case m.Plan == nil:
		return nil
	case m.Plan.Unique != "":
		return adapters.Unsupported("job %q cannot be unique offline; use a broker", m.Job)
	case m.Plan.Debounce != "":
		return adapters.Unsupported("job %q cannot be debounced offline; use a broker", m.Job)
	}
	followUps := m.Plan.FollowUps()
	nodes := followUps[:]
	for i := range m.Plan.Children {
		nodes = append(nodes, &m.Plan.Children[i])
	}
	for _, node := range nodes {
		if node == nil {
			continue
		}
		if err := refuse(&node.Message); err != nil {
			return err
		}
	}
	return nil
}
