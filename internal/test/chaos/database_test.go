//go:build unix

package chaos

import (
	"database/sql"
	"os"
	"syscall"
	"testing"

	"github.com/slmq/go-slmq/internal/test/expect"
)

// writeLockByte is the byte of the -shm file that SQLite locks while it writes.
const writeLockByte = 120

// database is a SQLite file as another program sees it.
type database struct {
	t    *testing.T
	path string
	db   *sql.DB

	// shm stays open, since to close it would drop this process's own locks.
	shm *os.File
}

func newDatabase(t *testing.T, path string) *database {
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(20)")
	expect.NoError(t, err)
	db.SetMaxOpenConns(1)
	d := &database{t: t, path: path, db: db}
	t.Cleanup(func() {
		expect.NoError(t, db.Close())
		_ = d.shm.Close() // it is nil if nobody asked for the writer
	})
	return d
}

// tryLock takes the write lock, unless it stays taken for a moment.
func (d *database) tryLock() bool {
	_, err := d.db.Exec("BEGIN IMMEDIATE")
	return err == nil
}

func (d *database) unlock() {
	_, err := d.db.Exec("ROLLBACK")
	expect.NoError(d.t, err)
}

// writer returns the id of the other process that is in a transaction, or zero.
func (d *database) writer() int {
	if d.shm == nil {
		var err error
		d.shm, err = os.Open(d.path + "-shm")
		expect.NoError(d.t, err)
	}
	lock := syscall.Flock_t{Type: syscall.F_WRLCK, Start: writeLockByte, Len: 1}
	expect.NoError(d.t, syscall.FcntlFlock(d.shm.Fd(), syscall.F_GETLK, &lock))
	if lock.Type == syscall.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}
