package redis

import (
	"cmp"
	"context"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/slmq/go-slmq/adapters"
	"github.com/slmq/go-slmq/adapters/batch"
	"github.com/slmq/go-slmq/internal/store/packed"
)

// shards is how many hash tags the partitions of the store are spread over. It is
// part of the format.
const shards = 16

func (b *broker) shard(n int) scope {
	prefix := b.prefix + "{store:" + strconv.Itoa(n) + "}:"
	return scope{prefix: prefix, root: prefix + "meta"}
}

// scopeOf returns where a partition's records are: beside its queue, or in a shard.
func (b *broker) scopeOf(part string) scope {
	if queue, ok := strings.CutPrefix(part, adapters.QueuePart); ok {
		prefix := b.queueScope(queue).prefix
		return scope{prefix: prefix, root: prefix + "meta"}
	}
	return b.shard(int(crc32.ChecksumIEEE([]byte(part)) % shards))
}

// scopesOf is scopeOf for n entries, of which most have the partition of the one before.
func (b *broker) scopesOf(n int, part func(i int) string) []scope {
	scopes := make([]scope, n)
	for i := range scopes {
		if i > 0 && part(i) == part(i-1) {
			scopes[i] = scopes[i-1]
		} else {
			scopes[i] = b.scopeOf(part(i))
		}
	}
	return scopes
}

func recordName(part, name string) string { return part + "\x00" + name }

// scatter groups entries by the scope that reaches their own, and visits the groups at
// once. A single server reaches them all in one script.
func (b *broker) scatter(scopes []scope, visit func(in scope, entries []int)) {
	groups, first := map[scope][]int{}, b.shard(0)
	for i, in := range scopes {
		if !b.clustered {
			in = first
		}
		groups[in] = append(groups[in], i)
	}
	var visits sync.WaitGroup
	for in, entries := range groups {
		if len(groups) == 1 {
			visit(in, entries)
		} else {
			visits.Go(func() { visit(in, entries) })
		}
	}
	visits.Wait()
}

// Get implements [adapters.Store]. In a Cluster, the time is that of the node
// that has the first key.
func (b *broker) Get(ctx context.Context, keys []adapters.Key) ([]adapters.Record, time.Time, error) {
	if len(keys) == 0 {
		now, err := b.readRecords(ctx, b.shard(0), nil, nil, nil)
		return nil, now, err
	}
	records, errs := make([]adapters.Record, len(keys)), make([]error, len(keys))
	for i, key := range keys {
		records[i].Key = key
	}
	var now time.Time
	scopes := b.scopesOf(len(keys), func(i int) string { return keys[i].Part })
	b.scatter(scopes, func(in scope, entries []int) {
		first := entries[0]
		slices.SortStableFunc(entries, func(i, j int) int { return strings.Compare(keys[i].Part, keys[j].Part) })
		for len(entries) > 0 && errs[first] == nil {
			n := wholePartitions(keys, entries)
			var at time.Time
			if at, errs[first] = b.readRecords(ctx, in, records, scopes, entries[:n]); first == 0 {
				now = at
			}
			entries = entries[n:]
		}
	})
	if err := batch.First(errs); err != nil {
		return nil, time.Time{}, err
	}
	return records, now, nil
}

// wholePartitions says how many of the sorted entries to read at once: a chunk,
// and the rest of its last partition up to another.
func wholePartitions(keys []adapters.Key, entries []int) int {
	n := min(chunkEntries, len(entries))
	for n < min(2*chunkEntries, len(entries)) && keys[entries[n]].Part == keys[entries[n-1]].Part {
		n++
	}
	return n
}

// readRecords fills in some of the records.
func (b *broker) readRecords(ctx context.Context, in scope, records []adapters.Record, scopes []scope, entries []int) (time.Time, error) {
	args := in.args(len(entries))
	for _, i := range entries {
		args = append(args, scopes[i].prefix+"record:"+recordName(records[i].Part, records[i].Name))
	}
	reply, err := b.run(ctx, &b.get, args)
	if err != nil {
		return time.Time{}, err
	}
	fields := array(reply)
	for n, stored := range array(fields[1]) {
		records[entries[n]] = decodeRecord(records[entries[n]].Key, text(stored))
	}
	return time.UnixMicro(number(fields[0])), nil
}

