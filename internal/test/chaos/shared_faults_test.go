//go:build unix

package chaos

import (
	"database/sql"
	"net"
	"regexp"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/internal/test/testserver"
)

// inflictOnAll begins a fault of a server or of the SQLite file, and returns what ends it, or nil if it must wait.
func (c *campaign) inflictOnAll(planned plannedFault) (heal func()) {
	if planned.server == noServer {
		return c.inflictOnFile(planned.kind)
	}
	s := c.site.servers[planned.server]
	switch planned.kind {
	case restart:
		s.Kill()
	case shutdown:
		s.Stop(syscall.SIGINT) // Postgres ends each session with an error, and writes a checkpoint
	case hang:
		s.Signal(syscall.SIGSTOP)
		return func() { s.Signal(syscall.SIGCONT) }
	case fullMemory:
		s.AwaitRedis("OK", "config", "set", "maxmemory", "1")
		return func() { s.AwaitRedis("OK", "config", "set", "maxmemory", "0") }
	case snapshot:
		return c.openPostgresSnapshot(s)
	default:
		return c.failOver()
	}
	return func() {
		s.Restart()
		if s.recover != nil {
			s.recover()
		}
	}
}

func (c *campaign) inflictOnFile(k kind) (heal func()) {
	switch db := c.site.database; {
	case k == fullDisk:
		return c.fillDisk()
	case k == snapshot:
		return c.openSQLiteSnapshot(db.path)
	case db.tryLock():
		return db.unlock
	}
	return nil
}

// fillDisk leaves the real disk alone. It lets no process write beyond the start of a file, where each has
// room to log that it has started. So commits and checkpoints fail, some of them half-way.
func (c *campaign) fillDisk() (heal func()) {
	var lifts []func()
	for _, m := range c.members {
		lifts = append(lifts, m.LimitFiles(64<<10))
	}
	return func() {
		for _, lift := range lifts {
			lift()
		}
	}
}

// openSQLiteSnapshot reads as a backup does, which keeps checkpoints from emptying the log.
func (c *campaign) openSQLiteSnapshot(path string) (heal func()) {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	expect.NoError(c.T, err)
	db.SetMaxOpenConns(1)
	_, err = db.Exec("BEGIN; SELECT count(*) FROM sqlite_schema")
	expect.NoError(c.T, err)
	return func() { expect.NoError(c.T, db.Close()) }
}

// openPostgresSnapshot reads as pg_dump does, which keeps the server from removing dead rows.
func (c *campaign) openPostgresSnapshot(s *server) (heal func()) {
	conn, err := pgx.Connect(c.Context(), testserver.PostgresURL(s.Addr))
	expect.NoError(c.T, err)
	_, err = conn.Exec(c.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
	expect.NoError(c.T, err)
	return func() { _ = conn.Close(c.Context()) } // a restart may have ended it
}

func replicationOffset(s *testserver.Server) string {
	return regexp.MustCompile(`master_repl_offset:\d+`).FindString(s.RedisCLI("info", "replication"))
}

// failOver has the sentinel promote the replica. The primary either crashes, or lives on and refuses writes.
// It first holds all writes until the replica has caught up, so a failover excuses no lost task.
func (c *campaign) failOver() (heal func()) {
	sentinel, primary, replica := c.site.servers[0], c.site.servers[1], c.site.servers[2]
	old, successor := primary.Server, replica.Server
	known := sentinel.RedisCLI("sentinel", "replicas", testserver.SentinelName)
	if !strings.Contains(known, "flags\nslave\n") || !strings.Contains(known, "master-link-status\nok") {
		return nil // it has yet to learn how the last one ended
	}
	old.AwaitRedis("OK", "client", "pause", "600000", "write")
	expect.Eventually(c.T, "the replica to catch up", func() bool { return replicationOffset(successor) == replicationOffset(old) })
	crashes := c.random.IntN(2) == 0
	if crashes {
		old.Kill()
	}
	host, port, _ := net.SplitHostPort(successor.Addr)
	sentinel.AwaitRedis("OK", "sentinel", "failover", testserver.SentinelName)
	primary.Server, replica.Server = successor, old

	return func() {
		sentinel.AwaitRedis("port\n"+port, "sentinel", "master", testserver.SentinelName)
		if crashes {
			old.Restart("--replicaof", host, port)
		} else {
			old.AwaitRedis("OK", "replicaof", host, port)
			old.AwaitRedis("OK", "client", "unpause")
		}
		old.AwaitRedis("master_link_status:up", "info", "replication")
	}
}
