package redis

import (
	"context"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
	v1 "github.com/slmq/go-slmq/adapters/redis/internal/v1"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/store/migrate"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// target is the [migrate.Target] of a server. It waits for no migration.
type target struct {
	*broker // writes only to queues that are being copied

	// A process may have begun to use a queue after the server had lost its data, and before
	// an old process, or a backup, brought data of version 1.
	ordinary *broker
	inUse    map[string]bool
}

func (b *broker) newTarget() target {
	t := target{b.withoutMigration(), b.withoutMigration(), map[string]bool{}}
	for _, s := range []*script{&t.insert, &t.pause, &t.outboxRead, &t.outboxDeliver} {
		*s = newScript(strings.Replace(s.source, "local VERSION = 2\n", "local VERSION = "+v1.CopyVersion+"\n", 1))
	}
	return t
}

func (b *broker) withoutMigration() *broker {
	clone := &broker{
		scripts: b.scripts, server: b.server, prefix: b.prefix, location: b.location,
		clustered: b.clustered, borrowed: b.borrowed, plainTCP: b.plainTCP,
	}
	clone.insert = clone.insertOutcomes // a full server must not stop the copy, since nothing could drain it
	clone.outboxes = newOutboxes(clone)
	return clone
}

func (t target) close() {
	t.outboxes.close()
	t.ordinary.outboxes.close()
}

// Prepare enters the table in the catalog, where the end of the migration finds it.
func (t target) Prepare(ctx context.Context, table string) error {
	if _, err := t.run(ctx, &t.catalog, append(t.catalogScope().args(1), table)); err != nil {
		return err
	}
	_, outdated, err := t.oldServer().ShutOutOf(ctx, table)
	if err != nil || outdated {
		return err
	}
	stage, err := t.oldServer().Stage(ctx)
	t.inUse[table] = stage == v1.Copying // at a later one, another process has finished the copy
	return err
}

func (t target) Table(queue string, history adapters.History) adapters.Table {
	if t.inUse[queue] {
		return t.ordinary.Table(queue, history)
	}
	return t.broker.Table(queue, history)
}

func (t target) HoldKeys(ctx context.Context, keys []migrate.HeldKey) error {
	byQueue := map[string][]any{}
	for _, k := range keys {
		in := t.queueScope(k.Queue)
		byQueue[in.prefix] = append(byQueue[in.prefix], in.uniqueKey(k.Key), k.ID, k.Until.UnixMilli())
	}
	for prefix, entries := range byQueue {
		if err := t.oldServer().Create(ctx, prefix, entries); err != nil {
			return err
		}
	}
	return nil
}

// SetUsage writes what readUsages of lua/usage.lua reads.
func (t target) SetUsage(ctx context.Context, byScope map[string]limits.Usage) error {
	prefix := t.limitsScope().prefix
	var entries []any
	for scope, u := range byScope {
		// Nothing runs, the period is unknown, and no party has a turn.
		value := packed.Writer(nil).Count(0).Text("").Float(0).Float(0).Float(0).Text("")
		for _, s := range u.Starts {
			value = value.Count(s.Count).Float(float64(s.Until))
		}
		entries = append(entries, prefix+"usage:"+scope, []byte(value), u.Expiry()/1000+1)
	}
	return t.oldServer().Create(ctx, prefix, entries)
}

// catalogued is Queues without the wait for a migration.
func (b *broker) catalogued(ctx context.Context) ([]string, error) {
	reply, err := b.runNow(ctx, &b.catalog, b.catalogScope().args(0))
	return texts(reply), err
}

func (b *broker) oldServer() v1.Server {
	eval := func(ctx context.Context, source, prefix, root string, args ...any) (any, error) {
		return b.runNow(ctx, new(newScript(source)), append(scope{prefix, root}.args(len(args)), args...))
	}
	return v1.Server{Prefix: b.prefix, Eval: eval, Scan: b.scan}
}

func (b *broker) scan(ctx context.Context, pattern string) ([]string, error) {
	client, err := b.server.client(ctx)
	if err != nil {
		return nil, b.explain(err, false)
	}
	var mu sync.Mutex
	var keys []string
	scanNode := func(ctx context.Context, node goredis.Cmdable) error {
		for cursor := uint64(0); ; {
			found, next, err := node.Scan(ctx, cursor, pattern, chunkEntries).Result()
			mu.Lock()
			keys = append(keys, found...)
			mu.Unlock()
			if cursor = next; cursor == 0 {
				return err
			}
		}
	}
	err = b.await(ctx, func() error {
		if cluster, ok := client.(*goredis.ClusterClient); ok {
			return cluster.ForEachMaster(ctx, func(ctx context.Context, primary *goredis.Client) error { return scanNode(ctx, primary) })
		}
		return scanNode(ctx, client)
	})
	if err != nil {
		err = b.explain(err, false)
		b.server.failed(err)
		return nil, err
	}
	return keys, nil
}
