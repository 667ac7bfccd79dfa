package postgres

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// After a call has timed out, pgx waits up to 15 seconds for the server to close the connection. Meanwhile
// that keeps its place in the pool, and the pool cannot close. A broker's own pool does not wait so long.

const closeTimeout = time.Second

func newPool(config *pgxpool.Config) (*pgxpool.Pool, error) {
	// An idle connection is pinged before a call gets it, and one that is dead must not use up the call's time.
	config.PingTimeout = cmp.Or(config.PingTimeout, connectTimeout)

	applicationsHook := config.BeforeClose
	config.BeforeClose = func(conn *pgx.Conn) {
		if applicationsHook != nil {
			applicationsHook(conn)
		}
		if conn.IsClosed() {
			_ = conn.PgConn().Conn().Close() // pgx may have been first
		}
	}
	return pgxpool.NewWithConfig(context.Background(), config)
}

// closePool leaves the connections to a server that does not answer to close in the background.
func closePool(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout):
	}
}
