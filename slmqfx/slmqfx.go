// Package slmqfx wires slmq into an fx application.
//
// [Module] provides a *slmq.Pusher, a *schedules.Scheduler, a *queuemanager.Manager
// and a *jobmanager.Manager. The other options add to it, in any order and from any
// module. It uses a *zap.Logger, a queuemanager.Config and an adapters.DoneLog if
// the application provides them; without a Config it reads slmq.yaml and the
// SLMQ_* variables.
package slmqfx

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/logs"
	"github.com/slmq/go-slmq/internal/support/wiring"
	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

// Module is slmq without any adapter, job or worker.
var Module = fx.Module("slmq",
	fx.Provide(newQueueManager, (*queuemanager.Manager).Pusher, (*queuemanager.Manager).Schedules, newJobManager, newWorker),
)

type managerParams struct {
	fx.In
	Lifecycle fx.Lifecycle

	Config  queuemanager.Config `optional:"true"`
	Logger  *zap.Logger         `optional:"true"`
	DoneLog adapters.DoneLog    `optional:"true"`
	Host    wiring.Host         `optional:"true"`

	Adapters        []adapters.Adapter            `group:"slmq"`
	Jobs            []slmq.Declaration            `group:"slmq"`
	Strategies      []events.Strategy             `group:"slmq"`
	StrategyPlugins []queuemanager.StrategyPlugin `group:"slmq"`
	Formats         []queuemanager.FormatPlugin   `group:"slmq"`
	Blobs           []blobs.Plugin                `group:"slmq"`
	KMS             []encryption.KMS              `group:"slmq"`
	Schedules       []schedules.Schedule          `group:"slmq"`
}

func newQueueManager(p managerParams) (*queuemanager.Manager, error) {
	if err := cmp.Or(checkSchemes("Adapter", p.Adapters), checkSchemes("Blobs", p.Blobs)); err != nil {
		return nil, err
	}
	// fx shuffles a group, and listeners of one priority run in the order given.
	slices.SortFunc(p.Strategies, func(a, b events.Strategy) int { return cmp.Compare(a.Name(), b.Name()) })
	slices.SortFunc(p.Schedules, func(a, b schedules.Schedule) int { return cmp.Compare(a.Name, b.Name) })
	config, options, err := p.Host.Prepare(p.Config, queuemanager.Options{
		Adapters:        p.Adapters,
		Jobs:            p.Jobs,
		Strategies:      p.Strategies,
		StrategyPlugins: p.StrategyPlugins,
		Formats:         p.Formats,
		Blobs:           p.Blobs,
		KMS:             p.KMS,
		Schedules:       p.Schedules,
		DoneLog:         p.DoneLog,
		Logger:          p.Logger,
	})
	if err != nil {
		return nil, err
	}
	if options.Logger == nil {
		options.Logger = logs.Stderr()
	}
	manager, err := queuemanager.New(config, options)
	if err == nil {
		p.Lifecycle.Append(fx.StopHook(manager.Close))
	}
	return manager, err
}

// checkSchemes refuses two different plugins of one scheme. Only the first would
// be used, and fx gives them in a random order.
func checkSchemes[P interface{ Schemes() []string }](option string, plugins []P) error {
	served := map[string]P{}
	for _, plugin := range plugins {
		for _, scheme := range plugin.Schemes() {
			other, taken := served[scheme]
			if taken && !reflect.DeepEqual(other, plugin) {
				return fmt.Errorf("%w: two different slmqfx.%s options serve the scheme %q; remove one",
					queuemanager.ErrConfig, option, scheme)
			}
			served[scheme] = plugin
		}
	}
	return nil
}

type jobParams struct {
	fx.In
	Handlers []slmq.Handler `group:"slmq"`
}

func newJobManager(p jobParams) (*jobmanager.Manager, error) {
	jobs := jobmanager.New()
	for _, handler := range p.Handlers {
		if err := jobs.Add(handler); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}
