package sqlite_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/adapters/sqlite"
	"github.com/slmq/go-slmq/internal/test/expect"
)

func TestBadURLsAreRefused(t *testing.T) {
	for url, advice := range map[string]string{
		"sqlite:":             "must name a file",
		"sqlite://":           "must name a file",
		"sqlite::memory:":     "would lose its tasks",
		"sqlite:a.db?mode=ro": "no options",
	} {
		_, err := sqlite.Adapter{}.Connect(url, adapters.ConnectOptions{})
		expect.ErrorContains(t, err, advice)
	}
}

func TestFilesArePrivateAndNamedAsTyped(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "my jobs #1 50%41+é&x=1.db")
	q := open(t, connect(t, sqlite.Adapter{}, path), "q")
	q.send(messages(1)...)
	if report, err := q.Check(t.Context()); err != nil || report.Location != path {
		t.Errorf("Check gave %+v, %v; want the location %s", report, err, path)
	}
	for _, suffix := range []string{"", "-wal", "-shm", "-wake"} {
		info, err := os.Stat(path + suffix)
		expect.NoError(t, err)
		if mode := info.Mode().Perm(); mode != 0o600 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %o", info.Name(), mode)
		}
	}
}

func TestUnusableFilesAreRefusedUnharmed(t *testing.T) {
	t.Parallel()
	for advice, create := range map[string]func(path string){
		"another application": func(path string) { execute(t, path, `CREATE TABLE tasks (title)`) },
		"a file of its own":   func(path string) { expect.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("notes\n"), 200), 0o600)) },
		"upgrade slmq": func(path string) {
			broker := connect(t, sqlite.Adapter{}, path)
			open(t, broker, "q").send(messages(1)...)
			expect.NoError(t, broker.Close())
			expect.NoError(t, os.Remove(path+"-wake"))
			execute(t, path, `PRAGMA user_version = 3`)
		},
	} {
		path := newPath(t)
		create(path)
		before, err := os.ReadFile(path)
		expect.NoError(t, err)

		broker := connect(t, sqlite.Adapter{}, path)
		q := open(t, broker, "q")
		expect.ErrorContains(t, batch.First(q.Send(t.Context(), messages(1))), advice)
		_, err = q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Wait: testTimeout})
		expect.ErrorContains(t, err, advice)
		if _, err := q.Check(t.Context()); err == nil || errors.Is(err, adapters.ErrUnreachable) {
			t.Errorf("Check gave %v, which does not stop a worker", err)
		}
		expect.NoError(t, broker.Close())

		after, err := os.ReadFile(path)
		expect.NoError(t, err)
		if files, _ := filepath.Glob(path + "*"); !bytes.Equal(before, after) || len(files) != 1 {
			t.Errorf("%s: the file changed, or has company: %v", advice, files)
		}
	}
}

func TestBadPathsNameTheFix(t *testing.T) {
	t.Parallel()
	for path, advice := range map[string]string{
		t.TempDir(): "it is a directory",
		filepath.Join(t.TempDir(), "missing", "slmq.db"): "its directory must exist",
	} {
		_, err := open(t, connect(t, sqlite.Adapter{}, path), "q").Check(t.Context())
		expect.ErrorContains(t, err, advice)
	}
}

func TestMustExistCreatesNothing(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	broker, err := sqlite.Adapter{}.Connect("sqlite:"+path, adapters.ConnectOptions{MustExist: true})
	expect.NoError(t, err)
	defer broker.Close()
	q := open(t, broker, "q")

	_, statsErr := q.Stats(t.Context())
	_, waitErr := q.Exchange(t.Context(), nil, adapters.Claim{Max: 1, Wait: testTimeout})
	for _, err := range []error{statsErr, waitErr, q.Pause(t.Context(), true)} {
		if !errors.Is(err, adapters.ErrNotFound) {
			t.Errorf("got %v, want ErrNotFound", err)
		}
	}
	if files, _ := filepath.Glob(path + "*"); len(files) > 0 {
		t.Errorf("created %v", files)
	}

	open(t, connect(t, sqlite.Adapter{}, path), "q").send(messages(1)...)
	if n := q.stats().Counts[adapters.Waiting]; n != 1 {
		t.Errorf("%d tasks wait in the database that exists now, want 1", n)
	}
}

func TestFileLevelsOffUnderAShortHistory(t *testing.T) {
	t.Parallel()
	path := newPath(t)
	q := openWith(t, connect(t, sqlite.Adapter{}, path), "q", adapters.History{Age: testTimeout, Count: 10})
	db := outsider(t, path)
	var rows, pages [4]int
	for round := range rows {
		q.fill(500, func(_ int, m *adapters.Message) { m.Key = m.ID })
		var retries []adapters.Settle
		for _, d := range q.exchange(nil, adapters.Claim{Max: 100}) {
			retries = append(retries, adapters.Settle{Delivery: d, Verb: adapters.Release, Error: "boom"})
		}
		_, err := q.Exchange(t.Context(), retries, adapters.Claim{})
		expect.NoError(t, err)
		q.drain(500, adapters.Claim{Max: 50})
		expect.NoError(t, db.QueryRow(`SELECT (SELECT count(*) FROM task_states) + (SELECT count(*) FROM task_bodies)
			+ (SELECT count(*) FROM task_failures), page_count FROM pragma_page_count`).Scan(&rows[round], &pages[round]))
	}
	if rows != [4]int{20, 20, 20, 20} || pages[3] > pages[1]+pages[1]/20 {
		t.Errorf("after each round there were %v rows and %v pages", rows, pages)
	}
}
