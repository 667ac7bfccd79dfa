//go:build unix

package chaos

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // for database/sql
	goredis "github.com/redis/go-redis/v9"

	"github.com/slmq/go-slmq/internal/test/expect"
	"github.com/slmq/go-slmq/queuemanager"
)

// lastingTables belong to no task. All others must be empty once there is none, including any that is added later.
var lastingTables = []string{
	"slmq_version", "queues", "routes", "task_counts", "lane_limits", "limit_usage", "store_records",
	"paused_keys", "paused_groups", // the next pause clears away those that are over
}

// strayRows is how many more a table may have. A cancelled job whose worker dies leaves its slot, which has
// expired, until the next lease runs out.
var strayRows = map[string]int{"limit_slots": 5}

// lastingKeys are the same for a queue on Redis, with how many entries each may have. The last page of the
// listing stays until it is full. Keys that expire do not count.
var lastingKeys = map[string]int64{
	"states": 1, "counts": 100, "received": 100, "pauses": 1000, "pausedgroups": 1000, "pages": 1, "page": 128, "erased": 1,
}

// readLeftovers describes what a store holds beyond that, by a look at its own tables or keys.
func (c *campaign) readLeftovers(config queuemanager.Config) []string {
	switch url := cmp.Or(config.Store, config.URL); {
	case strings.HasPrefix(url, "sqlite:"):
		return c.leftoverRows(c.site.database.db, "", "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
	case strings.HasPrefix(url, "postgres"):
		db, err := sql.Open("pgx", url)
		expect.NoError(c.T, err)
		defer db.Close()
		return c.leftoverRows(db, "slmq.", "SELECT tablename FROM pg_tables WHERE schemaname = 'slmq'")
	}
	var left []string
	for _, s := range c.site.servers {
		if strings.HasPrefix(s.name, "redis") {
			left = append(left, c.leftoverKeys(s.Addr)...)
		}
	}
	return left
}

func (c *campaign) leftoverRows(db *sql.DB, schema, listTables string) (left []string) {
	rows, err := db.Query(listTables)
	expect.NoError(c.T, err)
	defer rows.Close()
	var tables []string
	for rows.Next() {
		var table string
		expect.NoError(c.T, rows.Scan(&table))
		tables = append(tables, table)
	}
	expect.NoError(c.T, rows.Err())
	if !slices.Contains(tables, "unique_keys") {
		c.Fatalf("the store has only the tables %v", tables)
	}
	for _, table := range tables {
		query := "SELECT count(*) FROM " + schema + table
		if table == "unique_keys" {
			query += " WHERE expires IS NULL"
		}
		var n int
		expect.NoError(c.T, db.QueryRow(query).Scan(&n))
		if n > strayRows[table] && !slices.Contains(lastingTables, table) {
			left = append(left, fmt.Sprintf("%d rows in %s", n, table))
		}
	}
	return left
}

func (c *campaign) leftoverKeys(addr string) (left []string) {
	client := goredis.NewClient(&goredis.Options{Addr: addr})
	defer client.Close()
	const describe = `
		local sizes = {hash = 'HLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', string = 'STRLEN'}
		local size = sizes[redis.call('TYPE', KEYS[1]).ok]
		return size and redis.call('PTTL', KEYS[1]) == -1 and redis.call(size, KEYS[1]) or 0`
	pages := map[string]int{} // by queue
	keys := client.Scan(c.Context(), 0, "slmq:{queue:*", 1000).Iterator()
	for key := range keys.Vals(c.Context()) {
		size, err := client.Eval(c.Context(), describe, []string{key}).Int64()
		expect.NoError(c.T, err)
		parts := strings.Split(key, ":")
		queue, name := parts[2], parts[3]
		if name == "page" {
			pages[queue]++
		}
		if size > lastingKeys[name] || name == "page" && pages[queue] > 1 {
			left = append(left, fmt.Sprintf("%d entries in %s", size, key))
		}
	}
	expect.NoError(c.T, keys.Err())
	return left
}
