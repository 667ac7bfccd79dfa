package sqlite

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/slmq/go-slmq/adapters"
)

const (
	applicationID = 0x736c6d71 // "slmq"
	schemaVersion = 2

	logSuffix      = "-wal"
	logIndexSuffix = "-shm"
)

//go:embed schema.sql
var schema string

// settings hold for one connection, and change nothing in the file.
const settings = `
	PRAGMA synchronous = FULL;
	PRAGMA fullfsync = ON; -- on macOS a plain fsync does not survive a power cut
	PRAGMA temp_store = MEMORY;
	PRAGMA cache_size = -4096;
	PRAGMA journal_size_limit = 16777216`

// file is the database on disk.
type file struct {
	path      string
	mustExist bool
	migrating bool // it may be of version 1, or on its way from that
}

// connect opens a connection to a database that has this version's schema.
func (f file) connect(writer bool) (*conn, *fileIDs, error) {
	c, err := f.open()
	if err != nil {
		return nil, nil, err
	}
	files, err := identifyFiles(f.path)
	if err == nil {
		err = f.setUp(c, files.realPath, writer)
	}
	if err != nil {
		_ = c.close() // the first error says more
		return nil, nil, err
	}
	files.log, _ = os.Stat(files.realPath + logSuffix) // a reader may do without one
	return c, files, nil
}

func (f file) open() (*conn, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	uri := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(f.path), "/"),
		RawQuery: strings.ReplaceAll(options.Encode(), "+", "%20"),
	}
	raw, err := new(sqlite.Driver).Open(uri.String())
	if err != nil {
		return nil, err
	}
	return &conn{raw: raw, prepared: map[string]statement{}}, nil
}

// options returns the URI parameters that open the file, or create it privately.
func (f file) options() (url.Values, error) {
	info, err := os.Stat(f.path)
	switch {
	case err == nil && info.IsDir():
		return nil, errors.New("it is a directory; name a file in it")
	case err == nil:
		return url.Values{"mode": {"rw"}}, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case f.mustExist:
		return nil, fmt.Errorf("database %w", adapters.ErrNotFound)
	}
	// Closing a descriptor of the database would drop every lock that this
	// process holds on it. So SQLite creates it, with the mode of another file.
	model, err := os.OpenFile(f.path+wakeSuffix, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot create the database; its directory must exist and be writable: %w", errors.Unwrap(err))
	}
	return url.Values{"mode": {"rwc"}, "modeof": {model.Name()}}, model.Close()
}

func (f file) setUp(c *conn, realPath string, writer bool) error {
	c.exec(settings)
	empty := identify(c)
	if !empty {
		f.refuseOutdated(c)
	}
	if c.err != nil {
		return c.takeError()
	}
	if empty && f.mustExist {
		return fmt.Errorf("database %w: the file is empty", adapters.ErrNotFound)
	}
	if empty {
		c.exec(`PRAGMA page_size = 2048`) // a commit syncs whole pages, and changes a few bytes of each
	}
	err := useLog(c, realPath)
	if !empty && !writer && (isLocked(err) || codeOf(err) == codes.SQLITE_READONLY) {
		return nil // a backup can be read as it is
	}
	if err != nil || !empty {
		return err
	}
	c.exec(`BEGIN IMMEDIATE`)
	if identify(c) { // another process may have come first
		c.exec(schema)
		c.exec(fmt.Sprintf(`PRAGMA application_id = %d; PRAGMA user_version = %d`, applicationID, schemaVersion))
	}
	return c.end()
}

// useLog puts the database in WAL mode, which a copy made by VACUUM INTO has lost.
// In any other mode, a commit has to wait for every reader.
func useLog(c *conn, realPath string) error {
	c.exec(`BEGIN`)
	c.number(`SELECT count(*) FROM sqlite_schema`) // takes a lock, so that nobody changes the mode
	mode, _ := c.first(`PRAGMA journal_mode`)
	hasLog := mode.text() == "wal"
	if c.err == nil && !hasLog {
		// An index of the log can only be left from a deleted database. SQLite would
		// trust it for as long as some process still has that one open.
		_ = os.Remove(realPath + logIndexSuffix)
	}
	if err := c.end(); err != nil || hasLog {
		return err
	}
	mode, ok := c.first(`PRAGMA journal_mode = WAL`)
	if ok && mode.text() != "wal" {
		return errors.New("its file system cannot hold a write-ahead log; use a local disk")
	}
	c.number(`SELECT count(*) FROM sqlite_schema`) // creates the log
	return c.takeError()
}

// identify tells whether the database is empty, and fails the connection if it
// holds anything but this version's schema, or one that can be migrated.
func identify(c *conn) (empty bool) {
	r, ok := c.first(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`)
	if !ok {
		return false
	}
	switch application, version, objects := r.int(), r.int(), r.int(); {
	case application == 0 && version == 0 && objects == 0:
		return true
	case application != applicationID:
		c.err = errors.New("the database belongs to another application; give slmq a file of its own")
	case version != schemaVersion && version != 1:
		c.err = fmt.Errorf("the database has schema version %d, and this slmq reads version %d: upgrade slmq", version, schemaVersion)
	}
	return false
}
