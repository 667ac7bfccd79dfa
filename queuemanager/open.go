package queuemanager

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/blobs"
	"github.com/slmq/go-slmq/internal/store/mirror"
	"github.com/slmq/go-slmq/internal/store/tasks"
	"github.com/slmq/go-slmq/internal/text/parse"
	"github.com/slmq/go-slmq/slmq"
)

// queue is an open queue. Its driver is the broker's own, wrapped in a layer for
// each feature that the configuration asks for.
type queue struct {
	slmq.Backend
	name    string
	config  QueueConfig
	inStore tasks.Sibling  // where the store has its rows, if it has a store
	mirror  *mirror.Driver // if the store is not its broker

	spool adapters.Driver // if the fallback is one

	// Where a push from SQL goes, if the queue's outbox or its store takes such pushes.
	router adapters.Router
	route  adapters.Route
}

// Resolve implements [slmq.Resolver].
func (m *Manager) Resolve(name string) (*slmq.Backend, error) {
	q, err := m.queue(name)
	if err != nil {
		return nil, err
	}
	return &q.Backend, nil
}

func (m *Manager) queue(name string) (*queue, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q, ok := m.queues[name]; ok {
		return q, nil
	}
	if config, ok := m.outboxConfig(name); ok {
		return m.openOutbox(name, config)
	}
	config, err := m.config.Queue(name)
	if err != nil {
		return nil, err
	}
	if m.options.Inspecting && scheme(config.URL) == spoolScheme && config.URL == config.Fallback {
		// The spool itself is looked at, to which the broker's settings do not apply.
		config = QueueConfig{URL: config.URL, Name: name, Lease: config.Lease, History: config.History}
	}
	q := &queue{name: name, config: config}
	for _, step := range []func(*queue) error{m.describe, m.addKeyring, m.connect, m.addStore, m.addOutbox, m.addFallback} {
		if err := step(q); err != nil {
			return nil, misconfigured("queue %q: %w", name, err)
		}
		if q.Driver != nil && q.Driver.Capabilities().Inline {
			break // nothing is kept, so there is nothing to add to
		}
	}
	m.queues[name] = q
	q.route.Encrypted = q.Keyring != nil
	if !q.route.IsDefault() {
		m.keepRoute(q)
	}
	return q, nil
}

func (m *Manager) describe(q *queue) (err error) {
	q.Concurrency, q.Lease, q.Profiles, q.Jobs = q.config.Concurrency, q.config.Lease, q.config.Profiles, m.jobs
	q.Fair = q.config.Fair != nil && *q.config.Fair
	if q.config.Prefetch != nil {
		q.Prefetch = *q.config.Prefetch
	}
	if q.Options, err = q.config.options(); err != nil {
		return err
	}
	if q.Strategies, err = m.strategies(q.config.Strategies); err != nil {
		return err
	}
	q.Format, err = m.format(q)
	return err
}

func (m *Manager) format(q *queue) (adapters.Format, error) {
	own := FormatPlugin{Name: "slmq", New: func(_ string, options Setting) (adapters.Format, error) {
		if options != "" {
			return nil, errors.New(`"format-options" needs another "format"`)
		}
		return nil, nil
	}}
	plugin := own
	if q.config.Format != "" {
		var err error
		if plugin, err = findPlugin("format", q.config.Format, append(slices.Clip(m.options.Formats), own), func(p FormatPlugin) string { return p.Name }); err != nil {
			return nil, err
		}
	}
	format, err := plugin.New(q.name, q.config.FormatOptions)
	if err != nil {
		return nil, fmt.Errorf("format %q: %w", plugin.Name, err)
	}
	return format, nil
}

func (m *Manager) connect(q *queue) (err error) {
	spec := adapters.QueueSpec{Name: q.config.Name, Lease: q.Lease, Format: q.Format, History: q.config.History.bounds()}
	if scheme(q.config.URL) == offlineScheme {
		spec.Name = q.name
	}
	q.Driver, err = m.driver(q.config.URL, spec)
	return err
}

// Blobs opens a place for offloaded payloads, until the manager is closed.
func (m *Manager) Blobs(location string) (blobs.Store, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	store, err := m.blobs(location)
	if err != nil {
		return nil, configError{err}
	}
	return store, nil
}

func (m *Manager) blobs(location string) (blobs.Store, error) {
	store, err := blobs.Open(location, m.options.Blobs...)
	if closer, ok := store.(io.Closer); ok && err == nil {
		m.closers = append(m.closers, closer)
	}
	return store, err
}

func (m *Manager) driver(url string, spec adapters.QueueSpec) (adapters.Driver, error) {
	broker, err := m.broker(url)
	if err != nil {
		return nil, err
	}
	return broker.Open(spec)
}

// broker connects once to each URL. The caller holds the lock.
func (m *Manager) broker(url string) (adapters.Broker, error) {
	if m.closed {
		return nil, errors.New("the queue manager is closed")
	}
	url = strings.TrimSpace(url)
	name := scheme(url)
	if name == "" {
		return nil, errors.New("the URL has no scheme; write one such as sqlite:slmq.db or redis://localhost:6379")
	}
	url = name + url[len(name):]
	if broker, ok := m.brokers[url]; ok {
		return broker, nil
	}

	served := map[string]adapters.Adapter{}
	for _, adapter := range slices.Backward(m.options.Adapters) {
		for _, s := range adapter.Schemes() {
			served[s] = adapter
		}
	}
	adapter, ok := served[name]
	if !ok && strings.HasPrefix(url, "https://") && strings.Contains(url, "sqs.") {
		return nil, errors.New(`this is the URL of one SQS queue, as Symfony takes it: write sqs://REGION, and put the queue's ` +
			`URL in its "name", with no credentials or options; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY`)
	}
	if !ok {
		return nil, fmt.Errorf("%w (an application registers the adapter of each scheme that it uses)", parse.Unknown("URL scheme", name, slices.Collect(maps.Keys(served))))
	}
	broker, err := adapter.Connect(url, adapters.ConnectOptions{
		MustExist:  m.options.Inspecting,
		Run:        m.runOffline,
		StoreQueue: func(queue string) (string, error) { return m.tableIn(url, queue) },
		Warn:       func(message string) { m.options.Logger.Warn(message) },
	})
	if err != nil {
		return nil, err
	}
	m.brokers[url], m.closers = broker, append(m.closers, broker)
	return broker, nil
}

// scheme returns a URL's scheme in lower case, or "" if it has none.
func scheme(url string) string {
	name, _, found := strings.Cut(strings.TrimSpace(url), ":")
	if !found || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789+-.") != "" {
		return ""
	}
	return strings.ToLower(name)
}