func decodeRecord(key adapters.Key, stored string) adapters.Record {
	if stored == "" {
		return adapters.Record{Key: key}
	}
	r := packed.Reader{Rest: stored}
	version, _ := r.Float(), r.Text() // the index matters only to scripts
	return adapters.Record{Key: key, Version: int64(version), Value: []byte(r.Rest)}
}

// Commit implements [adapters.Store].
func (b *broker) Commit(ctx context.Context, txns []adapters.Txn) []error {
	errs := make([]error, len(txns))
	scopes := b.scopesOf(len(txns), func(i int) string { return txns[i].Part })
	b.scatter(scopes, func(in scope, entries []int) {
		outcomes := make([]error, len(entries))
		for first, chunk := range chunks(entries, func(i *int) int { return weigh(txns[*i]) }) {
			reply, err := b.run(ctx, &b.commit, commitArgs(in, txns, scopes, chunk))
			if err != nil {
				b.abandon(outcomes, first, len(chunk), err)
				break
			}
			for n, applied := range array(reply) {
				if number(applied) == 0 {
					outcomes[first+n] = adapters.ErrConflict
				}
			}
		}
		for n, i := range entries {
			errs[i] = outcomes[n]
		}
	})
	return batch.Part(errs, 0, len(errs))
}

// weigh charges for each write too, so that a chunk has few however small they are.
func weigh(txn adapters.Txn) (bytes int) {
	for _, w := range txn.Writes {
		bytes += len(w.Value) + chunkBytes/chunkEntries
	}
	return bytes
}

func commitArgs(in scope, txns []adapters.Txn, scopes []scope, entries []int) []any {
	args := in.args(5 * len(entries))
	for _, i := range entries {
		txn := txns[i]
		args = append(args, scopes[i].prefix, len(txn.Writes))
		for _, w := range txn.Writes {
			args = append(args, recordName(txn.Part, w.Name), []byte(writeHeader(&w)), w.Value)
		}
	}
	return args
}

// writeHeader writes what lua/records.lua reads of a write.
func writeHeader(w *adapters.Write) packed.Writer {
	header := make(packed.Writer, 0, 40+len(w.Index)).Float(float64(w.Expect)).Float(float64(w.Version)).Flag(w.Delete)
	return header.Float(float64(packed.RoundUp(w.TTL, time.Millisecond))).Duration(w.Due).Text(w.Index)
}

// Due implements [adapters.Store].
func (b *broker) Due(ctx context.Context, index string, within time.Duration, most int) ([]adapters.Record, error) {
	if most <= 0 {
		return nil, nil
	}
	found, errs := make([][]any, shards), make([]error, shards)
	scopes := make([]scope, shards)
	for n := range scopes {
		scopes[n] = b.shard(n)
	}
	b.scatter(scopes, func(in scope, entries []int) {
		for again := true; again; {
			args := append(in.args(3+len(entries)), index, packed.RoundUp(within, time.Microsecond), most)
			for _, n := range entries {
				args = append(args, scopes[n].prefix)
			}
			reply, err := b.run(ctx, &b.due, args)
			if err != nil {
				errs[entries[0]] = err
				return
			}
			found[entries[0]], again = array(array(reply)[0]), number(array(reply)[1]) == 1
		}
	})
	if err := batch.First(errs); err != nil {
		return nil, err
	}

	rows := slices.Concat(found...)
	slices.SortStableFunc(rows, func(a, b any) int { return cmp.Compare(number(array(a)[0]), number(array(b)[0])) })
	records := make([]adapters.Record, min(most, len(rows)))
	for i := range records {
		row := array(rows[i])
		part, name, _ := strings.Cut(text(row[1]), "\x00")
		records[i] = decodeRecord(adapters.Key{Part: part, Name: name}, text(row[2]))
	}
	return records, nil
}
