// Package systems drives slmq and its peers in Go, each through its public API.
// The peers are tuned for speed, at the durability that slmq has by default.
package systems

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"

	_ "github.com/mattn/go-sqlite3" // the fastest driver for the peers

	"github.com/slmq/go-slmq/bench/internal/load"
)

// Queue and Job are the names that every system uses.
const (
	Queue = "default"
	Job   = "send-letter"
)

// Open connects to the spec's system, for as long as the process lives.
func Open(ctx context.Context, spec load.Spec) (load.System, error) {
	switch spec.System {
	case "slmq":
		s, err := OpenSlmq(spec)
		if err != nil {
			return nil, err
		}
		return s, s.putSchedules(ctx)
	case "asynq":
		return openAsynq(spec), nil
	case "river":
		return openRiver(ctx, spec)
	case "goqite":
		return openGoqite(ctx, spec)
	case "go-beanstalk":
		return openBeanstalk(spec)
	}
	return nil, fmt.Errorf("no system is called %q", spec.System)
}

func openSQLite(path string) (*sql.DB, error) {
	db, err := sql.Open("sqlite3", path+"?_journal_mode=WAL&_synchronous=FULL&_busy_timeout=60000&_txlock=immediate&_stmt_cache_size=64")
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return db, err
}

func decodeAndRun(payload []byte, job func(load.Letter) error) error {
	var letter load.Letter
	if err := json.Unmarshal(payload, &letter); err != nil {
		return err
	}
	return job(letter)
}
