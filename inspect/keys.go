package inspect

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

const (
	// censusSize is how many tasks a quick answer reads.
	censusSize = 10_000

	// sampleSize is how many it reads of a longer queue. They lie far apart, so each costs more.
	sampleSize = 4000

	// leastSample is the smallest sample that is of use. A store that has mostly other tasks gives fewer.
	leastSample = 500

	// leastHits is how many tasks of a key a sample must have for an estimate, which is then
	// within about 45% nineteen times in twenty, and closer the more there are.
	leastHits = 20
)

// KeysQuery asks for the keys and the groups with the longest backlogs.
type KeysQuery struct {
	Limit int // of each; 50 by default, and at most [adapters.MaxPage]

	// Exact reads every unfinished task, which takes seconds for a million. Otherwise about 10,000 are read.
	Exact bool
}

// KeyReport has the keys and the groups with the longest backlogs, the longest first.
type KeyReport struct {
	Keys   []KeyBacklog // the tasks without a key are under the name ""
	Groups []KeyBacklog

	MoreKeys, MoreGroups int // how many others were seen

	// Paused has the paused keys, with or without tasks, up to the limit: those that end last.
	Paused     []PausedKey
	MorePaused int

	// Fair means that the queue's workers take turns by key, so that a key can be paused.
	Fair bool

	// Tasks is how many are yet to start or are running, and Read how many of them were read.
	Tasks, Read int64

	// InBroker is how many of those are in a broker that does not show their keys.
	InBroker int64

	// Partial means that some tasks were not read: counts are lower bounds unless they are
	// estimated, and keys may be missing. Sampled means that the others were picked at random.
	Partial, Sampled bool

	atMost Backlog // of the whole queue
}

// KeyBacklog is the backlog of one key, or of one group.
type KeyBacklog struct {
	Name string

	// Its Ready is what could start if no other key or group took room under a limit that they share.
	Backlog
	Running int64

	Estimated bool          // the backlog is scaled up from a sample
	Oldest    time.Duration // how long the longest-waiting task has been due
	PausedFor time.Duration // how much longer the key is paused

	// WaitsFor names what holds most of a key's tasks back, or a group's first task, such as
	// "a free worker". It is empty if no task waits.
	WaitsFor string
}

// PausedKey is a key whose tasks do not start for a time.
type PausedKey struct {
	Name string
	For  time.Duration
}

