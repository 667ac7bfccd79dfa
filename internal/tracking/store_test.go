package tracking_test

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/adaptertest"
	"github.com/slmq/go-slmq/internal/batch"
)

// memoryStore is a store that follows the clock of testing/synctest, and counts.
type memoryStore struct {
	mu      sync.Mutex
	rows    map[adapters.Key]*row
	indexes map[string]map[*row]bool
	version int64
	usage   usage

	perWrite time.Duration // how long a write takes to arrive
}

type row struct {
	adapters.Record
	index       string
	due, expiry time.Time
}

// usage counts the calls to a store, and the records and bytes that they moved.
type usage struct{ gets, commits, dues, records, bytes int }

func newMemoryStore() *memoryStore {
	return &memoryStore{rows: map[adapters.Key]*row{}, indexes: map[string]map[*row]bool{}}
}

func TestMemoryStoreKeepsTheContract(t *testing.T) {
	t.Parallel()
	adaptertest.RunStore(t, func(*testing.T) adapters.Store { return newMemoryStore() })
}

func (s *memoryStore) current(key adapters.Key) adapters.Record {
	if r := s.rows[key]; r != nil && (r.expiry.IsZero() || time.Now().Before(r.expiry)) {
		return r.Record
	}
	return adapters.Record{Key: key}
}

func (s *memoryStore) count(value []byte) {
	s.usage.records++
	s.usage.bytes += len(value)
}

func (s *memoryStore) Get(ctx context.Context, keys []adapters.Key) (records []adapters.Record, _ time.Time, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.gets++
	for _, key := range keys {
		records = append(records, s.current(key))
		s.count(s.current(key).Value)
	}
	return records, time.Now(), ctx.Err()
}

func (s *memoryStore) Commit(ctx context.Context, txns []adapters.Txn) (errs []error) {
	if err := ctx.Err(); err != nil {
		return batch.Fail(len(txns), err)
	}
	for _, txn := range txns {
		time.Sleep(time.Duration(len(txn.Writes)) * s.perWrite)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.commits++
	for i, txn := range txns {
		if slices.ContainsFunc(txn.Writes, func(w adapters.Write) bool {
			return w.Expect != adapters.AnyVersion && w.Expect != s.current(adapters.Key{Part: txn.Part, Name: w.Name}).Version
		}) {
			errs = batch.Set(errs, len(txns), i, adapters.ErrConflict)
			continue
		}
		for _, w := range txn.Writes {
			s.write(adapters.Key{Part: txn.Part, Name: w.Name}, w)
		}
	}
	return errs
}

func (s *memoryStore) write(key adapters.Key, w adapters.Write) {
	s.count(w.Value)
	if old := s.rows[key]; old != nil {
		delete(s.indexes[old.index], old)
		delete(s.rows, key)
	}
	if w.Delete {
		return
	}
	s.version++
	r := &row{Record: adapters.Record{Key: key, Value: slices.Clone(w.Value), Version: s.version}, index: w.Index, due: time.Now().Add(w.Due)}
	if w.TTL > 0 {
		r.expiry = time.Now().Add(w.TTL)
	}
	if s.indexes[w.Index] == nil {
		s.indexes[w.Index] = map[*row]bool{}
	}
	s.rows[key], s.indexes[w.Index][r] = r, true
}

func (s *memoryStore) Due(ctx context.Context, index string, within time.Duration, limit int) (records []adapters.Record, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.dues++
	var due []*row
	for r := range s.indexes[index] {
		if !r.due.After(time.Now().Add(within)) && s.current(r.Key).Version != 0 {
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b *row) int { return cmp.Or(a.due.Compare(b.due), cmp.Compare(a.Version, b.Version)) })
	for _, r := range due[:min(len(due), limit)] {
		records = append(records, r.Record)
	}
	return records, ctx.Err()
}

func (s *memoryStore) Keys(ctx context.Context, index string, after adapters.Key, descending bool, limit int) (keys []adapters.Key, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.indexes[index] {
		if after == (adapters.Key{}) || r.Key != after && r.Compare(after) < 0 == descending {
			keys = append(keys, r.Key)
		}
	}
	if slices.SortFunc(keys, adapters.Key.Compare); descending {
		slices.Reverse(keys)
	}
	return keys[:min(len(keys), limit)], ctx.Err()
}

func (s *memoryStore) Count(ctx context.Context, indexes []string) (counts []int64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, index := range indexes {
		counts = append(counts, int64(len(s.indexes[index])))
	}
	return counts, ctx.Err()
}

// keys lists the records that have not expired.
func (s *memoryStore) keys() (keys []adapters.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.rows {
		if s.current(key).Version != 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// used returns the usage since it was last called.
func (s *memoryStore) used() (u usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u, s.usage = s.usage, usage{}
	return u
}
