package sqlite

import (
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/slmq/go-slmq/adapters"
	v1 "github.com/slmq/go-slmq/adapters/sqlite/internal/v1"
	"github.com/slmq/go-slmq/internal/store/limits"
	"github.com/slmq/go-slmq/internal/store/migrate"
)

// refuseOutdated keeps an ordinary connection from opening before the file is migrated,
// so that no later call has to ask. One that may only look need not wait for the deletion.
func (f file) refuseOutdated(c *conn) {
	stage := v1.Stage(c.number(v1.StageQuery))
	if c.err == nil && !f.migrating && (stage < v1.Copied || stage == v1.Copied && !f.mustExist) {
		c.err = adapters.ErrOutdated
	}
}

// upToDate makes a call, and makes it again after a migration if the file needs one.
func (db *database) upToDate(ctx context.Context, call func() error) error {
	err := call()
	if !errors.Is(err, adapters.ErrOutdated) || db.mustExist {
		return err
	}
	if err := db.migrations.Do(ctx, "", db.migrate); err != nil {
		return err
	}
	return call()
}

// Migrate implements [adapters.Migrator].
func (b *broker) Migrate(ctx context.Context) (bool, error) {
	db := b.db.forMigration()
	stage, err := v1.ReadStage(ctx, oldDatabase{db})
	if err := errors.Join(err, db.close()); err != nil || stage == v1.Done {
		return false, err
	}
	return true, b.db.migrations.Do(ctx, "", b.db.migrate)
}

// forMigration returns connections of its own, which take the file at any stage.
func (db *database) forMigration() *database {
	return newDatabase(file{path: db.path, mustExist: true, migrating: true}, db.clock)
}

func (db *database) migrate(ctx context.Context) error {
	own := db.forMigration()
	defer func() { _ = own.close() }() // what was committed is safe
	old := oldDatabase{own}
	if err := v1.ShutOut(ctx, old, schema); err != nil {
		return err
	}
	if err := db.copyOldData(ctx); err != nil {
		// The copy fails once another process has finished it.
		if stage, _ := v1.ReadStage(ctx, old); stage < v1.Copied {
			return err
		}
	}
	if err := v1.EndCopy(ctx, old); err != nil {
		return err
	}
	return v1.Delete(ctx, old)
}

func (db *database) copyOldData(ctx context.Context) error {
	own := db.forMigration()
	own.guard = v1.Guard
	defer func() { _ = own.close() }()
	source := v1.Source{DB: oldDatabase{own}, Now: db.clock}
	queues, err := source.Queues(ctx)
	if err != nil {
		return err
	}
	return migrate.Copy(ctx, migrate.Config{Source: source, Target: target{&broker{db: own}}, Queues: queues, Options: db.options})
}

// target is the [migrate.Target] of a file.
type target struct{ *broker }

func (t target) Prepare(context.Context, string) error { return nil }

func (t target) HoldKeys(ctx context.Context, keys []migrate.HeldKey) error {
	return t.db.write(ctx, func(tx *txn) {
		for _, k := range keys {
			tx.exec(`INSERT OR IGNORE INTO unique_keys (queue, key, id, expires) VALUES (?, ?, ?, ?)`, k.Queue, k.Key, k.ID, k.Until.UnixMicro())
		}
	})
}

func (t target) SetUsage(ctx context.Context, byScope map[string]limits.Usage) error {
	return t.db.write(ctx, func(tx *txn) {
		for scope, u := range byScope {
			encoded, _ := json.Marshal(u) // numbers and strings always encode
			tx.exec(`INSERT OR IGNORE INTO limit_usage (scope, expires, usage) VALUES (?, ?, ?)`, scope, u.Expiry(), string(encoded))
		}
	})
}

// These lend a database to package v1.
type (
	oldDatabase struct{ db *database }
	oldTxn      struct{ tx *txn }
	oldRow      struct{ row *row }
)

func (o oldDatabase) Read(ctx context.Context, work func(v1.Tx)) error {
	return o.db.read(ctx, func(tx *txn) { work(oldTxn{tx}) })
}

func (o oldDatabase) Write(ctx context.Context, work func(v1.Tx)) error {
	return o.db.write(ctx, func(tx *txn) { work(oldTxn{tx}) })
}

func (o oldTxn) Exec(sql string, args ...any) int64 { return o.tx.exec(sql, args...) }

func (o oldTxn) Query(sql string, args ...any) iter.Seq[v1.Row] {
	return func(yield func(v1.Row) bool) {
		o.tx.query(sql, args...)(func(r *row) bool { return yield(oldRow{r}) })
	}
}

func (o oldRow) Int() int64    { return o.row.int() }
func (o oldRow) Text() string  { return o.row.text() }
func (o oldRow) Bytes() []byte { return o.row.bytes() }
