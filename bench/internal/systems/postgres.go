package systems

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// orders is the application's own table.
type orders struct{ pool *pgxpool.Pool }

func openOrders(ctx context.Context, address string, connections int) (orders, error) {
	pool, err := pgxpool.New(ctx, URL("postgres", address)+"&pool_max_conns="+strconv.Itoa(connections))
	if err == nil {
		_, err = pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS orders (id int PRIMARY KEY)")
	}
	return orders{pool}, err
}

// add adds a row, and does something else in the same transaction.
func (o orders) add(ctx context.Context, letter load.Letter, also func(pgx.Tx) error) error {
	return pgx.BeginFunc(ctx, o.pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders VALUES ($1)", letter.ID); err != nil {
			return err
		}
		return also(tx)
	})
}

// inTransactions returns a producer with a connection of its own, which pushes each letter in a
// transaction that also adds an order.
func inTransactions(address string, push func(context.Context, pgx.Tx, load.Letter) error) (load.Push, error) {
	orders, err := openOrders(context.Background(), address, 1)
	return func(ctx context.Context, letters []load.Letter) error {
		return orders.add(ctx, letters[0], func(tx pgx.Tx) error { return push(ctx, tx, letters[0]) })
	}, err
}

// fromSQL returns a producer with a connection of its own. Its statement takes the queue, the job and the payloads.
func fromSQL(address, statement string) (load.Push, error) {
	conn, err := pgx.Connect(context.Background(), URL("postgres", address))
	return func(ctx context.Context, letters []load.Letter) error {
		payloads := make([]string, len(letters))
		for i, letter := range letters {
			payload, err := json.Marshal(letter)
			if err != nil {
				return err
			}
			payloads[i] = string(payload)
		}
		_, err := conn.Exec(ctx, statement, Queue, Job, payloads)
		return err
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
