package testserver

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// entry is a file or a directory, by its relative path.
type entry struct {
	path  string
	isDir bool
	data  []byte
}

// template is what initdb has made for this process. It is in memory, since no test is the last, to remove a directory.
var template struct {
	sync.Mutex
	entries []entry
}

// emptyDatabase returns the directory "data" of a new server. A copy is much quicker than another run of initdb.
func emptyDatabase(t testing.TB) []entry {
	t.Helper()
	template.Lock()
	defer template.Unlock()
	if template.entries != nil {
		return template.entries
	}
	dir := openDir(t)
	runUnprivileged(t, dir, "initdb", "--pgdata=data", "--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	entries, err := readTree(os.DirFS(dir), "data")
	if err != nil {
		t.Fatal(err)
	}
	template.entries = entries
	return entries
}

func readTree(files fs.FS, root string) (entries []entry, err error) {
	err = fs.WalkDir(files, root, func(path string, found fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		e := entry{path: path, isDir: found.IsDir()}
		if !e.isDir {
			e.data, err = fs.ReadFile(files, path)
		}
		entries = append(entries, e)
		return err
	})
	return entries, err
}

// writeTree writes entries that only an unprivileged server can read.
func writeTree(dir string, entries []entry) (err error) {
	for _, e := range entries {
		path := filepath.Join(dir, e.path)
		if e.isDir {
			err = os.Mkdir(path, 0o700)
		} else {
			err = os.WriteFile(path, e.data, 0o600)
		}
		if err == nil {
			err = giveAway(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
