package systems

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"maragu.dev/goqite"
	"maragu.dev/goqite/jobs"

	"github.com/slmq/go-slmq/bench/internal/load"
)

// goqiteSystem pushes in bulk by sharing a transaction.
type goqiteSystem struct {
	load.Spec
	db    *sql.DB
	queue *goqite.Queue
}

func openGoqite(ctx context.Context, spec load.Spec) (load.System, error) {
	db, err := openSQLite(spec.Address)
	if err != nil {
		return nil, err
	}
	s := goqiteSystem{spec, db, goqite.New(goqite.NewOpts{DB: db, Name: Queue, Timeout: 30 * time.Second})}
	if _, err := s.Count(ctx); err != nil {
		return s, s.createTable(ctx)
	}
	return s, nil
}

// createTable runs the schema that goqite ships as a file.
func (s goqiteSystem) createTable(ctx context.Context) error {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "maragu.dev/goqite").Output()
	if err != nil {
		return err
	}
	schema, err := os.ReadFile(filepath.Join(string(bytes.TrimSpace(dir)), "schema_sqlite.sql"))
	if err == nil {
		_, err = s.db.ExecContext(ctx, string(schema))
	}
	return err
}

func (s goqiteSystem) Producer() (load.Push, error) {
	return func(ctx context.Context, letters []load.Letter) error {
		tx, err := s.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // does nothing after a commit
		for _, letter := range letters {
			payload, err := json.Marshal(letter)
			if err != nil {
				return err
			}
			if _, err := jobs.CreateTx(ctx, tx, s.queue, Job, goqite.Message{Body: payload}); err != nil {
				return err
			}
		}
		return tx.Commit()
	}, nil
}

func (s goqiteSystem) Start(ctx context.Context, job func(load.Letter) error) (func() error, error) {
	runner := jobs.NewRunner(jobs.NewRunnerOpts{Queue: s.queue, Limit: s.Concurrency, PollInterval: time.Millisecond})
	runner.Register(Job, func(_ context.Context, payload []byte) error { return decodeAndRun(payload, job) })
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() {
		runner.Start(ctx)
		close(stopped)
	}()
	return func() error { cancel(); return <-stopped }, nil
}

func (s goqiteSystem) Count(ctx context.Context) (counts load.Counts, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT count(*) FILTER (WHERE received = 0), count(*) FILTER (WHERE received > 0) FROM goqite`).
		Scan(&counts.Queued, &counts.Running)
	return counts, err
}
