package systems

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// StoredBytes returns the memory that Redis uses, or the disk that a database does. It leaves out
// the space that later tasks would reuse.
func StoredBytes(ctx context.Context, broker, address string) (int64, error) {
	switch broker {
	case "redis":
		return redisBytes(ctx, address)
	case "postgres":
		return postgresBytes(ctx, address)
	}
	return sqliteBytes(ctx, address)
}

func redisBytes(ctx context.Context, address string) (int64, error) {
	client := redis.NewClient(&redis.Options{Addr: address})
	defer client.Close()
	// Redis would allocate a histogram for each command that a system uses.
	if err := client.ConfigSet(ctx, "latency-tracking", "no").Err(); err != nil {
		return 0, err
	}
	info := client.InfoMap(ctx, "memory")
	if err := info.Err(); err != nil {
		return 0, err
	}
	return strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
}

func postgresBytes(ctx context.Context, address string) (size int64, err error) {
	conn, err := pgx.Connect(ctx, URL("postgres", address))
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "VACUUM FULL"); err != nil {
		return 0, err
	}
	err = conn.QueryRow(ctx, "SELECT coalesce(sum(pg_total_relation_size(relid)), 0) FROM pg_stat_user_tables").Scan(&size)
	return size, err
}

func sqliteBytes(ctx context.Context, path string) (size int64, err error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	db, err := openSQLite(path)
	if err != nil {
		return 0, err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, `SELECT (page_count - freelist_count) * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&size)
	return size, err
}
