package schedules

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
)

// A configured schedule has a partition of its own, with a record and a publication for each queue.
// Stored schedules share one, so that a change commits together with these other records:
//
//	schedule:NAME   a stored schedule; unless it is paused, it is in its queue's index by record.Due
//	queue:QUEUE     the queue's marker, whose version tells its workers that something has changed
//	names, names:X  the directory, which has the names in order
const (
	storedPart     = "schedules"
	schedulePrefix = "schedule:"
	queuePrefix    = "queue:"
	markerIndex    = "schedules"

	// The first release kept one record for a configured schedule's name, whatever its queue.
	// A schedule with no record of its own starts from that one. Another application
	// may need it too, so it is not deleted then, but left to expire.
	sharedRecordName = "state"
	sharedRecordTTL  = 30 * 24 * time.Hour
)

func storedKey(name string) adapters.Key {
	return adapters.Key{Part: storedPart, Name: schedulePrefix + name}
}
func markerKey(queue string) adapters.Key {
	return adapters.Key{Part: storedPart, Name: queuePrefix + queue}
}
func dueIndex(queue string) string { return "schedules:" + queue }

func markChanged(queue string) adapters.Write {
	return adapters.Write{Name: markerKey(queue).Name, Expect: adapters.AnyVersion, Value: []byte("1"), Index: markerIndex}
}

// clock tells the time on a store's clock from one reading of it. It is a little behind, never ahead.
type clock struct{ reading, readAt time.Time }

func (c clock) now() time.Time { return c.reading.Add(time.Since(c.readAt)).UTC() }

func get(ctx context.Context, store adapters.Store, keys ...adapters.Key) ([]adapters.Record, clock, error) {
	records, now, err := store.Get(ctx, keys)
	return records, clock{reading: now, readAt: time.Now()}, err
}

func configuredEntry(p *plan) *entry {
	return &entry{plan: *p, key: adapters.Key{Part: schedulePrefix + p.Name, Name: queuePrefix + p.Queue}}
}

// readConfigured returns the entry of a configured schedule, which may have no record yet.
func readConfigured(ctx context.Context, p *plan) (*entry, clock, error) {
	entries, clock, err := readAllConfigured(ctx, []*plan{p})
	return entries[0], clock, err
}

// readAllConfigured is readConfigured for schedules of one store. It returns the entries even with an error.
func readAllConfigured(ctx context.Context, plans []*plan) ([]*entry, clock, error) {
	entries, keys := make([]*entry, len(plans)), make([]adapters.Key, 0, 2*len(plans))
	for i, p := range plans {
		entries[i] = configuredEntry(p)
		keys = append(keys, entries[i].key, adapters.Key{Part: entries[i].key.Part, Name: sharedRecordName})
	}
	records, clock, err := get(ctx, plans[0].store, keys...)
	if err != nil {
		return entries, clock, err
	}
	for i, e := range entries {
		switch own, shared := records[2*i], records[2*i+1]; {
		case own.Version != 0:
			e.record, e.unreadable = decode(own.Value)
			e.version = own.Version
		case shared.Version != 0:
			e.record, e.unreadable = decode(shared.Value)
			e.shared = shared
		}
	}
	return entries, clock, nil
}

// readStored returns an entry for each name. One that is not in the store has no version.
func readStored(ctx context.Context, store adapters.Store, names ...string) ([]*entry, clock, error) {
	keys := make([]adapters.Key, len(names))
	for i, name := range names {
		keys[i] = storedKey(name)
	}
	records, clock, err := get(ctx, store, keys...)
	entries := make([]*entry, len(records))
	for i, r := range records {
		entries[i] = storedEntry(store, r)
	}
	return entries, clock, err
}

func storedEntry(store adapters.Store, r adapters.Record) *entry {
	e := &entry{key: r.Key, version: r.Version}
	e.Name, e.store = strings.TrimPrefix(r.Name, schedulePrefix), store
	if r.Version == 0 {
		return e
	}
	e.record, e.unreadable = decode(r.Value)
	d := e.Definition
	if d == nil {
		e.unreadable = cmp.Or(e.unreadable, errDamaged)
		return e
	}
	e.load(d, "")
	return e
}

// reread returns the entries of one store as they are now.
func reread(ctx context.Context, entries []*entry) ([]*entry, error) {
	if !entries[0].isStored() { // it comes alone
		e, _, err := readConfigured(ctx, &entries[0].plan)
		return []*entry{e}, err
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	fresh, _, err := readStored(ctx, entries[0].store, names...)
	return fresh, err
}

// txn returns what replaces the entry's record, unless that has changed since it was read.
// The entry takes the version that the record will then have.
func (e *entry) txn(now time.Time) adapters.Txn {
	write := adapters.Write{Name: e.key.Name, Expect: e.version, Value: e.encode(), Version: 1 + rand.Int64N(1<<52-1)}
	if e.isStored() && !e.Paused {
		write.Index, write.Due = dueIndex(e.Queue), max(e.Due.Sub(now), 0)
	}
	txn := adapters.Txn{Part: e.key.Part, Writes: []adapters.Write{write}}
	if e.shared.Version != 0 {
		txn.Writes = append(txn.Writes, adapters.Write{
			Name: sharedRecordName, Expect: e.shared.Version, Value: e.shared.Value, TTL: sharedRecordTTL,
		})
	}
	e.version, e.shared = write.Version, adapters.Record{}
	return txn
}

// save writes entries of one store in one call. It returns those that it has written, those that
// someone else had changed meanwhile, and the first other failure.
func save(ctx context.Context, entries []*entry, now time.Time) (saved, changed []*entry, failure error) {
	if len(entries) == 0 {
		return nil, nil, nil
	}
	txns := make([]adapters.Txn, len(entries))
	for i, e := range entries {
		txns[i] = e.txn(now)
	}
	errs := entries[0].store.Commit(ctx, txns)
	for i, e := range entries {
		switch err := batch.At(errs, i); {
		case err == nil:
			saved = append(saved, e)
		case errors.Is(err, adapters.ErrConflict):
			changed = append(changed, e)
		default:
			failure = cmp.Or(failure, err)
		}
	}
	return saved, changed, failure
}

func commit(ctx context.Context, store adapters.Store, txn adapters.Txn) error {
	return batch.First(store.Commit(ctx, []adapters.Txn{txn}))
}
