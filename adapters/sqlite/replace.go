package sqlite

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// fileIDs identifies the files that connections have open. SQLite goes on using
// a file after it is deleted, where no other process can find it.
type fileIDs struct {
	realPath string // of the database; SQLite keeps its side files there, not beside a link
	database fs.FileInfo
	log      fs.FileInfo // nil if the database has none yet
}

func identifyFiles(path string) (*fileIDs, error) {
	realPath, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	database, err := os.Stat(realPath)
	return &fileIDs{realPath: realPath, database: database}, err
}

// noteFiles records what a new connection has opened. The first record stays, so
// that a replacement is noticed even if a later connection has the new file.
func (db *database) noteFiles(opened *fileIDs) {
	if db.files.CompareAndSwap(nil, opened) {
		return
	}
	if known := db.files.Load(); known.log == nil {
		db.files.CompareAndSwap(known, &fileIDs{realPath: known.realPath, database: known.database, log: opened.log})
	}
}

// followReplacement closes the connections if their files have been deleted or
// replaced. They go all at once, because they share the index of the log.
func (db *database) followReplacement() {
	if !db.isReplaced() {
		return
	}
	db.inUse.Lock()
	defer db.inUse.Unlock()
	if !db.isReplaced() {
		return // another call has seen to it
	}
	db.discardStaleLog()
	// SQLite notices that its database has moved, and leaves the new one's log alone.
	_ = db.disconnect()
	_ = db.notifier.reset()
	if db.warn != nil {
		db.warn("the database " + db.path + " or its log was deleted or replaced; using what is at that path from now on")
	}
}

// discardStaleLog removes the old database's log if another database has been
// moved into its place. SQLite would apply the log to that one, and corrupt it.
func (db *database) discardStaleLog() {
	files := db.files.Load()
	log := files.realPath + logSuffix
	current, err := os.Stat(files.realPath)
	if err != nil || os.SameFile(current, files.database) || files.log == nil || isGone(files.log, log) {
		return
	}
	_ = os.Remove(files.realPath + logIndexSuffix)
	_ = os.Remove(log)
}

func (db *database) isReplaced() bool {
	files := db.files.Load()
	if files == nil {
		return false
	}
	return isGone(files.database, db.path) || files.log != nil && isGone(files.log, files.realPath+logSuffix)
}

// isGone tells whether a path has ceased to name a file.
func isGone(file fs.FileInfo, path string) bool {
	if hasInode(file, path) {
		return false
	}
	current, err := os.Stat(path)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return !os.SameFile(file, current)
}
