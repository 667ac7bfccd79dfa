package redis_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/redis"
	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// stub plays a server that answers INFO with the given lines, and every script with an error.
func stub(t *testing.T, info, scriptError string) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	replies := map[string]string{
		"info":    fmt.Sprintf("$%d\r\n%s", len(info), info),
		"evalsha": "-NOSCRIPT No matching script. Please use EVAL.",
		"eval":    "-" + scriptError,
	}
	serve := func(conn net.Conn) {
		defer conn.Close()
		for in := bufio.NewReader(conn); ; {
			name, err := readCommand(in)
			if err != nil {
				return
			}
			reply, known := replies[name]
			if !known {
				reply = "-ERR unknown command"
			}
			fmt.Fprint(conn, reply, "\r\n")
		}
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(conn)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func readCommand(in *bufio.Reader) (name string, err error) {
	var words, size int
	if _, err := fmt.Fscanf(in, "*%d\n", &words); err != nil {
		return "", err
	}
	for i := range words {
		if _, err := fmt.Fscanf(in, "$%d\n", &size); err != nil {
			return "", err
		}
		word := make([]byte, size+2)
		if _, err := io.ReadFull(in, word); err != nil {
			return "", err
		}
		if i == 0 {
			name = string(word[:size])
		}
	}
	return name, nil
}

func TestAServerThatCannotRunTheScriptsIsNamed(t *testing.T) {
	t.Parallel()
	const (
		dragonfly = "redis_version:7.4.0\r\ndragonfly_version:df-v1.30.0\r\n"
		noShebang = "ERR Error compiling script (new function): user_script:1: unexpected symbol near '#'"
	)
	for _, server := range []struct{ name, info, scriptError string }{
		{"Redis 6.2", "redis_version:6.2.14\r\n", noShebang},
		{"Dragonfly", dragonfly, noShebang},
		{"Dragonfly", dragonfly, "ERR Error running script (call to 5c4d): @user_script:2: script tried accessing undeclared key, key: k"},
	} {
		q := open(t, stub(t, server.info, server.scriptError))
		refused(t, second(q.Check(t.Context())), "the server is "+server.name)
		for _, err := range []error{q.trySend(t.Context()), second(q.Stats(t.Context()))} {
			refused(t, err, "needs Redis 7 or Valkey")
		}
	}
}

func TestTheWrongKindOfURLIsNamed(t *testing.T) {
	t.Parallel()
	group := testserver.RedisSentinel(t)
	for url, advice := range map[string]string{
		"redis://" + group.Sentinel.Addr:                   `add "sentinel=NAME"`,
		"redis://" + group.Primary.Addr + "?sentinel=jobs": `remove "sentinel"`,
		"redis://" + group.Primary.Addr + "?cluster=true":  `remove "cluster"`,
	} {
		q := open(t, url)
		refused(t, q.trySend(t.Context()), advice)
		refused(t, second(q.Check(t.Context())), advice)
	}
}

func TestUnixSocketAndLoginOptions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Redis has no Unix socket on Windows")
	}
	t.Parallel()
	dir, err := os.MkdirTemp("", "slmq") // a socket's path must be short
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	server := testserver.Redis(t, "--unixsocket", socket, "--requirepass", "secret")
	expect.Eventually(t, "the socket exists", func() bool { return second(os.Stat(socket)) == nil })

	urls := []string{
		"unix://" + socket + "?db=2&password=secret",
		"redis://:secret@" + socket + "?db=2",
		"valkey://" + server.Addr + "?db=2&username=default&password=secret",
	}
	for _, url := range urls {
		q := open(t, url)
		report, err := q.Check(t.Context())
		expect.NoError(t, err)
		expect.Equal(t, "the location shows the password", strings.Contains(report.Location, "secret"), false)
		q.push(1, func(_ int, m *adapters.Message) { m.ID = url })
	}
	expect.Equal(t, "tasks in database 2", open(t, "redis://:secret@"+server.Addr+"/2").drain(10), len(urls))
}

func TestAServerThatCannotSaveIsWaitedForAndCanBeRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := testserver.Redis(t, "--dir", dir, "--save", "3600 1000000")
	broker := connect(t, redis.Adapter{}, "redis://"+server.Addr)
	q, ctx := openOn(t, broker, "mail", 10), t.Context()
	id := q.push(2, nil)[0].ID

	obstacle := filepath.Join(dir, "dump.rdb")
	expect.NoError(t, os.Mkdir(obstacle, 0o700))
	server.RedisCLI("bgsave")
	server.AwaitRedis("MISCONF", "ping")

	notSent(t, q.trySend(ctx))
	notSent(t, second(q.Exchange(ctx, nil, adapters.Claim{Max: 1, Lease: testTimeout})))
	notSent(t, batch.First(q.store.Commit(ctx, []adapters.Txn{{Part: "a", Writes: []adapters.Write{{Name: "b"}}}})))
	expect.NoError(t, second(q.Check(ctx)))

	expect.Equal(t, "waiting", q.counts()[adapters.Waiting], 2)
	expect.Equal(t, "queues", queuesOf(t, broker), "mail")
	expect.NoError(t, second(q.Find(ctx, id)))
	expect.NoError(t, second(q.List(ctx, adapters.Query{Limit: 10})))
	expect.NoError(t, second(q.store.Due(ctx, "index", 0, 1)))
	_, _, err := q.store.Get(ctx, []adapters.Key{{Part: "a", Name: "b"}})
	expect.NoError(t, err)

	expect.NoError(t, os.Remove(obstacle))
	server.AwaitRedis("OK", "save")
	expect.Equal(t, "drained", q.drain(10), 2)
}

func queuesOf(t *testing.T, broker adapters.Broker) string {
	t.Helper()
	names, err := broker.(adapters.Catalog).Queues(t.Context())
	expect.NoError(t, err)
	return strings.Join(names, " ")
}

func TestAQueueIsListedAgainAfterAnEmptyRestart(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	broker := connect(t, redis.Adapter{}, "redis://"+server.Addr)
	worker, producer := openOn(t, broker, "mail", 10), openOn(t, broker, "mail", 10)
	expect.NoError(t, second(worker.Check(t.Context())))
	producer.push(1, nil)

	for name, call := range map[string]func() error{
		"claim": func() error {
			return second(worker.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Lease: testTimeout, Wait: time.Millisecond}))
		},
		"push": func() error { return producer.trySend(t.Context()) },
	} {
		server.Restart()
		expect.Eventually(t, "a "+name+" succeeds", func() bool { return call() == nil })
		expect.Eventually(t, "the catalog answers", func() bool { return second(broker.(adapters.Catalog).Queues(t.Context())) == nil })
		expect.Equal(t, "queues after a "+name, queuesOf(t, broker), "mail")
	}
}
