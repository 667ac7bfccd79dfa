package queuemanager_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/offline"
	"github.com/slmq/go-slmq/examples/memory"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/rig"
	"github.com/slmq/go-slmq/queuemanager"
	"github.com/slmq/go-slmq/slmq"
)

func succeed(context.Context, int) error { return nil }

func TestMistakesAreRefusedBeforeAWorkerStarts(t *testing.T) {
	for text, want := range map[string]string{
		"url: memroy://user:secret@host":                     `did you mean "memory"`,
		"url: https://a:secret@sqs.x.amazonaws.com/1/q":      "write sqs://REGION",
		"url: /tmp/slmq.db":                                  "no scheme",
		"store: 'memory:'":                                   "cannot be a store",
		"fallback: 'memory:'":                                `"offline:" or "sqlite:PATH"`,
		"format: php":                                        `unknown format "php"`,
		"name: one":                                          "under one queue",
		"url: 'offline:'":                                    "nothing to work",
		"lease: 1ms":                                         "the lease is 1ms",
		"profiles: gpu":                                      "no profiles",
		"queues: {p: }":                                      `unknown queue "q"; did you mean "p"`,
		"strategies: {max-run: 5}":                           `did you mean "max-runs"`,
		"strategies: {max-runs: 0}":                          "more than 0",
		"strategies: {max-memory: 512}":                      "no unit",
		"strategies: {max-runs: 1, MAX_RUNS: 2}":             "twice",
		"queues: {q: {strategies: {watch: []}}}":             "needs a glob",
		"jobs: {job: {limit: {rate: often}}}":                "not a rate",
		"jobs: {job: {priority: 9999999999}}":                "32 bits",
		"schedules: {s: {cron: '@daily', queue: q, job: j}}": `set "store"`,
	} {
		config, err := load(t, text)
		expect.NoError(t, err)
		if config.URL == "" {
			config.URL = "memory:"
		}
		manager, err := queuemanager.New(config, queuemanager.Options{Adapters: []adapters.Adapter{memory.Adapter{}, offline.Adapter{}}})
		if err == nil {
			_, err = manager.Worker([]slmq.Handler{rig.Job(succeed)}, "q")
			expect.NoError(t, manager.Close())
		}
		if !errors.Is(err, queuemanager.ErrConfig) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestQueuesOpenOnceAndOnDemand(t *testing.T) {
	r := rig.New(t, queuemanager.Config{Queues: map[string]queuemanager.QueueConfig{"used": {}, "unused": {URL: "nothing:"}}}, queuemanager.Options{})
	if first, second := r.Driver("used"), r.Driver("used"); first != second {
		t.Error("the queue was opened twice")
	}
	expect.NoError(t, r.Close())
	if _, err := r.Resolve("unused"); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("got %v", err)
	}
}

func TestOverrideKeepsTheStrategiesAmongTheDefaults(t *testing.T) {
	config := queuemanager.Config{Defaults: queuemanager.QueueConfig{Strategies: map[string]queuemanager.Setting{"max-runs": "1"}}}
	if got := config.Override(queuemanager.Config{}); got.Strategies["max-runs"] != "1" {
		t.Errorf("got %+v", got)
	}
	if got := (queuemanager.Config{}).Override(config); got.Strategies["max-runs"] != "1" {
		t.Errorf("got %+v", got)
	}
}
