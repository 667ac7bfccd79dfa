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

// lender lends connections.
type lender interface {
	AcquireFunc(ctx context.Context, use func(*pgxpool.Conn) error) error
}

// allButOne lends a pool's connections, and leaves one for the calls that renew leases.
type allButOne struct {
	pool *pgxpool.Pool
	lent chan struct{}
}

func newAllButOne(pool *pgxpool.Pool) allButOne {
	return allButOne{pool, make(chan struct{}, max(pool.Stat().MaxConns()-1, 1))}
}

func (a allButOne) AcquireFunc(ctx context.Context, use func(*pgxpool.Conn) error) error {
	select {
	case a.lent <- struct{}{}:
		defer func() { <-a.lent }()
		return a.pool.AcquireFunc(ctx, use)
	case <-ctx.Done():
		return ctx.Err()
	}
}
