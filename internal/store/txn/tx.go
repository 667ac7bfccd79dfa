package txn

import (
	"context"
	"time"

	"github.com/slmq/go-slmq/adapters"
)

// Tx is a transaction under way. Only the records that it both reads and writes
// are checked when it commits.
type Tx struct {
	// Now is the time on the store's clock. It is zero if the job has no Reads.
	Now time.Time

	ctx   context.Context
	store adapters.Store
	job   Job
	err   error
	again bool

	names   []string // of the records, in the order in which they were read
	records map[string]adapters.Record
	writes  []adapters.Write
	written map[string]int // positions in writes
}

// Load reads, in one go, those of the records that have not been read yet.
func (tx *Tx) Load(names ...string) {
	if tx.err != nil {
		return
	}
	keys := tx.missing(names)
	records, _, err := read(tx.ctx, tx.store, keys)
	tx.Fail(err)
	for i, record := range records {
		tx.records[keys[i].Name] = record
	}
}

// missing reserves the names that are new to the transaction, and returns their keys.
func (tx *Tx) missing(names []string) (keys []adapters.Key) {
	for _, name := range names {
		if !tx.Has(name) {
			tx.records[name] = adapters.Record{}
			tx.names = append(tx.names, name)
			keys = append(keys, adapters.Key{Part: tx.job.Part, Name: name})
		}
	}
	return keys
}

// Has tells whether a record has been read, be it present or absent.
func (tx *Tx) Has(name string) bool {
	_, ok := tx.records[name]
	return ok
}

// Get returns a record's value as this transaction leaves it. The value is empty
// if the record is absent, and also if the read fails, which fails the transaction.
func (tx *Tx) Get(name string) []byte {
	if i, ok := tx.written[name]; ok {
		return tx.writes[i].Value
	}
	tx.Load(name)
	return tx.records[name].Value
}

// Put writes or deletes a record, replacing any earlier write to it. It sets
// Expect: to the version read, or to any if the record was not read.
func (tx *Tx) Put(w adapters.Write) {
	w.Expect = adapters.AnyVersion
	if record, ok := tx.records[w.Name]; ok {
		w.Expect = record.Version
	}
	if i, ok := tx.written[w.Name]; ok {
		tx.writes[i] = w
		return
	}
	if tx.written == nil {
		tx.written = map[string]int{}
	}
	tx.written[w.Name] = len(tx.writes)
	tx.writes = append(tx.writes, w)
}

// Repeat has the job run again even if this attempt commits.
func (tx *Tx) Repeat() { tx.again = true }

// Fail makes the transaction end with err and write nothing, unless err is nil.
// The first failure stands.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}
