package queuemanager

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/internal/text/yamlconf"
	"github.com/slmq/go-slmq/slmq"
)

// DefaultURL is the broker of a queue that is given none.
const DefaultURL = "sqlite:slmq.db"

// Config is what slmq.yaml holds. The zero value puts any queue on [DefaultURL].
type Config struct {
	// URL and Store serve every queue that gives none.
	URL   string `yaml:"url"`
	Store string `yaml:"store"`

	// Defaults holds the other settings that a queue may leave out. In a file
	// they stand at the top level.
	Defaults QueueConfig `yaml:",inline"`

	Grace time.Duration `yaml:"grace,positive"`

	// Strategies are the worker's, by name.
	Strategies map[string]Setting `yaml:"strategies"`

	// Queues, if it has any, makes every other name an error.
	Queues    map[string]QueueConfig    `yaml:"queues"`
	Jobs      map[string]JobConfig      `yaml:"jobs"`
	Schedules map[string]ScheduleConfig `yaml:"schedules"`
}

// QueueConfig is the settings of a queue. What is left zero has its default.
type QueueConfig struct {
	URL      string `yaml:"url"`
	Name     string `yaml:"name"` // at the broker, if it differs
	Store    string `yaml:"store"`
	Fallback string `yaml:"fallback"`
	Offload  string `yaml:"offload"`
	Outbox   string `yaml:"outbox"` // the database whose transactions push to the queue

	Encrypt *EncryptConfig `yaml:"encrypt"`

	Format        string  `yaml:"format"`
	FormatOptions Setting `yaml:"format-options"`

	Concurrency int           `yaml:"concurrency,positive"`
	Prefetch    *int          `yaml:"prefetch"`
	Lease       time.Duration `yaml:"lease,positive"`
	Profiles    []string      `yaml:"profiles"` // those that a worker takes
	Fair        *bool         `yaml:"fair"`     // the keys take turns

	// The defaults of the queue's tasks.
	Attempts int           `yaml:"attempts,positive"`
	RetryFor time.Duration `yaml:"retry-for,positive"` // in place of Attempts
	Timeout  time.Duration `yaml:"timeout,positive"`
	Backoff  time.Duration `yaml:"backoff,positive"`
	Priority *int          `yaml:"priority"`
	Profile  string        `yaml:"profile"`

	Limit   *LimitConfig  `yaml:"limit"`
	History HistoryConfig `yaml:"history"`

	// Strategies are added to the worker's, and replace one of the same name.
	Strategies map[string]Setting `yaml:"strategies"`
}

// HistoryConfig bounds the finished tasks that a queue keeps.
type HistoryConfig struct {
	Age   time.Duration `yaml:"age,positive"`   // 24 hours by default
	Count int           `yaml:"count,positive"` // 10,000 by default
	Bytes Size          `yaml:"bytes,positive"` // 256 MiB by default
}

var defaultHistory = HistoryConfig{Age: 24 * time.Hour, Count: 10_000, Bytes: 256 << 20}

func (h HistoryConfig) bounds() adapters.History {
	return adapters.History{Age: h.Age, Count: h.Count, Bytes: int64(h.Bytes)}
}

// over returns the settings with the gaps filled from weaker ones. Strategies are
// not inherited.
func (q QueueConfig) over(weaker QueueConfig) QueueConfig {
	if q.Format == "" || weaker.Format == "" || q.Format == weaker.Format {
		q.FormatOptions = cmp.Or(q.FormatOptions, weaker.FormatOptions)
	}
	q.URL, q.Name, q.Store = cmp.Or(q.URL, weaker.URL), cmp.Or(q.Name, weaker.Name), cmp.Or(q.Store, weaker.Store)
	q.Fallback, q.Offload, q.Format = cmp.Or(q.Fallback, weaker.Fallback), cmp.Or(q.Offload, weaker.Offload), cmp.Or(q.Format, weaker.Format)
	q.Outbox, q.Fair, q.Encrypt = cmp.Or(q.Outbox, weaker.Outbox), cmp.Or(q.Fair, weaker.Fair), cmp.Or(q.Encrypt, weaker.Encrypt)
	q.Concurrency, q.Prefetch, q.Lease = cmp.Or(q.Concurrency, weaker.Concurrency), cmp.Or(q.Prefetch, weaker.Prefetch), cmp.Or(q.Lease, weaker.Lease)
	if q.Attempts == 0 && q.RetryFor == 0 {
		q.Attempts, q.RetryFor = weaker.Attempts, weaker.RetryFor
	}
	q.Timeout, q.Backoff = cmp.Or(q.Timeout, weaker.Timeout), cmp.Or(q.Backoff, weaker.Backoff)
	q.Priority, q.Profile, q.Limit = cmp.Or(q.Priority, weaker.Priority), cmp.Or(q.Profile, weaker.Profile), cmp.Or(q.Limit, weaker.Limit)
	q.History.Age, q.History.Count = cmp.Or(q.History.Age, weaker.History.Age), cmp.Or(q.History.Count, weaker.History.Count)
	q.History.Bytes = cmp.Or(q.History.Bytes, weaker.History.Bytes)
	if q.Profiles == nil {
		q.Profiles = weaker.Profiles
	}
	return q
}

