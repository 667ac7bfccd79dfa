package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/adapters"
)

// Check implements [adapters.Table]. In a Cluster it looks at every primary,
// since the store's records are spread over them.
func (t *table) Check(ctx context.Context) (adapters.Report, error) {
	report := adapters.Report{Location: t.broker.location}
	var nodes []settings
	err := t.broker.await(ctx, func() (err error) {
		nodes, err = t.broker.survey(ctx)
		return err
	})
	if err != nil {
		err = t.broker.explain(err, false)
		t.broker.server.failed(err)
		return report, err
	}
	for _, node := range nodes {
		if err := node.fault(t.broker.clustered); err != nil {
			return report, fmt.Errorf("%s: %w", report.Location, err)
		}
	}
	if slices.ContainsFunc(nodes, settings.forgets) {
		report.Volatile = true
		report.Warnings = []string{`Redis keeps nothing on disk, so a restart loses every task: set "appendonly yes"`}
	}

	if _, err := t.Read(ctx, []string{""}, false); err != nil { // a newer format, or a user who may not run scripts
		return report, err
	}
	t.broker.enlist(ctx, t.name)
	return report, nil
}

// settings is what a server tells of itself. What it hides is absent.
type settings map[string]string

func (s settings) fault(clustered bool) error {
	if s["cluster_enabled"] == "1" && !clustered {
		return errClusterNode
	}
	if s["dragonfly_version"] != "" {
		return errors.New("the server is Dragonfly, which cannot run slmq's scripts: use Redis 7 or Valkey")
	}
	major, _, _ := strings.Cut(s["redis_version"], ".")
	if n, err := strconv.Atoi(major); err == nil && n < 7 {
		return fmt.Errorf("the server is Redis %s, and slmq needs Redis 7 or Valkey: upgrade it", s["redis_version"])
	}
	if policy := cmp.Or(s["maxmemory_policy"], "noeviction"); policy != "noeviction" {
		return fmt.Errorf(`the eviction policy %s lets a full server drop tasks or their records: set "maxmemory-policy noeviction"`, policy)
	}
	return nil
}

func (s settings) forgets() bool {
	snapshots, known := s["save"]
	return s["aof_enabled"] == "0" && known && snapshots == ""
}

func (b *broker) survey(ctx context.Context) ([]settings, error) {
	client, err := b.server.client(ctx)
	if err != nil {
		return nil, err
	}
	cluster, ok := client.(*goredis.ClusterClient)
	if !ok {
		node, err := readSettings(ctx, client)
		return []settings{node}, err
	}

	var mu sync.Mutex
	var nodes []settings
	err = cluster.ForEachMaster(ctx, func(ctx context.Context, primary *goredis.Client) error {
		node, err := readSettings(ctx, primary)
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node)
		return err
	})
	return nodes, err
}

// readSettings prefers INFO to CONFIG, which hosted servers tend to disable.
func readSettings(ctx context.Context, client goredis.Cmdable) (settings, error) {
	info, err := client.Info(ctx).Result()
	if _, refused := errors.AsType[goredis.Error](err); err != nil && !refused {
		return nil, err
	}
	s := settings{}
	for line := range strings.Lines(info) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		s[name] = value
	}
	if snapshots, ok := client.ConfigGet(ctx, "save").Val()["save"]; ok {
		s["save"] = snapshots
	}
	return s, nil
}
