package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/slmq/go-slmq/bench/internal/load"
)

const (
	redis      = "redis"
	sqlite     = "sqlite"
	postgres   = "postgres"
	beanstalkd = "beanstalkd"

	slmq  = "slmq"
	plain = "plain" // slmq without the load's features
)

var (
	brokers = []string{redis, sqlite, postgres, beanstalkd}
	stores  = []string{redis, sqlite, postgres}
	servers = []string{redis, beanstalkd}

	peers     = rivals{redis: {"asynq", "bullmq"}, sqlite: {"river", "goqite"}, postgres: {"river"}, beanstalkd: {"go-beanstalk"}}
	bulkPeers = rivals{redis: {"bullmq"}, sqlite: {"river", "goqite"}, postgres: {"river"}}
	keepers   = rivals{redis: {"asynq", "bullmq"}, sqlite: {"river"}, postgres: {"river"}} // of finished tasks
	itself    = rivals{redis: {plain}, sqlite: {plain}, postgres: {plain}, beanstalkd: {plain}}
	xargs     = rivals{redis: {"xargs"}, sqlite: {"xargs"}, postgres: {"xargs"}, beanstalkd: {"xargs"}}
)

// benchmark is a case: one load, and the rows that it gives the table.
type benchmark struct {
	name      string
	measure   func(*trial) (figures, error)
	load      load.Spec
	cli       bool // it runs the slmq program
	roundTrip time.Duration
	brokers   []string // all by default
	rivals    rivals
	tasks     counts
	rows      []row
}

// rivals are the systems that slmq is compared with, by broker.
type rivals map[string][]string

// counts size a load so that each system takes about as long. A peer's is under
// its name or under "NAME on BROKER", slmq's under the broker's, and "" serves the rest.
type counts map[string]int

type row struct {
	title  string
	metric metric
}

var (
	drainTasks = counts{redis: 60_000, sqlite: 25_000, postgres: 25_000, beanstalkd: 35_000, "asynq": 15_000, "bullmq": 20_000, "river": 6000, "goqite": 2200, "go-beanstalk": 35_000}
	wideTasks  = counts{redis: 80_000, sqlite: 60_000, postgres: 60_000, beanstalkd: 40_000, "asynq": 15_000, "bullmq": 22_000, "river": 13_000, "river on postgres": 25_000, "goqite": 2200, "go-beanstalk": 35_000}
)

var sets = []struct {
	name  string
	cases []benchmark
}{
	{"main", mainSet}, {"store", storeSet}, {"order", orderSet}, {"features", featureSet},
	{"interfaces", interfaceSet}, {"large", largeSet}, {"size", sizeSet}, {"postgres", postgresSet}, {"more", moreSet},
}

var mainSet = []benchmark{
	{
		name: "drain16", measure: drain, load: load.Spec{Concurrency: 16}, rivals: peers, tasks: drainTasks,
		rows: rateOf("Drain, concurrency 16"),
	}, {
		name: "drain128", measure: drain, load: load.Spec{Concurrency: 128}, rivals: peers, tasks: wideTasks,
		rows: rateOf("Drain, concurrency 128"),
	}, {
		name: "remote", measure: drain, load: load.Spec{Concurrency: 16, Prefetch: 64}, roundTrip: time.Millisecond, brokers: servers, rivals: peers,
		tasks: counts{"": 25_000, "asynq": 1000, "bullmq": 10_000, "go-beanstalk": 7500},
		rows:  rateOf("Drain, concurrency 16, 1 ms round trip, prefetch 64"),
	}, {
		name: "push64", measure: push, load: load.Spec{Concurrency: 64}, rivals: peers,
		tasks: counts{redis: 130_000, "": 75_000, "asynq": 50_000, "bullmq": 35_000, "river": 3600, "river on postgres": 8000, "goqite": 5000},
		rows:  rateOf("Push from 64 goroutines"),
	}, {
		name: "bulk", measure: push, load: load.Spec{Concurrency: 1, Batch: 1000}, rivals: bulkPeers,
		tasks: counts{redis: 170_000, sqlite: 130_000, postgres: 100_000, beanstalkd: 70_000, "bullmq": 30_000, "": 50_000},
		rows:  rateOf("Push in bulk, 1,000 a call"),
	}, {
		name: "push1", measure: push, load: load.Spec{Concurrency: 1}, rivals: peers,
		tasks: counts{redis: 18_000, sqlite: 7000, postgres: 4000, "": 28_000, "asynq": 18_000, "bullmq": 9000, "river": 3600, "goqite": 5000},
		rows:  rateOf("Push from one goroutine"),
	}, {
		name: "latency", measure: wake, load: load.Spec{Concurrency: 16, Paced: true}, rivals: peers, tasks: counts{"": 60},
		rows: []row{{"Idle push to start, p50, across processes", latency}},
	},
}

