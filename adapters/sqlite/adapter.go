// Package sqlite keeps queues in one SQLite file, which any number of processes
// on one machine may share. It needs no server and no cgo.
//
// Its broker is also an [adapters.Store] and an [adapters.Catalog], and its
// drivers are [adapters.Inspector]s. Whatever a call wrote has reached the disk
// when the call returns.
package sqlite

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/tabledriver"
)

// Adapter serves URLs of the form sqlite:PATH.
type Adapter struct {
	// Clock replaces [time.Now], so that a test can move time on.
	Clock func() time.Time
}

// Schemes implements [adapters.Adapter].
func (Adapter) Schemes() []string { return []string{"sqlite"} }

// Connect implements [adapters.Adapter]. The file is opened, and created if need
// be, by the first call that needs it.
func (a Adapter) Connect(url string, options adapters.ConnectOptions) (adapters.Broker, error) {
	path, err := parsePath(url)
	if err != nil {
		return nil, err
	}
	// A poll only stands in for a wake-up that went missing, but nothing tells
	// when a test's clock jumps.
	clock, poll := time.Now, 2*time.Second
	if a.Clock != nil {
		clock, poll = a.Clock, 20*time.Millisecond
	}
	db := newDatabase(file{path: path, mustExist: options.MustExist}, clock)
	db.warn, db.options = options.Warn, options
	return &broker{db: db, poll: poll}, nil
}

// parsePath returns the absolute path that a URL names.
func parsePath(url string) (string, error) {
	scheme, path, _ := strings.Cut(url, ":")
	path = strings.TrimPrefix(path, "//")
	switch {
	case !strings.EqualFold(scheme, "sqlite") || path == "":
		return "", errors.New("sqlite: the URL must name a file, as in sqlite:slmq.db")
	case path == ":memory:":
		return "", errors.New("sqlite: a database in memory would lose its tasks; name a file, as in sqlite:slmq.db")
	case strings.Contains(path, "?"):
		return "", errors.New(`sqlite: the URL takes no options; remove "?" and what follows it`)
	}
	return filepath.Abs(path)
}

type broker struct {
	db   *database
	poll time.Duration // how often a waiting claim looks without being woken
}

func (b *broker) Open(spec adapters.QueueSpec) (adapters.Driver, error) {
	return tabledriver.Open(b, spec)
}

func (b *broker) Table(queue string, history adapters.History) adapters.Table {
	return &table{db: b.db, poll: b.poll, name: queue, history: history}
}

func (b *broker) Queues(ctx context.Context) ([]string, error) {
	var names []string
	err := b.db.read(ctx, func(tx *txn) {
		names = nil
		for r := range tx.query(`SELECT queue FROM task_counts UNION SELECT name FROM queues ORDER BY 1`) {
			names = append(names, r.text())
		}
	})
	return names, err
}

func (b *broker) Close() error { return b.db.close() }
