// Package tabledriver gives a store its drivers, so that an adapter for a database
// implements only [adapters.Store].
package tabledriver

import (
	"errors"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/envelope"
	"github.com/slmq/go-slmq/internal/store/tasks"
)

// Open is [adapters.Broker.Open] for a store. The driver is also an [adapters.Inspector].
func Open(store adapters.Store, spec adapters.QueueSpec) (adapters.Driver, error) {
	if spec.Name == "" {
		return nil, errors.New("a queue needs a name")
	}
	if _, own := envelope.Or(spec.Format).(envelope.Format); !own {
		return nil, adapters.Unsupported(`no other framework reads the tasks in slmq's own database; remove "format" from queue %q`, spec.Name)
	}
	return tasks.Open(store, spec), nil
}
