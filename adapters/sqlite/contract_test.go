package sqlite_test

import (
	"database/sql"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestDriverContract(t *testing.T) {
	t.Parallel()
	adaptertest.Run(t, adaptertest.Harness{
		Adapter:       sqlite.Adapter{},
		URL:           func(t *testing.T) string { return "sqlite:" + newPath(t) },
		WriteRaw:      writeRaw,
		CreatesQueues: true,
	})
}

func TestStoreContract(t *testing.T) {
	t.Parallel()
	adaptertest.RunStore(t, func(t *testing.T) adapters.Store {
		return connect(t, sqlite.Adapter{}, newPath(t)).(adapters.Store)
	})
}

// writeRaw adds a task whose stored body is then replaced.
func writeRaw(t *testing.T, url, queue string, body []byte) {
	path := strings.TrimPrefix(url, "sqlite:")
	m := messages(1)[0]
	m.Delay = time.Hour
	q := open(t, connect(t, sqlite.Adapter{}, path), queue)
	q.send(m)
	execute(t, path, `UPDATE task_bodies SET header = coalesce(?, x''), payload = NULL WHERE id = ?`, body, m.ID)
	q.change(adapters.Change{Action: adapters.Retry}, m.ID)
}

func newPath(t testing.TB) string { return filepath.Join(t.TempDir(), "slmq.db") }

// outsider opens a database as another program would.
func outsider(t testing.TB, path string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	expect.NoError(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func execute(t testing.TB, path, statement string, args ...any) {
	t.Helper()
	db := outsider(t, path)
	_, err := db.Exec(statement, args...)
	expect.NoError(t, err)
	expect.NoError(t, db.Close())
}
