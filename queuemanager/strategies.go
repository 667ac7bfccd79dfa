package queuemanager

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/slmq/go-slmq/events"
	"github.com/slmq/go-slmq/internal/support/listen"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/strategies"
)

// StrategyPlugin lets a configuration set a strategy by name. The setting false
// turns a strategy off, and never reaches New.
type StrategyPlugin struct {
	Name string
	New  func(setting Setting) (events.Strategy, error)
}

func builtInStrategies(log *zap.Logger) []StrategyPlugin {
	return []StrategyPlugin{
		{"max-runs", positive(strategies.MaxRuns)},
		{"max-memory", positive(func(limit Size) events.Strategy { return strategies.MaxMemory(uint64(limit)) })},
		{"max-time", positive(strategies.Lifetime)},
		{"max-polling-frequency", positive(strategies.MaxPollingFrequency)},
		{"watch", watch},
		{"until-empty", switchedOn(strategies.UntilEmpty)},
		{"interrupt", switchedOn(strategies.Interrupt)},
		{"report", switchedOn(strategies.Report)},
		{"logging", switchedOn(func() events.Strategy { return strategies.Logging(log) })},
	}
}

func positive[N int | float64 | Size | time.Duration](strategy func(N) events.Strategy) func(Setting) (events.Strategy, error) {
	return func(setting Setting) (events.Strategy, error) {
		var n N
		if err := setting.Decode(&n); err != nil {
			return nil, err
		}
		if n > 0 {
			return strategy(n), nil
		}
		return nil, errors.New("must be more than 0, or false to turn it off")
	}
}

func switchedOn(strategy func() events.Strategy) func(Setting) (events.Strategy, error) {
	return func(setting Setting) (events.Strategy, error) {
		on := true
		if err := setting.Decode(&on); err != nil || !on {
			return silent(""), err
		}
		return strategy(), nil
	}
}

func watch(setting Setting) (events.Strategy, error) {
	var globs []string
	if err := setting.Decode(&globs); err != nil {
		return nil, err
	}
	if len(globs) == 0 || slices.Contains(globs, "") {
		return nil, errors.New("needs a glob, or a list of them")
	}
	return strategies.FileWatch(globs...), nil
}

// silent stands in for a strategy that is turned off.
func silent(name string) events.Strategy { return events.NewStrategy(name, func(*events.Bus) {}) }

// strategies builds the strategies that the settings name, in the order of their names.
func (m *Manager) strategies(settings map[string]Setting) (built []events.Strategy, err error) {
	if m.options.Inspecting {
		return nil, nil
	}
	plugins := slices.Concat(m.options.StrategyPlugins, builtInStrategies(m.options.Logger))
	for _, strategy := range m.options.Strategies {
		plugins = append(plugins, StrategyPlugin{strategy.Name(), switchedOn(func() events.Strategy { return strategy })})
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		plugin, err := findPlugin("strategy", name, plugins, func(p StrategyPlugin) string { return p.Name })
		if err != nil {
			return nil, err
		}
		if listen.Has(built, plugin.Name) {
			return nil, misconfigured("strategy %q is set twice", plugin.Name)
		}
		strategy := silent("")
		if !settings[name].isOff() {
			if strategy, err = plugin.New(settings[name]); err != nil {
				return nil, misconfigured("strategy %q: %w", plugin.Name, err)
			}
		}
		built = append(built, events.NewStrategy(plugin.Name, strategy.Attach))
	}
	return built, nil
}

// isOff does not count 0, which a strategy may take as a number.
func (s Setting) isOff() bool {
	var word string
	if s.Decode(&word) != nil || word == "0" {
		return false
	}
	on, err := parse.Bool(word)
	return err == nil && !on
}

// commonStrategies returns those of every worker and of the pusher. Of two with
// one name, the configuration's wins over the application's, and that over the
// default.
func (m *Manager) commonStrategies() ([]events.Strategy, error) {
	configured, err := m.strategies(m.config.workerStrategies())
	if err != nil {
		return nil, err
	}
	var common []events.Strategy
	for _, strategy := range m.options.Strategies {
		if listen.Has(common, strategy.Name()) {
			return nil, misconfigured("two strategies have the name %q", strategy.Name())
		}
		if !listen.Has(configured, strategy.Name()) {
			common = append(common, strategy)
		}
	}
	common = append(common, configured...)
	if logging := strategies.Logging(m.options.Logger); !listen.Has(common, logging.Name()) {
		common = append(common, logging)
	}
	return common, nil
}

func findPlugin[P any](what, name string, plugins []P, nameOf func(P) string) (found P, err error) {
	var names []string
	for _, plugin := range plugins {
		if parse.Key(nameOf(plugin)) == parse.Key(name) {
			return plugin, nil
		}
		names = append(names, nameOf(plugin))
	}
	return found, configError{parse.Unknown(what, name, names)}
}
