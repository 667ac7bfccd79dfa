package sqlite

import (
	"cmp"
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/internal/batch"
)

const liveRecord = ` FROM records WHERE part = ? AND name = ? AND (expires IS NULL OR expires > ?)`

func (b *broker) Get(ctx context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	records := make([]adapters.Record, len(keys))
	var now time.Time
	err := b.db.read(ctx, func(tx *txn) {
		now = tx.now.time()
		for i, key := range keys {
			r, _ := tx.first(`SELECT value, version`+liveRecord, key.Part, key.Name, tx.now)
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
			errs = batch.Set(errs, len(txns), i, commitRecords(tx, t))
			written += len(t.Writes)
		}
		// Each commit frees more than it can add, so expired records never pile up.
		tx.exec(`DELETE FROM records WHERE version IN (
			SELECT version FROM records INDEXED BY records_by_expiry WHERE expires <= ? LIMIT ? + 0)`, tx.now, chunk+written)
	})
	if err != nil {
		return batch.Fail(len(txns), err)
	}
	return errs
}

func commitRecords(tx *txn, t adapters.Txn) error {
	for _, w := range t.Writes {
		if w.Expect != adapters.AnyVersion && w.Expect != tx.number(`SELECT version`+liveRecord, t.Part, w.Name, tx.now) {
			return adapters.ErrConflict
		}
	}
	for _, w := range t.Writes {
		if w.Delete {
			tx.exec(`DELETE FROM records WHERE part = ? AND name = ?`, t.Part, w.Name)
			continue
		}
		var expires, index any // NULL keeps a record out of an index
		if w.TTL > 0 {
			expires = tx.now.add(w.TTL)
		}
		if w.Index != "" {
			index = w.Index
		}
		due := tx.now.add(w.Due)
		if w.ByKey {
			due = -1
		}
		tx.exec(`INSERT OR REPLACE INTO records (part, name, expires, idx, due, value) VALUES (?, ?, ?, ?, ?, ?)`,
			t.Part, w.Name, expires, index, due, w.Value)
	}
	return nil
}

func (b *broker) Due(ctx context.Context, index string, within time.Duration, limit int) ([]adapters.Record, error) {
	var records []adapters.Record
	err := b.db.read(ctx, func(tx *txn) {
		records = nil
		for r := range tx.query(`SELECT part, name, value, version FROM records INDEXED BY records_by_due
			WHERE idx = ? AND due <= ? AND (expires IS NULL OR expires > ?) ORDER BY due LIMIT ? + 0`,
			index, tx.now.add(within), tx.now, max(limit, 0)) {
			records = append(records, adapters.Record{Key: adapters.Key{Part: r.text(), Name: r.text()}, Value: r.bytes(), Version: r.int()})
		}
	})
	return records, err
}

func (b *broker) Keys(ctx context.Context, index string, after adapters.Key, descending bool, limit int) (keys []adapters.Key, err error) {
	rest := `(part, name) > (?, ?) ORDER BY part, name`
	if descending {
		rest = `(part, name) < (?, ?) ORDER BY part DESC, name DESC`
		after = cmp.Or(after, adapters.Key{Part: "\xff"}) // beyond all UTF-8
	}
	err = b.db.read(ctx, func(tx *txn) {
		keys = nil
		for r := range tx.query(`SELECT part, name FROM records INDEXED BY records_in_order
			WHERE due = -1 AND idx = ? AND `+rest+` LIMIT ? + 0`, index, after.Part, after.Name, max(limit, 0)) {
			keys = append(keys, adapters.Key{Part: r.text(), Name: r.text()})
		}
	})
	return keys, err
}

func (b *broker) Count(ctx context.Context, indexes []string) ([]int64, error) {
	counts := make([]int64, len(indexes))
	err := b.db.read(ctx, func(tx *txn) {
		for i, index := range indexes {
			counts[i] = tx.number(`SELECT count(*) FROM records INDEXED BY records_by_due WHERE idx = ?`, index)
		}
	})
	return counts, err
}
