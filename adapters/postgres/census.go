package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// Census implements [adapters.Table].
func (t *table) Census(ctx context.Context, query adapters.CensusQuery) (census adapters.Census, err error) {
	err = t.broker.transact(ctx, func(s *session) {
		census = adapters.Census{}
		var b adapters.Bucket
		var lane []byte
		var state string
		var waited int64
		columns := []any{&lane, &b.Group, &state, &b.Count, &waited, &b.Capped}
		s.each("api_census", args{t.name, string(query.Kind), int32(query.Most)}, columns, func() {
			if state == "" {
				census.Partial = b.Capped
				return
			}
			b.Lane, b.State, b.Waited = string(lane), stateNamed(state), duration(max(waited, 0))
			census.Buckets = append(census.Buckets, b)
		})
	})
	return census, err
}

// Room implements [adapters.Table].
func (t *table) Room(ctx context.Context, l *adapters.Limits, lanes []string) (room map[string]int, err error) {
	err = t.broker.transact(ctx, func(s *session) {
		var now instant
		s.scan("now_micros", nil, &now)
		running := s.runningUnderLimits("")
		room = limits.NewLimiter(l, t.name, timeOf(now), slices.Values(running), s.usage).Room(lanes)
	})
	return room, err
}

// PausedKeys implements [adapters.Table].
func (t *table) PausedKeys(ctx context.Context) (paused map[string]time.Duration, err error) {
	err = t.broker.transact(ctx, func(s *session) {
		paused = map[string]time.Duration{}
		var key []byte
		var left int64
		s.each("api_paused_keys", args{t.name}, []any{&key, &left}, func() { paused[string(key)] = duration(left) })
	})
	return paused, err
}
