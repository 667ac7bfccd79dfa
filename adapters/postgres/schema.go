package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/store/limits"
)

// version is that of the schema, its functions included.
const version = 1

//go:embed sql
var sqlFiles embed.FS

// objectFiles are in the order in which their types need each other.
var objectFiles = []string{
	"tables", "states", "counts", "keys", "signals", "groups", "group_locks", "records", "insert", "debounce", "settle",
	"completion", "claim", "deliveries", "key_lines", "fair", "limits", "fair_limits", "upkeep", "update", "read", "census", "push",
}

// Schema implements [adapters.SchemaPrinter].
func (b *broker) Schema() string {
	values := struct {
		Schema, Objects, MixedDigest, IDPrefix string
		Version, MaxCause, MaxFailures         int
		MaxPayload, MostToSort                 int
		MaxCensusLanes                         int
		Never                                  instant
	}{
		Schema: b.schema, IDPrefix: adapters.RoutedIDPrefix, MixedDigest: limits.MixedDigest, Version: version, MaxCause: adapters.MaxCause,
		MaxFailures: adapters.MaxFailures, MaxPayload: adapters.MaxPayload, MostToSort: mostToSort, Never: never,
		MaxCensusLanes: adapters.MaxCensusLanes,
	}
	templates := template.Must(template.ParseFS(sqlFiles, "sql/*.sql"))
	render := func(name string) string {
		var sql strings.Builder
		_ = templates.ExecuteTemplate(&sql, name+".sql", values) // every test would fail with it
		return sql.String()
	}
	for _, name := range objectFiles {
		values.Objects += render(name) + "\n"
	}
	return render("install")
}

// identity tells the broker's database from any other, copies of it included. It is set once
// the schema has been seen there, and changes when the server restarts.
type identity = atomic.Pointer[string]

const identitySQL = `current_database() || ' ' || extract(epoch FROM pg_postmaster_start_time())`

// ready checks the schema at the first call, creates it if it may, and returns the database's identity.
func (b *broker) ready(ctx context.Context) (string, error) {
	if known := b.identity.Load(); known != nil {
		return *known, nil
	}
	select {
	case b.setup <- struct{}{}:
		defer func() { <-b.setup }()
	case <-ctx.Done():
		return "", b.explain(ctx.Err(), false)
	}
	if known := b.identity.Load(); known != nil {
		return *known, nil
	}
	id, _, err := b.prepare(ctx, !b.mustExist)
	return id, err
}

// Migrate implements [adapters.Migrator].
func (b *broker) Migrate(ctx context.Context) (bool, error) {
	_, created, err := b.prepare(ctx, true)
	return created, err
}

func (b *broker) prepare(ctx context.Context, mayCreate bool) (id string, created bool, err error) {
	conn, err := b.pool.Acquire(ctx)
	if err != nil {
		return "", false, b.explain(err, false)
	}
	defer conn.Release()

	var exists bool
	const existsSQL = `EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'slmq_version')`
	err = conn.QueryRow(ctx, `SELECT `+identitySQL+`, `+existsSQL, pgx.QueryExecModeExec, b.schema).Scan(&id, &exists)
	switch {
	case err != nil:
		return "", false, b.explain(err, false)
	case exists:
		err = b.checkVersion(ctx, conn.Conn())
	case mayCreate:
		err = b.create(ctx, conn.Conn())
	default:
		err = fmt.Errorf(`%s: the schema was %w: check the URL, or run "slmq migrate" to create it`, b.location, adapters.ErrNotFound)
	}
	if err != nil {
		return "", false, err
	}
	b.identity.Store(&id)
	return id, !exists, nil
}

func (b *broker) checkVersion(ctx context.Context, conn *pgx.Conn) error {
	var found int
	if err := conn.QueryRow(ctx, `SELECT version FROM `+b.qualified("slmq_version"), pgx.QueryExecModeExec).Scan(&found); err != nil {
		return b.explain(err, false)
	}
	if found != version {
		return fmt.Errorf("%s: the schema has version %d, and this slmq reads version %d: upgrade slmq", b.location, found, version)
	}
	return nil
}

func (b *broker) create(ctx context.Context, conn *pgx.Conn) error {
	var major int
	_, _ = fmt.Sscanf(conn.PgConn().ParameterStatus("server_version"), "%d", &major)
	if major < 15 {
		return fmt.Errorf("%s: slmq needs PostgreSQL 15 or later, and the server has version %d", b.location, major)
	}
	// Whatever the default isolation is, the script must see what another process has just created.
	err := conn.PgConn().Exec(ctx, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;\n"+b.Schema()).Close()
	if sqlState(err) == insufficientPrivilege {
		return fmt.Errorf(`%s: this role may not create the schema: run "slmq migrate" as one that may, `+
			`or apply the SQL of "slmq migrate --print": %w`, b.location, err)
	}
	return b.explain(err, false)
}

func (b *broker) qualified(name string) string { return `"` + b.schema + `".` + name }

var errSchemaGone = errors.New("the schema has been dropped or altered")
