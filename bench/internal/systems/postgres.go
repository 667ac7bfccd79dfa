package systems

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// inTransactions returns a producer with a connection of its own, which pushes each letter in a
// transaction that also adds a row of the application.
func inTransactions(address string, push func(context.Context, pgx.Tx, load.Letter) error) (load.Push, error) {
	conn, err := pgx.Connect(context.Background(), URL("postgres", address))
	if err != nil {
		return nil, err
	}
	_, err = conn.Exec(context.Background(), "CREATE TABLE IF NOT EXISTS orders (id int PRIMARY KEY)")
	return func(ctx context.Context, letters []load.Letter) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "INSERT INTO orders VALUES ($1)", letters[0].ID); err != nil {
				return err
			}
			return push(ctx, tx, letters[0])
		})
	}, err
}

// HoldSnapshot keeps the server from removing any row that is alive now, until release is called.
func HoldSnapshot(ctx context.Context, address string) (release func(), err error) {
	conn, err := pgx.Connect(ctx, URL("postgres", address))
	if err != nil {
		return nil, err
	}
	_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class")
	return func() { _ = conn.Close(context.Background()) }, err
}
