// Package v1 knows the tables of version 1: it sets them aside, reads them for package
// migrate, and deletes them.
package v1

import (
	"context"
	"iter"

	"github.com/slmq/go-slmq/internal/store/migrate"
)

// Tx is a transaction. Its first error sticks, and rolls it back.
type Tx interface {
	Exec(sql string, args ...any) (changed int64)
	Query(sql string, args ...any) iter.Seq[Row]
}

// Row is read from left to right. NULL reads as zero.
type Row interface {
	Int() int64
	Text() string
	Bytes() []byte
}

// DB runs transactions, whose work may run more than once.
type DB interface {
	Read(ctx context.Context, work func(Tx)) error
	Write(ctx context.Context, work func(Tx)) error
}

// Stage is how far a file has come.
type Stage int64

// The stages, in order.
const (
	Untouched Stage = iota // it is of version 1
	Copying                // the old tables are set aside
	Copied                 // they are yet to be deleted
	Done
)

// StageQuery selects the [Stage] of a file.
const StageQuery = `SELECT CASE WHEN user_version = 1 THEN 0
	WHEN EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'v1_copying') THEN 1
	WHEN EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'v1_tasks') THEN 2
	ELSE 3 END FROM pragma_user_version`

// Guard is a statement that fails unless the stage is [Copying].
const Guard = `SELECT 1 FROM v1_copying`

func stageOf(tx Tx) (stage Stage) {
	for r := range tx.Query(StageQuery) {
		stage = Stage(r.Int())
	}
	return stage
}

// ReadStage returns the stage of a file.
func ReadStage(ctx context.Context, db DB) (stage Stage, err error) {
	err = db.Read(ctx, func(tx Tx) { stage = stageOf(tx) })
	return stage, err
}

func tables() []string {
	return []string{"bodies", "tasks", "failures", "records", "heads", "counts", "pauses"}
}

// ShutOut renames the tables, after which every statement of an old process fails. In the
// same transaction it creates the new ones, with the records that keep their format.
func ShutOut(ctx context.Context, db DB, schema string) error {
	return db.Write(ctx, func(tx Tx) {
		if stageOf(tx) != Untouched {
			return
		}
		for _, table := range tables() {
			tx.Exec(`ALTER TABLE ` + table + ` RENAME TO v1_` + table)
		}
		tx.Exec(`CREATE INDEX v1_tasks_by_queue ON v1_tasks (queue)`)
		tx.Exec(schema)
		tx.Exec(`CREATE TABLE v1_copying (unused); PRAGMA user_version = 2`)

		kept := `SELECT version FROM v1_records INDEXED BY records_by_key WHERE true`
		for _, prefix := range migrate.Prefixes() {
			kept += ` AND part NOT GLOB '` + prefix + `*'`
		}
		tx.Exec(`INSERT INTO store_records (part, name, expires, idx, due, value)
			SELECT part, name, expires, idx, due, value FROM v1_records WHERE version IN (` + kept + `)`)
	})
}

// EndCopy notes that all has been copied.
func EndCopy(ctx context.Context, db DB) error {
	return db.Write(ctx, func(tx Tx) { tx.Exec(`DROP TABLE IF EXISTS v1_copying`) })
}

// Delete empties the large tables a step at a time, and then drops all.
func Delete(ctx context.Context, db DB) (err error) {
	for more := true; more && err == nil; {
		err = db.Write(ctx, func(tx Tx) { more = stageOf(tx) == Copied && deleteSome(tx) })
	}
	return err
}

func deleteSome(tx Tx) (more bool) {
	for _, table := range []string{"v1_bodies", "v1_tasks", "v1_failures", "v1_records"} {
		if tx.Exec(`DELETE FROM `+table+` WHERE rowid IN (SELECT rowid FROM `+table+` ORDER BY rowid LIMIT ?)`, 10*migrate.StepSize) > 0 {
			return true
		}
	}
	for _, table := range tables() {
		tx.Exec(`DROP TABLE v1_` + table)
	}
	return false
}
