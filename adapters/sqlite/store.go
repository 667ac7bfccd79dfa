package sqlite

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

const liveRecord = ` FROM store_records WHERE part = ? AND name = ? AND (expires IS NULL OR expires > ?)`

func (b *broker) Get(ctx context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	records := make([]adapters.Record, len(keys))
	var now time.Time
	err := b.db.read(ctx, func(tx *txn) {
		now = tx.now.time()
		for i, key := range keys {
			r, _ := tx.first(`SELECT value, coalesce(version, n)`+liveRecord, key.Part, key.Name, tx.now)
			records[i] = adapters.Record{Key: key, Value: r.bytes(), Version: r.int()}
		}
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	return records, now, nil
}

func (b *broker) Commit(ctx context.Context, txns []adapters.Txn) []error {
	var errs []error
	err := b.db.write(ctx, func(tx *txn) {
		errs = nil
		written := 0
		for i, t := range txns {
			errs = batch.Set(errs, len(txns), i, tx.commitRecords(t))
			written += len(t.Writes)
		}
		// Each commit frees more than it can add, so expired records never pile up.
		tx.exec(`DELETE FROM store_records WHERE n IN (
			SELECT n FROM store_records INDEXED BY store_records_by_expiry WHERE expires <= ? LIMIT ? + 0)`, tx.now, chunk+written)
	})
	if err != nil {
		return batch.Fail(len(txns), err)
	}
	return errs
}

func (tx *txn) commitRecords(t adapters.Txn) error {
	for i := range t.Writes {
		if !tx.expects(t.Part, &t.Writes[i]) {
			return adapters.ErrConflict
		}
	}
	for i := range t.Writes {
		tx.writeRecord(t.Part, &t.Writes[i])
	}
	return nil
}

// expects tells whether a record is at the version that a write expects.
func (tx *txn) expects(part string, w *adapters.Write) bool {
	return w.Expect == adapters.AnyVersion || w.Expect == tx.number(`SELECT coalesce(version, n)`+liveRecord, part, w.Name, tx.now)
}

func (tx *txn) writeRecord(part string, w *adapters.Write) {
	if w.Delete {
		tx.exec(`DELETE FROM store_records WHERE part = ? AND name = ?`, part, w.Name)
		return
	}
	var expires any // NULL keeps a record out of an index
	if w.TTL > 0 {
		expires = tx.now.add(w.TTL)
	}
	tx.exec(`INSERT OR REPLACE INTO store_records (part, name, version, expires, idx, due, value)
		VALUES (?, ?, nullif(?, 0), ?, nullif(?, ''), ?, ?)`, part, w.Name, w.Version, expires, w.Index, tx.now.add(w.Due), w.Value)
}

func (b *broker) Due(ctx context.Context, index string, within time.Duration, limit int) ([]adapters.Record, error) {
	var records []adapters.Record
	err := b.db.read(ctx, func(tx *txn) {
		records = nil
		for r := range tx.query(`SELECT part, name, value, coalesce(version, n) FROM store_records INDEXED BY store_records_by_due
			WHERE idx = ? AND due <= ? AND (expires IS NULL OR expires > ?) ORDER BY due LIMIT ? + 0`,
			index, tx.now.add(within), tx.now, max(limit, 0)) {
			records = append(records, adapters.Record{Key: adapters.Key{Part: r.text(), Name: r.text()}, Value: r.bytes(), Version: r.int()})
		}
	})
	return records, err
}
