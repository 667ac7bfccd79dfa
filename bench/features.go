package main

import (
	"slices"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// featureSet has each feature beside the peers that have it, and beside plain tasks where none does.
var featureSet = []benchmark{
	drainWith("batch-job", "Batch jobs of 100", load.Features{BatchJob: 100},
		rivals{redis: {"asynq"}, sqlite: {plain}, postgres: {plain}, beanstalkd: {plain}}, counts{"": 30_000}),
	drainWith("delayed", "Delayed tasks that have fallen due", load.Features{Delayed: true},
		rivals{redis: {"asynq", "bullmq"}, sqlite: {"river"}, postgres: {"river"}, beanstalkd: {plain}}, featureTasks),
	drainWith("priorities", "4 priorities", load.Features{Priorities: 4},
		rivals{redis: {"bullmq"}, sqlite: {"river"}, postgres: {"river"}, beanstalkd: {plain}}, featureTasks),
	drainWith("priorities1k", "1,000 priorities", load.Features{Priorities: 1000},
		rivals{redis: {"bullmq"}, sqlite: {plain}, postgres: {plain}, beanstalkd: {plain}}, featureTasks),
	drainWith("retries", "10% fail once, beside the peers", load.Features{Failing: true}, keepers, featureTasks),
	drainWith("unique", "Unique tasks, beside the peers", load.Features{Unique: true}, keepers, featureTasks),
	drainWith("running", "A limit of 16 running, beside BullMQ's", load.Features{Running: 16},
		rivals{redis: {"bullmq"}}, featureTasks),
	drainWith("complete", "Jobs that complete in their transactions", load.Features{Complete: true},
		rivals{postgres: {"river"}}, counts{"": 3000}),
	{
		name: "debounced", measure: push, load: load.Spec{Concurrency: 64, Features: load.Features{Debounce: 10}},
		brokers: []string{redis}, rivals: rivals{redis: {"bullmq"}}, tasks: featureTasks,
		rows: rateOf("Debounced push, 10 to a key, beside BullMQ's"),
	}, {
		name: "schedules", measure: tick, load: load.Spec{Concurrency: 16}, brokers: stores,
		rivals: rivals{redis: {"asynq"}, sqlite: {"river"}, postgres: {"river"}}, tasks: counts{"": 2000},
		rows: rateOf("Schedules that tick together, until their tasks have run"),
	}, {
		name: "outbox", measure: push, load: load.Spec{Concurrency: 32, Features: load.Features{Outbox: true}},
		brokers: []string{redis, sqlite, beanstalkd}, rivals: itself, tasks: counts{"": 4000},
		rows: rateOf("Push in 32 transactions through an outbox, until the broker has all"),
	}, {
		name: "spool", measure: spool, load: load.Spec{Concurrency: 64, Features: load.Features{Spooled: true}},
		brokers: []string{redis, postgres, beanstalkd}, rivals: itself, tasks: counts{"": 20_000},
		rows: []row{{"Push from 64 goroutines to the spool", rate}, {"Its forwarding", forwardRate}},
	},
}

// interfaceSet has the ways to push and to work other than from Go. Pushes in transactions are in postgresSet.
var interfaceSet = []benchmark{
	onPostgres("sql1", "Push from SQL, on one connection", push, load.Spec{Concurrency: 1, FromSQL: true}, peers, counts{"": 2000}),
	onPostgres("sql32", "Push from SQL, on 32 connections", push, load.Spec{Concurrency: 32, FromSQL: true}, peers, counts{"": 5000}),
	onPostgres("sql-bulk", "Push from SQL, 1,000 a statement", push, load.Spec{Concurrency: 1, Batch: 1000, FromSQL: true},
		peers, counts{"": 10_000}),
	served("serve", "`slmq serve`, 64 clients", load.Spec{Concurrency: 64}, brokers, 15_000),
	served("serve-bulk", "`slmq serve`, 1,000 tasks a request", load.Spec{Concurrency: 1, Batch: 1000}, brokers, 40_000),
	served("serve-keys", "`slmq serve` with an `Idempotency-Key`, 64 clients", load.Spec{Concurrency: 64, IdempotencyKeys: true},
		stores, 5000),
	{
		name: "warm", measure: warmJobs, cli: true, load: load.Spec{Concurrency: 4, Features: load.Features{Warm: true}},
		rivals: rivals{redis: {"bullmq"}, sqlite: {plain}, postgres: {plain}, beanstalkd: {plain}},
		tasks:  counts{"": 10_000}, rows: rateOf("4 warm Node.js processes"),
	},
	{name: "cli-start", measure: startUp, cli: true, tasks: counts{"": 40}, rows: []row{{"`slmq push` of one task, start to exit", latency}}},
	{name: "cli-file", measure: pushFile, cli: true, tasks: counts{"": 100_000}, rows: []row{{"`slmq push --file`", rate}, {"Its memory", memory}}},
	{name: "cli-command", measure: commandJobs, cli: true, load: load.Spec{Concurrency: 16}, rivals: xargs, tasks: counts{"": 1000}, rows: rateOf("Command jobs, 16 at once")},
	{name: "cli-http", measure: httpJobs, cli: true, load: load.Spec{Concurrency: 16}, tasks: counts{"": 15_000}, rows: rateOf("HTTP jobs, 16 at once")},
}

// largeSet has cases of the other sets again with payloads of 10 KiB, and payloads that are too large for their broker.
var largeSet = append(
	withLargePayloads("push64", "bulk", "batch-job", "delayed", "priorities", "retries", "unique", "complete", "debounced",
		"outbox", "spool", "tx32", "sql32", "serve", "warm", "cli-file", "cli-http"),
	benchmark{
		name: "offloaded", measure: drain, load: load.Spec{Concurrency: 16, Bytes: 256 << 10, Features: load.Features{Offloaded: true}},
		brokers: []string{beanstalkd}, rivals: itself, tasks: counts{"": 600},
		rows: []row{{"Drain of offloaded payloads of 256 KiB", rate}, {"Their push", fillRate}},
	},
)

var featureTasks = counts{"": 20_000, "asynq": 10_000, "bullmq": 10_000, "river": 5000}

// drainWith is a drain that uses a feature, on the brokers where it has a rival.
func drainWith(name, title string, features load.Features, others rivals, tasks counts) benchmark {
	b := benchmark{name: name, measure: drain, load: with(features), rivals: others, tasks: tasks, rows: rateOf(title)}
	for broker := range others {
		b.brokers = append(b.brokers, broker)
	}
	return b
}

// served compares pushes through the HTTP API with the same from Go.
func served(name, title string, spec load.Spec, brokers []string, tasks int) benchmark {
	spec.Served = true
	return benchmark{
		name: name, measure: pushServed, cli: true, load: spec, brokers: brokers, rivals: itself,
		tasks: counts{"": tasks}, rows: rateOf(title),
	}
}

func withLargePayloads(names ...string) (set []benchmark) {
	for _, b := range slices.Concat(mainSet, featureSet, interfaceSet, postgresSet) {
		if !slices.Contains(names, b.name) {
			continue
		}
		b.name, b.load.Bytes, b.rows = b.name+"-10k", 10<<10, slices.Clone(b.rows)
		b.rows[0].title += ", payloads of 10 KiB"
		fewer := counts{}
		for name, tasks := range b.tasks {
			fewer[name] = min(tasks/2, 4000)
		}
		b.tasks = fewer
		set = append(set, b)
	}
	return set
}
