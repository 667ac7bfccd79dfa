package slmqfx

import (
	"slices"

	"go.uber.org/fx"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/encryption"
	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/jobmanager"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/schedules"
	"github.com/slmq/go-slmq/slmq"
)

const group = `group:"slmq"`

func contribute[T any](value T) fx.Option {
	return fx.Provide(fx.Annotate(func() T { return value }, fx.ResultTags(group)))
}

// construct adds the result of a constructor to the group of T. A value that is
// a T already stands for itself.
func construct[T any](constructor any) fx.Option {
	if value, ok := constructor.(T); ok {
		return contribute(value)
	}
	return fx.Provide(fx.Annotate(constructor, fx.As(new(T)), fx.ResultTags(group)))
}

// Job registers a job. The factory is any fx constructor whose result implements
// slmq.Job[P]. It runs only in an application that has a worker or the offline
// adapter, and it may depend on the pusher.
func Job[P any](definition slmq.Definition[P], factory any) fx.Option {
	return provideJob(definition, factory, func(job slmq.Job[P]) slmq.Handler { return slmq.Handle(definition, job) })
}

// BatchJob is [Job] for a factory whose result implements slmq.BatchJob[P].
func BatchJob[P any](definition slmq.Definition[P], factory any) fx.Option {
	return provideJob(definition, factory, func(job slmq.BatchJob[P]) slmq.Handler { return slmq.HandleBatch(definition, job) })
}

func provideJob[J any](definition slmq.Declaration, factory any, handle func(J) slmq.Handler) fx.Option {
	// In a module of its own, the job does not clash with others of its type.
	return fx.Module("slmq job "+definition.Name(),
		contribute(definition),
		fx.Provide(fx.Private, fx.Annotate(factory, fx.As(new(J)))),
		fx.Provide(fx.Annotate(handle, fx.ResultTags(group))),
	)
}

// Adapter registers an adapter, or a constructor of one, such as one that takes
// the application's own client. With the offline adapter, the jobs are built as
// the application starts, so that a push can run them.
func Adapter(adapter any) fx.Option {
	option := construct[adapters.Adapter](adapter)
	if value, ok := adapter.(adapters.Adapter); ok && slices.Contains(value.Schemes(), "offline") {
		return fx.Options(option, fx.Invoke(runOffline))
	}
	return option
}

func runOffline(queues *queuemanager.Manager, jobs *jobmanager.Manager) error {
	handlers, err := jobs.Build()
	queues.RunOffline(handlers)
	return err
}

// Strategy turns on an events.Strategy, or what a constructor makes, for the
// pusher and the worker. Strategies attach in the order of their names.
func Strategy(strategy any) fx.Option { return construct[events.Strategy](strategy) }

// StrategyPlugin lets the configuration set a strategy by name.
func StrategyPlugin(plugin queuemanager.StrategyPlugin) fx.Option { return contribute(plugin) }

// Format lets a queue's "format" setting name a message format.
func Format(plugin queuemanager.FormatPlugin) fx.Option { return contribute(plugin) }

// Blobs lets a queue's "offload" setting use a kind of blob store.
func Blobs(plugin blobs.Plugin) fx.Option { return contribute(plugin) }

// KMS lets a queue's "encrypt" setting name a key management service. It takes an
// [encryption.KMS], or a constructor of one.
func KMS(kms any) fx.Option { return construct[encryption.KMS](kms) }

// Schedule declares a schedule, which the application's worker runs.
func Schedule(schedule schedules.Schedule) fx.Option { return contribute(schedule) }

// Config supplies the configuration, in place of slmq.yaml and the variables.
func Config(config queuemanager.Config) fx.Option {
	if config.Strategies == nil {
		config.Strategies = map[string]queuemanager.Setting{} // so that even an empty one counts as given
	}
	return fx.Supply(config)
}
