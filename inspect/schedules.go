package inspect

import (
	"context"
	"strings"

	"github.com/slmq/go-slmq/internal/decorator/spool"
	"github.com/slmq/go-slmq/schedules"
)

// Schedules returns each schedule, configured or stored, with its last and its next tick.
// With [schedules.ErrIncomplete] it returns those that are known.
func (in *Inspector) Schedules(ctx context.Context) ([]schedules.State, error) {
	scheduler, err := in.Scheduler()
	if err != nil {
		return nil, err
	}
	return scheduler.States(ctx)
}

// Scheduler returns what lists schedules page by page, and changes them.
func (in *Inspector) Scheduler() (*schedules.Scheduler, error) { return in.manager.Schedules() }

// CanSchedule tells whether this process can store a schedule for a queue. It does not wait for the network.
func (in *Inspector) CanSchedule(queue string) bool {
	backend, err := in.manager.Resolve(queue)
	if err != nil || backend.Store == nil || strings.HasPrefix(queue, spool.OutboxPrefix) {
		return false
	}
	return backend.Keyring == nil || backend.Keyring.HasKeys()
}