var moreSet = []benchmark{
	{
		name: "memory", measure: drain, load: load.Spec{Concurrency: 128}, rivals: peers, tasks: wideTasks,
		rows: []row{{"Worker memory, concurrency 128", memory}},
	}, {
		name: "million", measure: drain, load: load.Spec{Concurrency: 128}, tasks: counts{"": 1_000_000},
		rows: []row{
			{"Worker memory over 1,000,000 tasks", memory},
			{"Its growth after the first 200,000", growth},
		},
	}, {
		name: "idle", measure: work, load: load.Spec{Concurrency: 16, Idle: 10 * time.Second}, rivals: peers,
		rows: []row{{"Idle CPU (the peers poll as tuned)", idle}},
	}, {
		name: "backlog", measure: inspectAndDrain, cli: true, load: with(load.Features{Backlog: 1_000_000}), rivals: itself, tasks: counts{"": 20_000},
		rows: []row{
			{"Drain with 1,000,000 waiting and 1,000,000 delayed", rate},
			{"`slmq stats` there", statsTime},
			{"A page of `slmq list` there", listTime},
		},
	},
	{name: "drain1", measure: drain, load: load.Spec{Concurrency: 1}, rivals: peers, rows: rateOf("Drain, concurrency 1"),
		tasks: counts{"": 7000, beanstalkd: 15_000, "go-beanstalk": 15_000, "river": 500, "goqite": 900}},
	{name: "remote80", measure: drain, load: load.Spec{Concurrency: 80}, roundTrip: time.Millisecond, brokers: servers, rivals: peers,
		tasks: counts{"": 25_000, "asynq": 1000}, rows: rateOf("Drain, concurrency 80, 1 ms round trip, no prefetch")},
	{name: "10k", measure: drain, load: load.Spec{Concurrency: 16, Bytes: 10 << 10}, rivals: peers,
		tasks: counts{"": 10_000, "river": 4000, "goqite": 1500}, rows: rateOf("Drain, payloads of 10 KiB")},
	{name: "1m", measure: drain, load: load.Spec{Concurrency: 16, Bytes: 1 << 20}, rivals: peers,
		tasks: counts{"": 200}, rows: rateOf("Drain, payloads of 1 MiB")},
	{name: "sleep", measure: drain, load: load.Spec{Concurrency: 128, Sleep: true}, rivals: peers,
		tasks: counts{"": 15_000, "goqite": 2200}, rows: rateOf("Jobs of 1-20 ms, concurrency 128")},
	{name: "processes", measure: drain, load: load.Spec{Concurrency: 16, Processes: 4}, rivals: peers,
		tasks: drainTasks, rows: rateOf("4 worker processes")},

	feature("failing", "10% fail once", drainTasks, load.Features{Failing: true}),
	feature("encrypted", "Encrypted payloads", drainTasks, load.Features{Encrypted: true}),
	feature("limit", "A limit of 16 running", counts{"": 20_000}, load.Features{Running: 16, StoredIn: redis}),
	feature("trees-beanstalkd", "Trees of 10", counts{"": 20_000}, load.Features{Tree: 10, StoredIn: redis}, beanstalkd),
	feature("keys-beanstalkd", "A limit of 2 running for each of 100 keys", counts{"": 20_000}, load.Features{Running: 2, Keys: 100, StoredIn: redis}, beanstalkd),
	feature("queues", "50 queues on one worker, concurrency 16 each", drainTasks, load.Features{Queues: 50}),
	feature("store-redis", "With a Redis store", counts{"": 20_000}, load.Features{StoredIn: redis}, beanstalkd),
	feature("store-sqlite", "With a SQLite store", counts{"": 20_000}, load.Features{StoredIn: sqlite}, beanstalkd),
}

// storeSet has what trees, unique tasks and limits cost, beside plain tasks and beside the peers that have them.
var storeSet = slices.Concat(storeFeatures(16), storeFeatures(128), []benchmark{
	{
		name: "flows", measure: drain, load: load.Spec{Concurrency: 128, Features: load.Features{Tree: 10}},
		brokers: []string{redis}, rivals: rivals{redis: {"bullmq"}}, tasks: wideTasks,
		rows: rateOf("Drain of trees of 10, concurrency 128"),
	},
	besideAsynq("unique-drain", "Drain of unique tasks, concurrency 16", drain, 16, drainTasks),
	besideAsynq("unique-push64", "Unique push from 64 goroutines", push, 64, counts{"": 100_000, "asynq": 50_000}),
	besideAsynq("unique-push1", "Unique push from one goroutine", push, 1, counts{"": 18_000}),
})

// orderSet has what graphs, groups, fair queues and debouncing cost beside plain tasks. Each is measured
// at two sizes, and its cost grows linearly if its rate is the same at both.
var orderSet = slices.Concat(orderFeatures(10_000), orderFeatures(100_000))