// Keys returns the keys and the groups with the longest backlogs, and what holds each back.
func (q *Queue) Keys(ctx context.Context, query KeysQuery) (KeyReport, error) {
	if query.Limit = cmp.Or(query.Limit, defaultLimit); query.Limit < 1 || query.Limit > adapters.MaxPage {
		return KeyReport{}, invalid("from 1 to %d keys can be shown, not %d", adapters.MaxPage, query.Limit)
	}
	if !q.offers.Keys {
		return KeyReport{}, q.named(adapters.Unsupported(`keys and groups are counted in a store, and not on a FIFO queue; set "store" on the queue`))
	}
	timeout := quickCall
	if query.Exact {
		timeout = longCall
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	report, err := q.keys(ctx, query)
	if err != nil {
		return KeyReport{}, q.named(err)
	}
	return report, nil
}

func (q *Queue) keys(ctx context.Context, query KeysQuery) (report KeyReport, err error) {
	stats, err := q.broker.Stats(ctx)
	if err != nil {
		return report, err
	}
	r, err := q.restraints(ctx)
	if err != nil {
		return report, err
	}
	r.queuePaused = stats.Paused
	report.Fair, report.Tasks, report.atMost = r.policy.Fair, unfinishedIn(stats), r.upperBounds(stats)
	report.Paused, report.MorePaused = longestPauses(r.pausedKeys, query.Limit)

	inTable, err := q.tableStats(ctx, stats)
	if err != nil {
		return report, err
	}
	report.InBroker = max(report.Tasks-unfinishedIn(inTable), 0)
	buckets, scale, err := q.countUnfinished(ctx, &report, query.Exact)
	if err != nil {
		return report, err
	}

	var keys, groups []tally
	keys, report.MoreKeys = longest(buckets, query.Limit, func(b *adapters.Bucket) (string, bool) { return keyOf(b.Lane), true })
	groups, report.MoreGroups = longest(buckets, query.Limit, func(b *adapters.Bucket) (string, bool) {
		return b.Group, b.Group != "" && !strings.HasPrefix(b.Group, "\n") // the latter are debounce keys
	})
	var shown []adapters.Bucket
	for _, t := range slices.Concat(keys, groups) {
		shown = append(shown, t.buckets...)
	}
	if err := q.loadRoom(ctx, &r, shown); err != nil {
		return report, err
	}
	for _, t := range keys {
		report.Keys = append(report.Keys, r.describeKey(t, scale))
	}
	for _, t := range groups {
		report.Groups = append(report.Groups, r.describeGroup(t, scale))
	}
	return report, nil
}

// KeyPause returns how much longer a key is paused, or zero.
func (q *Queue) KeyPause(ctx context.Context, key string) (time.Duration, error) {
	if q.table == nil {
		return 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, quickCall)
	defer cancel()
	paused, err := q.table.PausedKeys(ctx)
	return paused[key], q.named(orEmpty(err))
}

func unfinishedIn(stats adapters.Stats) int64 {
	return stats.Counts[adapters.Pending] + stats.Counts[adapters.Waiting] + stats.Counts[adapters.Running]
}

// countUnfinished takes a census of the queue's table, and notes in the report how much it covers.
// It also returns how many tasks each one that is not running stands for.
func (q *Queue) countUnfinished(ctx context.Context, report *KeyReport, exact bool) (_ []adapters.Bucket, scale float64, err error) {
	inTable := report.Tasks - report.InBroker
	var census adapters.Census
	var running int64
	take := func(kind adapters.CensusKind, most int) {
		census, err = q.table.Census(ctx, adapters.CensusQuery{Kind: kind, Most: most})
		report.Read, running = 0, 0
		for _, b := range census.Buckets {
			report.Read += b.Count
			if b.State == adapters.StateLeased {
				running += b.Count
			}
		}
	}
	switch {
	case inTable == 0:
	case exact:
		take(adapters.CensusAll, censusSize)
	case inTable <= censusSize:
		take(adapters.CensusFirst, censusSize)
	default:
		take(adapters.CensusSample, sampleSize)
		report.Sampled = report.Read-running >= leastSample
		if err == nil && !report.Sampled {
			take(adapters.CensusFirst, censusSize)
		}
	}

	if !census.Partial || report.Read >= inTable { // workers may have changed the number meanwhile
		report.Tasks, report.Sampled = report.Read+report.InBroker, false
	}
	report.Partial, scale = report.Read < report.Tasks, 1
	if report.Sampled {
		scale = float64(inTable-running) / float64(report.Read-running)
	}
	return census.Buckets, scale, err
}

// tally is the buckets of one key or group.
type tally struct {
	name    string
	waiting int64 // its tasks that are not running
	buckets []adapters.Bucket
}

// longest returns up to limit keys or groups, those with the most waiting tasks, and how many others there are.
func longest(buckets []adapters.Bucket, limit int, nameOf func(*adapters.Bucket) (string, bool)) (tallies []tally, more int) {
	positions := map[string]int{}
	for _, b := range buckets {
		name, ok := nameOf(&b)
		if !ok {
			continue
		}
		if _, seen := positions[name]; !seen {
			positions[name], tallies = len(tallies), append(tallies, tally{name: name})
		}
		t := &tallies[positions[name]]
		t.buckets = append(t.buckets, b)
		if b.State != adapters.StateLeased {
			t.waiting += b.Count
		}
	}
	slices.SortFunc(tallies, func(a, b tally) int { return cmp.Or(cmp.Compare(b.waiting, a.waiting), cmp.Compare(a.name, b.name)) })
	return tallies[:min(limit, len(tallies))], max(len(tallies)-limit, 0)
}

func longestPauses(pauses map[string]time.Duration, limit int) (keys []PausedKey, more int) {
	names := slices.SortedFunc(maps.Keys(pauses), func(a, b string) int { return cmp.Or(cmp.Compare(pauses[b], pauses[a]), cmp.Compare(a, b)) })
	for _, name := range names[:min(limit, len(names))] {
		keys = append(keys, PausedKey{name, pauses[name]})
	}
	return keys, len(names) - len(keys)
}
