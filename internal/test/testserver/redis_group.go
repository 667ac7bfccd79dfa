package testserver

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// RedisCLI sends one command to a Redis server or sentinel, and returns the
// reply as text. It fails the test only if the server cannot be reached.
func (s *Server) RedisCLI(command ...string) string {
	s.t.Helper()
	args := append([]string{"-h", "127.0.0.1", "-p", s.port()}, command...)
	output, err := exec.Command(Program(s.t, "redis-cli"), args...).CombinedOutput()
	if err != nil {
		s.t.Fatalf("redis-cli %v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// AwaitRedis repeats a command until its reply contains the wanted text.
func (s *Server) AwaitRedis(want string, command ...string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		reply := s.RedisCLI(command...)
		if strings.Contains(reply, want) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%v never answers %q, but:\n%s", command, want, reply)
		}
	}
}

func (s *Server) port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

// RedisCluster starts three primaries that share the slots evenly, and waits
// until each serves.
func RedisCluster(t testing.TB, args ...string) []*Server {
	t.Helper()
	const size, slots = 3, 16384
	nodes := make([]*Server, size)
	for i := range nodes {
		bus := FreePort(t)
		nodes[i] = Redis(t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, args...)...)
		nodes[i].AwaitRedis("OK", "cluster", "addslotsrange", strconv.Itoa(i*slots/size), strconv.Itoa((i+1)*slots/size-1))
		nodes[i].AwaitRedis("OK", "cluster", "set-config-epoch", strconv.Itoa(i+1))
		for _, earlier := range nodes[:i] {
			earlier.AwaitRedis("OK", "cluster", "meet", "127.0.0.1", nodes[i].port(), bus)
		}
	}
	for _, node := range nodes {
		node.AwaitRedis("cluster_state:ok", "cluster", "info")
	}
	return nodes
}

// SentinelName is what the sentinel of a [SentinelGroup] calls its primary.
const SentinelName = "jobs"

// SentinelGroup is a primary and its replica under one sentinel.
type SentinelGroup struct {
	Sentinel, Primary, Replica *Server
}

// RedisSentinel starts a group, and waits until it could fail over.
func RedisSentinel(t testing.TB) SentinelGroup {
	t.Helper()
	var g SentinelGroup
	g.Primary = Redis(t, "--repl-diskless-sync-delay", "0")
	g.Replica = Redis(t, "--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", g.Primary.port())
	g.Replica.AwaitRedis("master_link_status:up", "info", "replication")

	// A sentinel keeps its state in its configuration, so that must be a file.
	config := filepath.Join(t.TempDir(), "sentinel.conf")
	monitor := "sentinel monitor " + SentinelName + " 127.0.0.1 " + g.Primary.port() + " 1\n"
	if err := os.WriteFile(config, []byte(monitor), 0o600); err != nil {
		t.Fatal(err)
	}
	g.Sentinel = Start(t, "redis-server", func(port string) []string {
		return []string{config, "--sentinel", "--bind", "127.0.0.1", "--port", port}
	})
	g.Sentinel.AwaitRedis("master-link-status\nok", "sentinel", "replicas", SentinelName)
	return g
}
