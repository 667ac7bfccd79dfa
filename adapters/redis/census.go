package redis

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// censusStep is how many tasks one script reads of a census that can be taken in steps.
const censusStep = 2 * chunkEntries

// censusStates has the places that lua/census.lua reports.
var censusStates = map[place]adapters.State{
	blocked: adapters.StateBlocked, inGroup: adapters.StateInGroup, delayed: adapters.StateDelayed,
	listed: adapters.StateReady, running: adapters.StateLeased,
}

// Census implements [adapters.Table].
func (t *table) Census(ctx context.Context, query adapters.CensusQuery) (census adapters.Census, err error) {
	left, step := query.Most, query.Most
	switch query.Kind {
	case adapters.CensusAll:
		left, step = math.MaxInt, censusStep
	case adapters.CensusSample:
		step = min(step, censusStep)
	}
	for cursor := int64(0); cursor >= 0 && left > 0; left -= step {
		args := append(t.scope.args(4), string(query.Kind), step, adapters.MaxCensusLanes, cursor)
		reply, err := t.broker.run(ctx, &t.broker.census, args)
		if err != nil {
			return adapters.Census{}, err
		}
		fields := array(reply)
		census.Partial, cursor = number(fields[0]) == 1, number(fields[1])
		for r := (packed.Reader{Rest: text(fields[2])}); r.Rest != ""; {
			task := adapters.Message{Job: r.Text(), Key: r.Text()}
			census.Buckets = append(census.Buckets, adapters.Bucket{
				Lane: task.Lane(), Group: r.Text(), State: censusStates[place(r.Byte())], Count: int64(r.Float()), Waited: r.Duration(),
			})
		}
	}
	return census, nil
}

// Room implements [adapters.Table].
func (t *table) Room(ctx context.Context, limits *adapters.Limits, lanes []string) (map[string]int, error) {
	room := map[string]int{}
	for some := range slices.Chunk(lanes, censusStep) {
		args := append(t.broker.limitsScope().args(1+3*len(some)), t.encodeLimits(limits))
		for _, lane := range some {
			job, key, _ := strings.Cut(lane, "\n")
			args = append(args, "", job, key)
		}
		reply, err := t.broker.run(ctx, &t.broker.room, args)
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(array(reply), 2) {
			room[text(pair[0])] = int(number(pair[1]))
		}
	}
	return room, nil
}

// PausedKeys implements [adapters.Table].
func (t *table) PausedKeys(ctx context.Context) (map[string]time.Duration, error) {
	reply, err := t.broker.run(ctx, &t.broker.pausedKeys, t.scope.args(0))
	paused := map[string]time.Duration{}
	for pair := range slices.Chunk(array(reply), 2) {
		paused[text(pair[0])] = time.Duration(number(pair[1])) * time.Microsecond
	}
	return paused, err
}
