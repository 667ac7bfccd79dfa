package inspect_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/inspect"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
	"github.com/slmq/go-slmq/slmq"
)

// onEachRedis runs a test on one server, and on a Cluster.
func onEachRedis(t *testing.T, test func(s *trees, nodes []*testserver.Server)) {
	t.Parallel()
	t.Run("Redis", func(t *testing.T) {
		server := testserver.Redis(t)
		test(openTrees(t, "redis://"+server.Addr), []*testserver.Server{server})
	})
	t.Run("Cluster", func(t *testing.T) {
		nodes := testserver.RedisCluster(t)
		test(openTrees(t, "redis://"+nodes[0].Addr+"?cluster=true"), nodes)
	})
}

func setMaxMemory(nodes []*testserver.Server, bytes string) {
	for _, node := range nodes {
		node.AwaitRedis("OK", "config", "set", "maxmemory", bytes)
	}
}

func TestAFullRedisDrainsTheTreesThatItHasAccepted(t *testing.T) {
	onEachRedis(t, func(s *trees, nodes []*testserver.Server) {
		const n = 20
		tree := named("root", slmq.OnFinished(named("report", elsewhere)), slmq.Children(
			named("child"), named("adder", elsewhere, slmq.Children(named("leaf", here)))))
		s.push(slices.Repeat([]slmq.Task{tree, named("adder"), named("bad", slmq.OnFailed(named("refund")))}, n)...)
		setMaxMemory(nodes, "1")
		s.work(func(ctx context.Context, name string) error {
			if name == "adder" {
				return slmq.Current(ctx).AddChildren(ctx, named("added", here))
			}
			return failBad(ctx, name)
		})
		s.awaitCounts(s.q, adapters.Counts{adapters.Finished: 7 * n, adapters.Failed: n})
		s.awaitCounts(s.other, adapters.Counts{adapters.Finished: 2 * n})
		expect.Equal(s.T, "a purge", s.purge(""), inspect.Outcome{Changed: 9 * n, Descendants: n})
	})
}

func TestAFullRedisKeepsNothingOfTheUniquePushesThatItRefuses(t *testing.T) {
	onEachRedis(t, func(s *trees, nodes []*testserver.Server) {
		keys := func() (all []string) {
			for _, node := range nodes {
				all = append(all, strings.Fields(node.RedisCLI("keys", "*{queue:*"))...)
			}
			return all
		}
		large := strings.Repeat("x", 1<<20)
		shapes := []slmq.Task{named(large), named("small"), named("root", slmq.Children(named(large, elsewhere)))}
		unique := func(i int) slmq.Task { return shapes[i%len(shapes)].With(slmq.Unique(fmt.Sprint("key ", i))) }

		setMaxMemory(nodes, "1")
		for i := range 60 {
			_, err := s.rig.Pusher().Queue("q").PushTask(s.Context(), unique(i))
			if !errors.Is(err, adapters.ErrNotSent) || !strings.Contains(err.Error(), "maxmemory") {
				s.Fatalf("got the error %v", err)
			}
		}
		expect.Equal(s.T, "the keys", fmt.Sprint(keys()), "[]")
		setMaxMemory(nodes, "0")
		s.push(unique(0), unique(1), unique(2))
		expect.Equal(s.T, "the search finds keys", len(keys()) > 0, true)
	})
}
