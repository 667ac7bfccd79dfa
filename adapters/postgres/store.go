package postgres

import (
	"context"
	"math"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// recordWrite is the type record_write.
type recordWrite struct {
	Txn     int   `json:"txn"`
	Part    bytea `json:"part"`
	Name    bytea `json:"name"`
	Expect  int64 `json:"expect"`
	Value   bytea `json:"value,omitempty"`
	Delete  bool  `json:"delete"`
	Version int64 `json:"version,omitzero"`
	TTL     int64 `json:"ttl,omitzero"`
	Index   bytea `json:"idx,omitempty"`
	Due     int64 `json:"due"`
}

func recordWriteOf(txn int, part string, w *adapters.Write) recordWrite {
	return recordWrite{
		Txn: txn, Part: bytea(part), Name: bytea(w.Name), Expect: w.Expect, Value: w.Value, Delete: w.Delete,
		Version: w.Version, TTL: micros(max(w.TTL, 0)), Index: bytea(w.Index), Due: micros(w.Due),
	}
}

// Get implements [adapters.Store].
func (b *broker) Get(ctx context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	var records []adapters.Record
	var now instant
	err := b.transact(ctx, func(s *session) {
		records = make([]adapters.Record, 0, len(keys)+1)
		parts := column(keys, func(k adapters.Key) []byte { return []byte(k.Part) })
		names := column(keys, func(k adapters.Key) []byte { return []byte(k.Name) })
		var r adapters.Record
		s.each("api_get", args{parts, names}, []any{&now, &r.Version, &r.Value}, func() { records = append(records, r) })
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	records = records[1:] // the first row has only the time
	for i, key := range keys {
		records[i].Key = key
	}
	return records, timeOf(now), nil
}

// Commit implements [adapters.Store].
func (b *broker) Commit(ctx context.Context, txns []adapters.Txn) []error {
	var errs []error
	err := b.transact(ctx, func(s *session) {
		errs = nil
		var refused int
		for _, writes := range writeRuns(txns) {
			s.each("api_commit", args{toJSON(writes)}, []any{&refused}, func() {
				errs = batch.Set(errs, len(txns), refused, adapters.ErrConflict)
			})
		}
	})
	if err != nil {
		return batch.Fail(len(txns), err)
	}
	b.sweeper.arm()
	return errs
}

// writeRuns returns the writes of some transactions, cut wherever one names the record of an earlier one.
func writeRuns(txns []adapters.Txn) (runs [][]recordWrite) {
	var run []recordWrite
	written := map[adapters.Key]bool{}
	for i, txn := range txns {
		for _, w := range txn.Writes {
			if written[adapters.Key{Part: txn.Part, Name: w.Name}] {
				runs, run = append(runs, run), nil
				clear(written)
			}
		}
		for _, w := range txn.Writes {
			run, written[adapters.Key{Part: txn.Part, Name: w.Name}] = append(run, recordWriteOf(i, txn.Part, &w)), true
		}
	}
	if len(run) > 0 {
		runs = append(runs, run)
	}
	return runs
}

// Due implements [adapters.Store].
func (b *broker) Due(ctx context.Context, index string, within time.Duration, most int) (records []adapters.Record, err error) {
	err = b.transact(ctx, func(s *session) {
		records = nil
		var r adapters.Record
		var part, name []byte
		arguments := args{[]byte(index), micros(within), int32(min(max(most, 0), math.MaxInt32))}
		s.each("api_due", arguments, []any{&part, &name, &r.Version, &r.Value}, func() {
			r.Key = adapters.Key{Part: string(part), Name: string(name)}
			records = append(records, r)
		})
	})
	return records, err
}