func orderFeatures(tasks int) (set []benchmark) {
	for _, f := range []struct {
		name, title string
		measure     func(*trial) (figures, error)
		concurrency int
		load.Features
	}{
		{"graphs", "Drain of graphs of 10", drain, 128, load.Features{Tree: 10, Layer: 3}},
		{"graph", "Drain of one graph, in layers of 500", drain, 128, load.Features{Tree: tasks, Layer: 500}},
		{"groups", "Drain of 1,000 groups", drain, 128, load.Features{Groups: 1000}},
		{"fair", "Drain of a fair queue with 1,000 keys", drain, 128, load.Features{FairKeys: 1000}},
		{"debounce", "Debounced push, each with a new key", push, 64, load.Features{Debounce: 1}},
		{"replace", "Debounced push, 10 to a key", push, 64, load.Features{Debounce: 10}},
	} {
		title := fmt.Sprintf("%s, %d,000 tasks, concurrency %d", f.title, tasks/1000, f.concurrency)
		set = append(set, benchmark{
			name: fmt.Sprintf("%s-%dk", f.name, tasks/1000), measure: f.measure,
			load:    load.Spec{Concurrency: f.concurrency, Features: f.Features},
			brokers: stores, rivals: itself, tasks: counts{"": tasks},
			rows: rateOf(title),
		})
	}
	return set
}

// sizeSet has what a task costs in Redis's memory, or on disk. A peer gets as many tasks as slmq, since
// a share of the empty tables is in the figure.
var sizeSet = []benchmark{
	{
		name: "size", measure: sizes, load: load.Spec{Concurrency: 128, Keep: true}, brokers: stores, rivals: keepers,
		tasks: counts{"": 20_000},
		rows:  []row{{"A waiting task of 200 bytes", waitingSize}, {"A finished one", finishedSize}},
	}, {
		name: "size-10k", measure: sizes, load: load.Spec{Concurrency: 128, Keep: true, Bytes: 10 << 10}, brokers: stores,
		rivals: keepers, tasks: counts{"": 3000},
		rows: []row{{"A waiting task of 10 KiB", waitingSize}, {"A finished one", finishedSize}},
	}, {
		name: "size-lone", measure: loneSizes, load: load.Spec{Concurrency: 1, Keep: true}, brokers: []string{redis},
		rivals: keepers, tasks: counts{"": 10_000},
		rows: []row{{"A waiting task that was pushed alone", waitingSize}, {"A finished one that ran alone", finishedSize}},
	},
}

// postgresSet has the loads that matter only on Postgres.
var postgresSet = []benchmark{
	onPostgres("drain2000", "Drain, concurrency 2,000", drain, load.Spec{Concurrency: 2000}, peers, wideTasks),
	onPostgres("tx1", "Push in a transaction, from one connection", push, load.Spec{Concurrency: 1, InTx: true}, peers, counts{"": 3000}),
	onPostgres("tx32", "Push in a transaction, from 32 connections", push, load.Spec{Concurrency: 32, InTx: true}, peers, counts{"": 8000}),
	onPostgres("snapshot", "Drain of 200,000 beside an open snapshot", drain, besideSnapshot, peers, counts{"": 200_000}),
	onPostgres("snapshot-own", "The same, to slmq's rate without one", drain, besideSnapshot, itself, counts{"": 200_000}),
}

var besideSnapshot = load.Spec{Concurrency: 128, Features: load.Features{Snapshot: true}}

func onPostgres(name, title string, measure func(*trial) (figures, error), spec load.Spec, others rivals, tasks counts) benchmark {
	return benchmark{
		name: name, measure: measure, load: spec, brokers: []string{postgres}, rivals: others, tasks: tasks,
		rows: rateOf(title),
	}
}

func storeFeatures(concurrency int) (set []benchmark) {
	for _, f := range []struct {
		name, title string
		load.Features
	}{
		{"trees10", "Trees of 10", load.Features{Tree: 10}},
		{"trees1k", "Trees of 1,000", load.Features{Tree: 1000}},
		{"tree100k", "A tree of 100,000", load.Features{Tree: 100_000}},
		{"unique", "Unique tasks", load.Features{Unique: true}},
		{"keys", "A limit of 2 running for each of 100 keys", load.Features{Running: 2, Keys: 100}},
		{"held", "With 50,000 keys held back", load.Features{HeldKeys: 50_000}},
	} {
		set = append(set, benchmark{
			name: fmt.Sprintf("%s-%d", f.name, concurrency), measure: drain, load: load.Spec{Concurrency: concurrency, Features: f.Features},
			brokers: stores, rivals: itself, tasks: counts{"": max(f.Tree, 50_000), postgres: max(f.Tree, 20_000)},
			rows: []row{{fmt.Sprintf("%s, concurrency %d", f.title, concurrency), rate}},
		})
	}
	return set
}

func besideAsynq(name, title string, measure func(*trial) (figures, error), concurrency int, tasks counts) benchmark {
	return benchmark{
		name: name, measure: measure, load: load.Spec{Concurrency: concurrency, Features: load.Features{Unique: true}},
		brokers: []string{redis}, rivals: rivals{redis: {"asynq"}}, tasks: tasks,
		rows: rateOf(title),
	}
}

func rateOf(title string) []row { return []row{{title, rate}} }

func with(features load.Features) load.Spec { return load.Spec{Concurrency: 16, Features: features} }

// feature compares a drain that uses a feature with one that does not.
func feature(name, title string, tasks counts, features load.Features, brokers ...string) benchmark {
	return benchmark{name: name, measure: drain, load: with(features), brokers: brokers, rivals: itself, tasks: tasks,
		rows: []row{{title, rate}, {title + ": the push", fillRate}}}
}