// common returns what every queue starts from.
func (c Config) common() QueueConfig {
	return QueueConfig{URL: c.URL, Store: c.Store}.over(c.Defaults)
}

// Queue returns the settings of a queue, with those that it inherits.
func (c Config) Queue(name string) (QueueConfig, error) {
	own, listed := c.Queues[name]
	if !listed && len(c.Queues) > 0 {
		return own, configError{parse.Unknown("queue", name, slices.Collect(maps.Keys(c.Queues)))}
	}
	builtIn := QueueConfig{URL: DefaultURL, Name: name, Concurrency: slmq.DefaultConcurrency, Lease: slmq.DefaultLease, History: defaultHistory}
	return own.over(c.common()).over(builtIn), nil
}

// Override returns the configuration with stronger settings on top, as flags and
// variables are. They win over those of single queues too. Only the top-level
// settings and strategies of the stronger one count.
func (c Config) Override(stronger Config) Config {
	settings, strategies := stronger.common(), stronger.workerStrategies()
	c.Strategies = overlay(c.workerStrategies(), strategies)
	c.URL, c.Store, c.Defaults = cmp.Or(settings.URL, c.URL), cmp.Or(settings.Store, c.Store), settings.over(c.Defaults)
	c.Grace = cmp.Or(stronger.Grace, c.Grace)

	c.Queues = maps.Clone(c.Queues)
	for name, queue := range c.Queues {
		own := without(queue.Strategies, strategies)
		queue = settings.over(queue)
		queue.Strategies = own
		c.Queues[name] = queue
	}
	return c
}

// workerStrategies counts those among the defaults too, where only Go can put any.
func (c Config) workerStrategies() map[string]Setting {
	return overlay(c.Defaults.Strategies, c.Strategies)
}

func overlay(strategies, stronger map[string]Setting) map[string]Setting {
	all := without(strategies, stronger)
	maps.Copy(all, stronger)
	return all
}

func without(strategies, others map[string]Setting) map[string]Setting {
	kept := map[string]Setting{}
	maps.Copy(kept, strategies)
	for other := range others {
		maps.DeleteFunc(kept, func(name string, _ Setting) bool { return parse.Key(name) == parse.Key(other) })
	}
	return kept
}

// Setting is the value of a plugin's setting, as YAML: "100", "512MiB", "[a, b]".
type Setting string

// UnmarshalYAML implements [yaml.Unmarshaler]. It keeps the YAML for the plugin to decode.
func (s *Setting) UnmarshalYAML(node *yaml.Node) error {
	text, err := yaml.Marshal(node)
	*s = Setting(strings.TrimSuffix(string(text), "\n"))
	return err
}

// Decode reads the setting into the value that target points to, by the rules of
// the file itself. An empty setting changes nothing.
func (s Setting) Decode(target any) error {
	err := yamlconf.Decode([]byte(s), nil, target)
	if located, ok := errors.AsType[*yamlconf.Error](err); ok {
		return located.Unwrap() // its line counts from the setting, not the file
	}
	return err
}

// ErrConfig matches every error that the configuration causes.
var ErrConfig = errors.New("bad configuration")

type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrConfig} }

func misconfigured(format string, args ...any) error {
	return configError{fmt.Errorf(format, args...)}
}
