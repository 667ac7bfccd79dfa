package redis

import (
	"context"
	"slices"
	"strings"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

// Keys implements [adapters.Store].
func (b *broker) Keys(ctx context.Context, index string, after adapters.Key, descending bool, most int) ([]adapters.Key, error) {
	var start string
	if after != (adapters.Key{}) {
		start = after.Part + "\x00" + after.Name
	}
	most = max(most, 0)
	replies, err := b.askShards(ctx, &b.keys, index, start, descending, most)
	var keys []adapters.Key
	for _, reply := range replies {
		for _, member := range array(reply) {
			part, name, _ := strings.Cut(text(member), "\x00")
			keys = append(keys, adapters.Key{Part: part, Name: name})
		}
	}
	if slices.SortFunc(keys, adapters.Key.Compare); descending {
		slices.Reverse(keys)
	}
	return keys[:min(most, len(keys))], err
}

// Count implements [adapters.Store].
func (b *broker) Count(ctx context.Context, indexes []string) ([]int64, error) {
	args := []any{len(indexes)}
	for _, index := range indexes {
		args = append(args, index)
	}
	replies, err := b.askShards(ctx, &b.count, args...)
	counts := make([]int64, len(indexes))
	for _, reply := range replies {
		for i, size := range array(reply) {
			counts[i] += number(size)
		}
	}
	return counts, err
}

// askShards runs a script that takes shards' prefixes as its last arguments, and
// returns its answers for all of them.
func (b *broker) askShards(ctx context.Context, s *script, first ...any) ([]any, error) {
	found, errs := make([][]any, shards), make([]error, shards)
	b.scatter(shards, func(i int) int { return i }, func(in scope, entries []int) {
		args := append(in.args(len(first)+len(entries)), first...)
		for _, n := range entries {
			args = append(args, b.shard(n).prefix)
		}
		reply, err := b.run(ctx, s, args)
		found[entries[0]], errs[entries[0]] = array(reply), err
	})
	return slices.Concat(found...), batch.First(errs)
}
