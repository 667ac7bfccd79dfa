package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresURL returns the URL of the first database of a server from [Postgres] or [PgBouncer].
func PostgresURL(addr string) string {
	return "postgres://postgres@" + addr + "/postgres?sslmode=disable"
}

// ManyConnections is a setting of [Postgres] for a server that tests share while they run side by side.
const ManyConnections = "max_connections=400"

// Postgres starts PostgreSQL with its default settings, but for those given as NAME=VALUE. It asks for no password.
func Postgres(t testing.TB, settings ...string) *Server {
	t.Helper()
	dir := openDir(t)
	if err := writeTree(dir, emptyDatabase(t)); err != nil {
		t.Fatal(err)
	}
	return startPostgres(t, dir, settings)
}

// PostgresStandby starts a server that replicates another.
func PostgresStandby(t testing.TB, primary *Server) *Server {
	t.Helper()
	dir := openDir(t)
	runUnprivileged(t, dir, "pg_basebackup", "--pgdata=data", "--dbname="+PostgresURL(primary.Addr), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	return startPostgres(t, dir, nil)
}

func startPostgres(t testing.TB, dir string, settings []string) *Server {
	t.Helper()
	port := FreePort(t)
	argv := []string{realProgram(t, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""}
	for _, setting := range settings {
		argv = append(argv, "-c", setting)
	}
	// On SIGQUIT it ends its child processes at once, and has to recover as after a crash.
	return startUnprivileged(t, dir, port, argv, syscall.SIGQUIT)
}

// PgBouncer starts a pooler in transaction mode, with so many connections to a server.
func PgBouncer(t testing.TB, server *Server, connections int) *Server {
	t.Helper()
	dir, port := openDir(t), FreePort(t)
	host, serverPort, _ := net.SplitHostPort(server.Addr)
	config := fmt.Sprintf(`[databases]
postgres = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
max_client_conn = 1000
; A server process keeps the plans of every test's schema, and goes through them all for each new function.
server_lifetime = 2
`, host, serverPort, port, connections)
	if err := os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	return startUnprivileged(t, dir, port, []string{realProgram(t, "pgbouncer"), "pgbouncer.ini"}, os.Kill)
}

func startUnprivileged(t testing.TB, dir, port string, argv []string, crashSignal os.Signal) *Server {
	t.Helper()
	s := &Server{Addr: "127.0.0.1:" + port, t: t, argv: argv, dir: dir, unprivileged: true, crashSignal: crashSignal}
	s.probe = func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		conn, err := pgconn.Connect(ctx, PostgresURL(s.Addr))
		return err == nil && conn.Close(ctx) == nil
	}
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// openDir returns a directory that an unprivileged server can reach, unlike one of [testing.T.TempDir].
func openDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "slmq-postgres")
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		err = giveAway(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// realProgram follows links, which may lie where an unprivileged user cannot look.
func realProgram(t testing.TB, name string) string {
	t.Helper()
	path, err := filepath.EvalSymlinks(Program(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// runUnprivileged runs one of the programs that are installed beside the PostgreSQL server.
func runUnprivileged(t testing.TB, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(filepath.Join(filepath.Dir(realProgram(t, "postgres")), program), args...)
	cmd.Dir = dir
	DieWithParent(cmd)
	dropRoot(cmd)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}
